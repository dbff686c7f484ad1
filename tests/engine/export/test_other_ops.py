"""The export and the checks that all ops share, tried on a8w8-blockscale."""

from dataclasses import replace

import pytest

from engine.core.commands import ExportOptions
from engine.core.errors import UserError
from engine.core.events import Edited, Planned, Recorded, Started
from engine.core.model import Candidate, Estimate, OtherBackendRow, Plan, Problem, Result, Setup, Status
from engine.export import writers
from engine.export.existing import ExistingTable
from engine.ops import load_op
from engine.session.leaderboard import Leaderboard
from engine.tables.rules import find_faults
from engine.tables.table import TunedTable
from engine.workflows.check import check_file, would_run
from engine.workflows.contribute import contribute, model_files
from engine.workflows.retune import tuned_problems
from tests.support.kernels import MI355X
from tests.support.table_boards import rows_of

OP, PROBLEM = load_op("a8w8-blockscale"), Problem.of("fp8", M=1, N=2048, K=3072)
COLUMNS = OP.table.header.split(",")


@pytest.fixture(scope="module")
def instances(tree):
    return {
        each.kernel_id: replace(each, name=OP.table.kernel_name(each, COLUMNS))
        for each in OP.instances(tree, MI355X)
        if each.backend == "ck"
    }


@pytest.fixture
def table(tmp_path, instances):
    def write(kernel_id, us, libtype="ck", name=None, m=1):
        name = name or OP.table.kernel_name(instances[kernel_id], COLUMNS)
        path.write_text(f"{OP.table.header}\ngfx950,256,{m},2048,3072,{libtype},{kernel_id},0,{us},{name},1,1,0.0\n")
        return path

    path = tmp_path / "mine.csv"
    return write


def swept(instances, times, device="gpu"):
    board = Leaderboard(
        Started(
            Setup(OP.name, MI355X, device, OP.table.header, 0.05, {}),
            True,
            {},
            OP.table.latest,
            tuple(instances.values()),
        )
    )
    board.apply(Planned((Plan(PROBLEM, tuple(Estimate(Candidate(each), 9.0) for each in instances.values())),)))
    source = board.setup.source
    board.apply(Recorded(tuple(Result(PROBLEM, Candidate(instances[n]), Status.OK, source, times[n]) for n in times)))
    return board


@pytest.mark.parametrize(
    ("row_us", "times", "device", "export_options", "after"),
    [
        (9, {7: 5, 8: 9}, "gpu", ExportOptions(), ("7", "5")),
        (3, {7: 5, 8: 9}, "gpu", ExportOptions(), ("7", "5")),  # the row's own figure is from another day
        (9, {7: 8.99, 8: 9}, "gpu", ExportOptions(), ("8", "9")),
        (9, {7: 8.8, 8: 9}, "gpu", ExportOptions(min_gain_pct=3), ("8", "9")),
        (3, {7: 5}, "gpu", ExportOptions(), ("8", "3")),
        (9, {8: 6}, "gpu", ExportOptions(), ("8", "9")),
        (9, {8: 6}, "gpu", ExportOptions(refresh=True), ("8", "6")),
        (9, {7: 5}, "gpu", ExportOptions(preview=True), ("8", "9")),
        (9, {7: 5}, "emulator", ExportOptions(), ("8", "9")),
        ("", {7: 5}, "emulator", ExportOptions(), ("7", "")),
        (-1, {7: 5}, "gpu", ExportOptions(), ("7", "5")),
    ],
)
def test_a_row_gives_way_only_to_a_real_gain(instances, table, row_us, times, device, export_options, after):
    path = table(8, row_us)
    writers.export(swept(instances, times, device), [PROBLEM], path, True, export_options)
    assert [(row["kernelId"], row["us"]) for row in rows_of(path)] == [after]


@pytest.mark.parametrize(("libtype", "name"), [("asm", "_ZN5aiter"), ("cktile", "a8w8_blockscale_cktile_unheard_of")])
def test_a_kernel_that_is_not_built_here_stays_while_it_is_faster(instances, table, libtype, name):
    path, board = table(3, 4.5, libtype, name), swept(instances, {7: 5})
    before = path.read_bytes()
    assert ExistingTable(OP.reader(OP.table.latest, MI355X, list(instances.values())), path, 0.05).incumbents(
        [PROBLEM]
    )[PROBLEM].rival == OtherBackendRow(libtype, name, 4.5)
    ((_, why),) = writers.export(board, [PROBLEM], path, False).kept
    assert "4.50 µs against 5.00" in why and path.read_bytes() == before
    board.apply(Edited(PROBLEM, Candidate(instances[7]), False))
    assert writers.export(board, [PROBLEM], path, False).backups[0].read_bytes() == before
    assert [(row["libtype"], row["kernelId"]) for row in rows_of(path)] == [("ck", "7")]


def test_a_name_of_the_other_dialect_is_found_and_replaced(tree, instances, table):
    path = table(8, 3, name=OP.table.kernel_name(instances[8], ["cu_num"]))
    reader = OP.reader(OP.table.latest, MI355X, list(instances.values()))
    assert [(each.rule, "fails to build" in each.message) for each in find_faults(TunedTable(path), [reader])] == [
        ("stale-id", True)
    ]
    assert not check_file(path, tree).findings  # the kit's AITER goes by the id
    writers.export(swept(instances, {7: 5}), [PROBLEM], path, False)
    assert not find_faults(TunedTable(path), [reader])


def test_what_aiter_would_run(tree, table):
    runs = would_run(OP, table(8, 3, m=16), tree, [PROBLEM.resized(M=m) for m in (16, 9, 17)], MI355X)
    assert [(run.how, run.line) for run in runs] == [("exact", 2), ("padded", 2), ("default", None)]
    assert runs[1].kernel == "kernel 8"


@pytest.mark.parametrize("name", ["wmma", "gemm-f8-bf8", "deepgemm", "conv-bwd-weight"])
def test_a_table_that_aiter_does_not_read_is_not_taken_for_one_of_its_own(tree, tmp_path, name):
    (tmp_path / "t.csv").write_text(load_op(name).table.header + "\n")
    with pytest.raises(UserError, match="AITER reads no table of this op"):
        check_file(tmp_path / "t.csv", tree)


def test_a_tables_own_rows_are_renewed_and_contributed(tree, instances, table, tmp_path):
    assert tuned_problems(OP, table(8, 3), MI355X) == (PROBLEM,)
    with pytest.raises(UserError, match="has no rows"):
        tuned_problems(OP, table(3, 4.5, "asm", "_ZN5aiter"), MI355X)
    files, board = model_files(OP, "m", tree, tmp_path), swept(instances, {7: 5})
    writers.export(board, [PROBLEM], files.tuned, False, files.export_options())
    assert "| 1 | 2048 | 3072 | fp8 | – | 7 | not measured | 5.00 | – |" in contribute(board, [PROBLEM], files)
    assert (files.untuned.name, files.untuned.read_text()) == (
        "a8w8_blockscale_untuned_gemm_m.csv",
        "M,N,K\n1,2048,3072\n",
    )
