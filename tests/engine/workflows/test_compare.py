import csv
import io
from contextlib import closing
from dataclasses import replace

import pytest

from engine.core.commands import ExportOptions
from engine.core.errors import UserError
from engine.core.events import Planned, Recorded, Started
from engine.core.model import Candidate, Check, Plan, Result, Setup, Status
from engine.export import writers
from engine.export.listings import write_all_results
from engine.ops import NAMES, load_op
from engine.ops.a8w8.instances import read_instances
from engine.ops.ck.op import CkOp
from engine.session.leaderboard import Leaderboard
from engine.session.store import Session, read_board
from engine.shapes.read import read_shapes
from engine.workflows.compare import compare, judge
from engine.workflows.import_profile import is_profile, profile_records, profile_to_session
from engine.workflows.timings import Timing, board_timings, read_timing_set, read_timing_sets
from tests.support.table_boards import MI300X, board_of, gemm
from tests.support.table_files import command, row, table


@pytest.fixture(scope="module")
def instances(tree):
    return read_instances(tree)


@pytest.fixture
def a(tmp_path):
    return tmp_path / "a.csv"


@pytest.fixture
def b(tmp_path):
    return tmp_path / "b.csv"


def verdicts(a, b, *options):
    return [pair.verdict for pair in compare(read_timing_set(a), read_timing_set(b), *options).pairs]


def test_two_tables(a, b, capsys):
    table(a, *(row(m) for m in range(1, 8)))
    table(b, row(1, us=40), row(2, us=60), row(3, us=49), row(4, us=""), row(5, us=-1), row(6, us=1, error=0.5))
    status, out, _ = command(capsys, "compare", a, b)
    assert status == 1
    assert [(each["speedup"], each["verdict"], each["reason"]) for each in csv.DictReader(io.StringIO(out))] == [
        ("1.25", "faster", ""),
        ("0.8333", "slower", ""),
        ("1.0204", "undecided", "within noise"),
        ("", "undecided", "B is only an estimate"),
        ("", "undecided", "B has no good run"),
        ("", "undecided", "B is above the error limit"),
        ("", "undecided", "B has no row"),
    ]


def test_across_gpus_dtypes_and_headers(a, b):
    table(a, row(1))
    assert verdicts(a, table(b, row(1, us=9, dtype="fp8", gfx="gfx950", cu_num=256))) == ["faster"]
    table(a, "1,1280,8192,34,50", header="M,N,K,kernelId,us")
    table(b, row(1, us=90), row(1, us=9, cu_num=80))
    with pytest.raises(UserError, match="choose with --gpu"):
        verdicts(a, b)
    assert verdicts(a, b, MI300X) == ["slower"]


def test_a_noisy_measurement_decides_less(instances):
    def side(us, spread):
        board = board_of({gemm(1): {34: us}}, instances)
        board.apply(Recorded((replace(board.row(gemm(1)).result, spread_us=spread),)))
        return board_timings(board, "")

    assert [compare(side(50, 0.01), side(49, s)).pairs[0].verdict for s in (0.01, 1)] == ["faster", "undecided"]


@pytest.mark.parametrize(("device", "verdict"), [("gpu", "faster"), ("emulator", "undecided")])
def test_a_session_and_its_listing_are_only_read(a, b, instances, device, verdict):
    board, path = board_of({gemm(1): {34: 9.0, 30: 70.0}}, instances, device=device), a.with_name("run.ckw")
    with closing(Session(path)) as session:
        session.append(Started(board.setup, True))
        session.append(Planned(tuple(board.plans.values())))
        session.append(Recorded(tuple(board.results(gemm(1)).values())))
        session.commit()
    write_all_results(board, board.plans, b)
    table(a, row(1))
    before = {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in a.parent.iterdir()}
    assert verdicts(a, path) == verdicts(a, b) == [verdict]
    assert {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in a.parent.iterdir()} == before


def test_aiters_profile_opens_as_measured_candidates(a, b, tree, instances):
    rows = (
        row(1, 0, 20, name=instances[30].name),
        row(1, 34, 30),
        row(1, 23, 5, error=0.3),
        row(1, 1, -1),
        row(1, 2, "inf"),
    )
    assert is_profile(table(a, *rows))
    assert not is_profile(table(b, row(1, us=25), row(1, 30, dtype="fp8")))
    assert verdicts(b, a, None, "int8") == ["faster"]
    profile_to_session(a, a.with_name("run.ckw"), tree)
    board = read_board(a.with_name("run.ckw"))
    statuses = {each.instance.kernel_id: result.status for each, result in board.results(gemm(1)).items()}
    assert statuses == {30: Status.OK, 34: Status.OK, 23: Status.WRONG, 1: Status.UNSUPPORTED, 2: Status.TIMEOUT}
    best = board.row(gemm(1)).result
    assert (board.setup.target, best.us, best.source) == (MI300X, 20, "measured")
    with pytest.raises(UserError, match="choose it with --gpu"):
        profile_records(table(a, row(1), row(1, cu_num=80)), tree)


@pytest.mark.parametrize("name", [name for name in NAMES if isinstance(load_op(name), CkOp)])
def test_any_ops_table_and_listing_meet_its_session(a, b, tree, name):
    op = load_op(name)
    target, problems = op.default_target, read_shapes([op.example_shapes], op, None, None).problems
    instances = [each for each in op.instances(tree, target) if each.kernel_id is not None]
    setup = Setup(name, target, "gpu", op.catalog(tree, target).table_layout, 0.05, {})

    def swept(scale):
        board = Leaderboard(Started(setup, bias=False))
        board.apply(Planned(tuple(Plan(problem, ()) for problem in problems)))
        for at, problem in enumerate(problems):
            candidate = Candidate(next(each for each in instances if op.serves(problem, each)))
            checks = tuple(Check(case, Status.OK) for case in op.production_cases(problem, candidate, False))
            us = scale * (10.0 + 5 * at)
            board.apply(Recorded((Result(problem, candidate, Status.OK, "measured", us, checks=checks),)))
        return board

    writers.export(swept(2), problems, a, False, ExportOptions(force=True))
    write_all_results(swept(4), problems, b)
    for old, new, speedup in ((a, board_timings(swept(1), ""), 2), (b, board_timings(swept(1), ""), 4), (b, a, 2)):
        comparison = compare(*read_timing_sets(old, new))
        assert [pair.speedup for pair in comparison.pairs] == [speedup] * len(problems) and not comparison.notes


def test_a_time_by_events_decides_nothing_against_the_profilers():
    assert judge((), Timing(10.0), Timing(20.0)).verdict == "slower"
    assert judge((), Timing(10.0), Timing(20.0, by_events=True)).verdict == "undecided"
