"""The tuned tables of the block-scaled GEMMs: headers, names and lookups, in the kit's dialect and in today's."""

import shutil
from dataclasses import replace

import pytest

from engine.core.model import Candidate, Case, Problem, Result, Status
from engine.export.existing import ExistingTable
from engine.ops import load_op
from engine.tables.reader import open_table
from engine.tables.registry import shipped_tables, table_named
from tests.support.kernels import MI300X, MI355X, call_of
from tests.support.op_boards import exported_rows
from tests.support.table_boards import rows_of

PLAIN, SHUFFLED, FP4 = OPS = list(map(load_op, ("a8w8-blockscale", "a8w8-blockscale-bpreshuffle", "a4w4-blockscale")))
OLD = "cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
NEW = "gfx,cu_num,M,N,K,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
OLD_8 = "a8w8_blockscale_1x128x128_256x16x64x256_16x16_16x16_16x16x1_16x16x1_1x16x1x16_4_1x1_intrawave_v1"
NEW_8 = "a8w8_blockscale_1x128x128_256x16x64x256_16x16_16x16_1x1_16x16x1_16x16x1_1x16x1x16_4_1x1_intrawave_v1"
SHUFFLED_7 = OLD_8.replace("blockscale", "blockscale_bpreshuffle")
FP4_14 = "a4w4_blockscale_256x32x128x128_16x16_16x16_8x32x1_8x32x1_1x16x1x16_8_2x2_intrawave_v3"


@pytest.fixture
def wheel(tree):
    """The kit as the user's own AITER, and not as a stand-in for today's."""
    return replace(tree, origin="option")


def gemm(op, m=16, n=1536, k=7168):
    return Problem.of(op.dtypes[0], M=m, N=n, K=k)


def candidate(op, tree, kernel_id, split_k=0):
    return Candidate(op.instances(tree, MI355X)[kernel_id], split_k)


def held(op, tree, folder, header, row):
    """The candidate that AITER would run for a table of one row."""
    path = folder / "tuned.csv"
    path.write_text(f"{header}\n{row}\n")
    columns = header.split(",")
    instances = [replace(each, name=op.table.kernel_name(each, columns)) for each in op.instances(tree, MI355X)]
    reader = op.reader(op.table.dialect_of(columns), MI355X, instances)
    return ExistingTable(reader, path, 0.05).incumbents([gemm(op)])[gemm(op)].candidate


@pytest.mark.parametrize(
    ("op", "kernel_id", "today_lines", "wheel_row"),
    [
        (PLAIN, 8, [NEW, f"gfx950,256,16,1536,7168,ck,8,0,10.0,{NEW_8},35.23,1117.39,0.0"], OLD_8),
        (SHUFFLED, 7, [NEW, f"gfx950,256,16,1536,7168,ck,7,0,10.0,{SHUFFLED_7},35.23,1117.39,0.0"], SHUFFLED_7),
        (FP4, 14, [f"gfx,{OLD}", f"gfx950,256,16,1536,7168,14,0,10.0,{FP4_14},35.23,561.15,0.0"], FP4_14),
    ],
    ids=[op.name for op in OPS],
)
def test_a_new_file_is_in_the_dialect_of_its_aiter(tree, wheel, tmp_path, op, kernel_id, today_lines, wheel_row):
    exported_rows(op, tree, MI355X, {gemm(op): candidate(op, tree, kernel_id)}, tmp_path / "new.csv")
    assert (tmp_path / "new.csv").read_text().splitlines() == today_lines
    (row,) = exported_rows(op, wheel, MI355X, {gemm(op): candidate(op, wheel, kernel_id)}, tmp_path / "old.csv")
    assert (",".join(row), row["kernelId"], row["kernelName"]) == (OLD, str(kernel_id), wheel_row)


@pytest.mark.parametrize(("origin", "header", "name"), [("kit", OLD, OLD_8), ("option", NEW, NEW_8)])
def test_the_name_follows_the_header_whichever_tree_was_swept(tree, tmp_path, origin, header, name):
    tree, path = replace(tree, origin=origin), tmp_path / "tuned.csv"
    path.write_text(f"{header}\n")
    (row,) = exported_rows(PLAIN, tree, MI355X, {gemm(PLAIN): candidate(PLAIN, tree, 8)}, path)
    assert (",".join(row), row["kernelName"]) == (header, name)


def test_a_list_of_every_result_has_todays_names_under_todays_header(wheel):
    result = Result(gemm(PLAIN), candidate(PLAIN, wheel, 8), Status.OK, "measured")
    assert PLAIN.table.listed(PLAIN, MI355X, result, 10.0)["kernelName"] == NEW_8


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_every_name_and_header_is_that_of_the_real_trees(wheel, today, op):
    old, new = op.instances(wheel, MI355X), op.instances(today, MI355X)
    assert old == new
    for source, instances in ((wheel, old), (today, new)):
        columns = open_table(op.table, source.configs / op.table.file_name).columns
        for swept in (old, new):
            assert [op.table.kernel_name(each, columns) for each in swept] == [each.name for each in instances]
    assert ",".join(columns) == op.table.header


def test_todays_aiter_goes_by_the_name_and_the_wheel_by_the_id(tree, tmp_path):
    def run(header, row):
        return held(PLAIN, tree, tmp_path, header, row)

    assert run(NEW, f"gfx950,256,16,1536,7168,ck,3,1,9,{NEW_8},1,1,0") == candidate(PLAIN, tree, 8, 1)
    assert run(NEW, f"gfx950,256,16,1536,7168,ck,8,0,9,{OLD_8},1,1,0") is None
    assert run(OLD, f"256,16,1536,7168,3,1,9,{OLD_8},1,1,0") == candidate(PLAIN, tree, 3)


def test_the_shuffled_op_ignores_the_split_k_of_a_row(tree, tmp_path):
    row = f"gfx950,256,16,1536,7168,ck,7,2,9,{SHUFFLED_7},1,1,0"
    assert held(SHUFFLED, tree, tmp_path, NEW, row) == candidate(SHUFFLED, tree, 7)


def test_split_k_needs_both_an_aiter_and_a_ck_that_have_it(tree):
    assert not PLAIN.splits_k(tree, candidate(PLAIN, tree, 8).instance)
    assert "ignores splitK" in PLAIN.table.export_error(
        candidate(PLAIN, tree, 8, 1), PLAIN.table.dialect_of(OLD.split(","))
    )
    assert not PLAIN.table.export_error(candidate(PLAIN, tree, 8, 1), PLAIN.table.latest)


@pytest.mark.parametrize(
    ("op", "origin", "shape", "padding"),
    [
        (PLAIN, "kit", (16, 128, 512), "Default"),
        (PLAIN, "kit", (15, 128, 512), "MPadding"),
        (PLAIN, "kit", (16, 136, 384), "NKPadding"),
        (PLAIN, "option", (15, 128, 512), "MNKPadding"),
        (SHUFFLED, "kit", (15, 128, 512), "MNKPadding"),
    ],
)
def test_the_specialisation_is_the_one_that_aiter_would_call(tree, op, origin, shape, padding):
    tree = replace(tree, origin=origin)
    made = call_of(tree, MI355X, Case(gemm(op, *shape)), candidate(op, tree, 7), op.name)
    assert f",Padding::{padding}," in made.instance


@pytest.mark.parametrize(("op", "folder"), [(PLAIN, "a8w8_blockscale"), (SHUFFLED, "a8w8_blockscale_bpreshuffle")])
def test_the_default_kernel_is_the_one_in_aiters_dispatcher(wheel, op, folder):
    default = op.default_kernel(gemm(op), op.instances(wheel, MI300X), MI300X, op.table.latest)
    assert f"return {default.name}<" in (wheel.csrc / f"ck_gemm_{folder}/gemm_{folder}.cu").read_text()


def test_the_baseline_is_the_row_of_a_padded_m_or_else_the_default(tree):
    padded, unknown = PLAIN.catalog(tree, MI300X).plans([gemm(PLAIN, m=9), gemm(PLAIN, n=1664)], False)
    assert (padded.baseline.instance.kernel_id, unknown.baseline.instance.kernel_id) == (8, 7)
    assert PLAIN.production_cases(gemm(PLAIN), padded.baseline, True) == (Case(gemm(PLAIN, m=15)),)


def test_a_row_of_assembly_is_the_figure_to_beat_and_is_kept(tree, tmp_path):
    problem, path = gemm(FP4, 1, 800, 5120), shutil.copy(tree.configs / FP4.table.file_name, tmp_path / "tuned.csv")
    (plan,) = FP4.catalog(tree, MI355X).plans([problem], False)
    assert (plan.baseline, plan.rival.backend, plan.rival.us) == (None, "asm", 8.5995)
    before = rows_of(path)
    assert exported_rows(FP4, tree, MI355X, {problem: candidate(FP4, tree, 14)}, path, 20.0, force=False) == before


def test_a_row_of_a_ck_tile_kernel_that_is_not_built_here_is_kept(tree, tmp_path):
    path, name = tmp_path / "tuned.csv", "a8w8_blockscale_cktile_192x256x128_4x2x1_16x16x128_intrawave_0x1x0_1"
    path.write_text(f"{NEW}\ngfx950,256,16,1536,7168,cktile,11,0,9.0,{name},1,1,0.0\n")
    (row,) = exported_rows(PLAIN, tree, MI355X, {gemm(PLAIN): candidate(PLAIN, tree, 8)}, path, 20.0, force=False)
    assert row["kernelName"] == name


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_no_sound_kernel_that_amd_measured_is_said_to_be_refused(wheel, op):
    winners = op.shipped(wheel, MI355X).winners()
    rows = [row for path in shipped_tables(wheel.configs, table_named(op.table.name)) for row in rows_of(path)]
    assert len(winners) == sum(not row["kernelName"].startswith("_ZN") for row in rows) > 100
    refused = [each[1:3] for each in winners if op.ck_rejects(*each[1:3]) or op.we_reject(*each[1:3])]
    # AMD ships one FP4 row whose kernel pads an output of over 2 GiB, and so writes outside it.
    known = [((16384, 106496, 16384), 7)] if op.name == "a4w4-blockscale" else []
    assert [(problem.shape, candidate.instance.kernel_id) for problem, candidate in refused] == known
