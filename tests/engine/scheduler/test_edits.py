"""An edit is made whole, or not at all."""

import pytest

from engine.core import commands, events
from engine.core.errors import USE_EMULATOR
from engine.core.model import Candidate, Problem
from engine.ops import load_op
from engine.scheduler.edits import Edits
from engine.session.recorder import Recorder
from engine.session.store import read_board
from engine.workers import jobs
from tests.support.moe_layers import stages, timed_board
from tests.support.scripted import INSTANCES, TARGETS, Machine, edit, no_waiting_and_no_history, sweep  # noqa: F401
from tests.support.sweeps import said

ONE, TWO = (Problem.of("int8", M=16, N=n, K=512) for n in (128, 256))
TRIED, UNTRIED = Candidate(INSTANCES[0]), Candidate(INSTANCES[5])


def decisions(board):
    return [(row.candidate, row.by_hand, row.left_out, row.blocker) for row in map(board.row, (ONE, TWO))]


@pytest.fixture
def machine(tmp_path):
    made = Machine(0)
    made.do(commands.UseSession(tmp_path / "s.ckw"))
    made.do(sweep((ONE, TWO), top=1))
    made.heard.clear()
    return made


def lose_the_gpu(machine):
    machine.replies = lambda job, worker: [jobs.SetupError(f"torch finds no GPU here{USE_EMULATOR}")]


@pytest.mark.parametrize("known_absent", [False, True])
def test_with_no_gpu_a_kernel_that_was_never_run_is_refused_with_the_rest_of_its_edit(machine, tmp_path, known_absent):
    machine.do(edit(ONE, TRIED))
    before, edits = (
        decisions(machine.engine.board),
        (events.Edited(TWO, None, True), events.Edited(ONE, UNTRIED, False)),
    )
    lose_the_gpu(machine)
    machine.do(commands.Edit(edits, recorded=known_absent))
    assert decisions(machine.engine.board) == decisions(read_board(tmp_path / "s.ckw")) == before
    reason = said(machine.heard, events.Refused)
    assert f": instance 5 has not been run on {ONE}." in reason and "emulator" not in reason
    assert not said(machine.heard, events.Failed) and machine.heard[-1] == events.Finished(stopped=False)
    assert any(isinstance(event, events.Preparing) for event in machine.heard) != known_absent


def test_with_no_gpu_a_verified_kernel_is_chosen_and_rows_are_left_out(machine, tmp_path):
    machine.do(edit(ONE, UNTRIED))
    machine.do(edit(ONE, TRIED))
    lose_the_gpu(machine)
    machine.do(commands.Edit((events.Edited(ONE, UNTRIED, False), events.Edited(TWO, None, True))))
    assert decisions(read_board(tmp_path / "s.ckw")) == [(UNTRIED, True, False, ""), (TRIED, False, True, "")]
    assert not said(machine.heard, events.Refused | events.Failed)


def test_a_row_that_a_stopped_sweep_left_unchecked_can_be_locked_and_unlocked_with_no_gpu(tmp_path):
    machine = Machine(0)
    machine.do(sweep((ONE, TWO), top=1), 0)
    while not (machine.engine.boards and TRIED in machine.engine.board.results(ONE)):
        machine.do(None, 1)
    machine.do(commands.Stop())
    lose_the_gpu(machine)
    for candidate in (TRIED, None):
        machine.do(edit(ONE, candidate))
        assert machine.engine.board.row(ONE).by_hand == bool(candidate)
    assert "not verified yet" in machine.engine.board.row(ONE).blocker
    assert "The edit is made" in said(machine.heard, events.Notice) and not said(machine.heard, events.Failed)


def test_an_edit_that_is_stopped_at_any_moment_is_whole_or_gone(machine, tmp_path):
    kept = []
    for replies in range(100):
        machine.do(edit(ONE, UNTRIED), replies)
        saved = read_board(tmp_path / "s.ckw").row(ONE)
        assert not (saved.by_hand and saved.blocker), "a program that is killed now leaves no row locked and blocked"
        machine.do(commands.Stop())
        machine.do(None)
        now = decisions(machine.engine.board)
        assert now == decisions(read_board(tmp_path / "s.ckw"))
        kept.append(now[0][1])
        if kept[-1]:
            break
    assert kept[0] is False and now[0] == (UNTRIED, True, False, "")
    assert "The work was stopped" in said(machine.heard, events.Refused)


def test_an_edit_of_another_row_outlives_one_that_is_taken_back(machine, tmp_path):
    machine.do(edit(ONE, UNTRIED), 0)
    machine.do(edit(ONE, UNTRIED, left_out=True), 0)
    machine.do(edit(TWO, left_out=True), 0)
    machine.do(commands.Stop())
    machine.do(None)
    assert decisions(read_board(tmp_path / "s.ckw")) == [(TRIED, False, False, ""), (TRIED, False, True, "")]
    assert [len(event.commands) for event in machine.heard if isinstance(event, events.Refused)] == [2]


def test_an_edit_that_is_undone_while_it_runs_is_not_refused(machine):
    machine.do(edit(ONE, UNTRIED), 0)
    machine.do(edit(ONE), 0)
    machine.do(commands.Stop())
    assert not machine.engine.board.row(ONE).by_hand and not said(machine.heard, events.Refused)


def test_an_edit_does_not_pass_into_the_setup_of_the_sweep_that_was_starting(machine, tmp_path):
    machine.do(sweep((ONE, TWO), top=1, target=TARGETS[1]), 0)
    machine.do(edit(ONE, UNTRIED))
    assert "another setup" in said(machine.heard, events.Refused)
    assert not any(read_board(tmp_path / "s.ckw", number).row(ONE).by_hand for number in (1, 2))


@pytest.mark.parametrize("command", [commands.Remeasure((ONE,)), sweep((ONE,))])
def test_with_no_gpu_the_emulator_is_not_advised_for_a_measured_session(machine, command):
    lose_the_gpu(machine)
    machine.do(command)
    assert "`export`" in said(machine.heard, events.Failed) and "emulator" not in said(machine.heard, events.Failed)


@pytest.mark.slow
def test_a_stage_is_refused_if_the_other_stage_would_have_to_follow_with_a_kernel_that_was_never_run(tree):
    op, heard = load_op("moe-2stage"), []
    first, second = stages("fp8", 16, 1024, 256, 8, 2)
    board = timed_board(tree, op.default_target, (first, second), lambda *_: 10.0)
    key = op.coupling_key(board.row(first).candidate)
    other = next(each for each in board.results(first) if op.coupling_key(each) != key)
    kept = [*board.results(first).values()]
    kept += [each for each in board.results(second).values() if op.coupling_key(each.candidate) == key]
    recorder = Recorder(heard.append)
    recorder.start(board.started)
    recorder.record(events.Planned(tuple(board.plans.values())))
    recorder.record(events.Recorded(tuple(kept)))
    edits, board = Edits(recorder), recorder.board_of()
    assert edits.make((events.Edited(second, board.row(second).candidate, False, op.name),), "No GPU.")
    before = board.row(first), board.row(second), board.hand_chosen_part(first)
    assert not edits.make((events.Edited(first, other, False, op.name),), "No GPU.")
    assert f"has not been run on {second}" in heard[-1].message
    assert (board.row(first), board.row(second), board.hand_chosen_part(first)) == before
