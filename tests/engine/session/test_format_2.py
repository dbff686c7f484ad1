"""A session that the last release of format 2 wrote: a sweep on a simulated MI355X, then one on the emulator."""

import shutil
from pathlib import Path

import pytest

from engine.core.model import Problem, Status
from engine.core.paths import ROOT
from engine.session.store import Session, list_setups, read_board, read_boards

FORMAT_2 = ROOT / "tests/data/format-2.ckw"
PROBLEMS = [Problem.of("int8", M=m, N=n, K=k) for m, n, k in [(16, 256, 4096), (16, 512, 4096), (32, 256, 1024)]]


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copy(FORMAT_2, tmp_path / "s.ckw"))


@pytest.mark.parametrize("opened_for_writing", [False, True])
def test_its_last_setup_opens_whole(copy, opened_for_writing):
    if opened_for_writing:
        Session(copy).close()
    board = read_board(copy, 2)
    assert opened_for_writing or copy.read_bytes() == FORMAT_2.read_bytes()
    assert (board.setup.op, board.setup.target.name, board.setup.source) == ("a8w8", "MI300X", "estimated")
    assert list(board.plans) == PROBLEMS
    first, second, third = map(board.row, PROBLEMS)
    assert (first.left_out, second.left_out) == (True, False)
    assert (second.candidate.instance.kernel_id, second.result.us, second.result.verified) == (
        34,
        9.6376,
        "every output",
    )
    assert [(check.case.problem.shape, check.status) for check in second.result.checks] == [
        ((15, 512, 4096), Status.OK)
    ]
    assert "the pipeline needs K above 1024" in third.blocker


def test_its_measurements_come_first_with_their_samples_calls_and_edits(copy):
    assert [(each.number, each.measured, each.problems) for each in list_setups(copy)] == [(1, True, 3), (2, False, 3)]
    board = read_boards(copy)["a8w8"]
    assert board.setup == read_board(copy).setup
    assert (board.setup.target.name, board.setup.source) == ("MI355X", "measured")
    assert [plan.calls for plan in board.plans.values()] == [120, None, None]
    rows = [board.row(problem) for problem in PROBLEMS]
    assert [(row.candidate.instance.kernel_id, row.result.us, row.by_hand, row.left_out) for row in rows] == [
        (34, 44.0, True, False),
        (30, 40.0, False, True),
        (76, 86.0, False, False),
    ]
    assert {(len(row.result.samples), row.result.gpu, len(row.result.checks)) for row in rows} == {(101, "0", 1)}
