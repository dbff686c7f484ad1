"""Which of a session's setups are shown, and where edits go."""

from contextlib import closing
from dataclasses import replace

import pytest

from engine.core import commands, events
from engine.core.errors import UserError
from engine.core.workload import Audited, Entry, Workload
from engine.session.store import Session, list_setups, read_board, read_boards
from engine.workflows.resume import last_sweep
from tests.support.scripted import TARGETS, Machine, edit, no_waiting_and_no_history, sweep  # noqa: F401
from tests.support.sweeps import said, shapes

PROBLEMS = shapes(2)
ENTRY = Entry("a8w8", PROBLEMS[:1], "", 1, None)
AUDIT = events.WorkloadAudited(Workload((ENTRY,)), (Audited(ENTRY, "untuned"),), TARGETS[0], "gpu", "0.1.7")


@pytest.fixture
def path(tmp_path):
    """Setups 1 and 2 are measured, 3 is estimated, and 4 was stopped on a GPU before it had a result."""
    machine = Machine(0)
    machine.do(commands.UseSession(tmp_path / "s.ckw"))
    for target, device in ((TARGETS[1], "gpu"), (TARGETS[0], "gpu"), (TARGETS[0], "emulator")):
        machine.do(sweep(PROBLEMS, top=1, target=target, device=device))
    assert "measurements, which still come first" in said(machine.heard, events.Notice)
    machine.do(sweep(PROBLEMS, target=replace(TARGETS[0], cu_num=80)), 0)
    while machine.engine.board.setup.device != "gpu":
        machine.do(None, 1)
    machine.engine.close()
    return tmp_path / "s.ckw"


def test_the_latest_measurements_come_first_and_every_setup_can_be_read(path):
    saved = list_setups(path)
    assert [(each.number, each.holds) for each in saved] == [
        (2, "measured"),
        (1, "measured"),
        (3, "estimated"),
        (4, "none"),
    ]
    assert read_boards(path).latest.setup == saved[0].setup
    assert [read_boards(path, each.number).latest.setup for each in saved] == [each.setup for each in saved]
    with pytest.raises(UserError, match="no setup 7: the session has 1, 2, 3, 4"):
        read_boards(path, 7)


@pytest.mark.parametrize("number", [None, 1, 3])
def test_edits_go_to_the_setup_that_is_shown_also_after_saving_elsewhere(path, tmp_path, number):
    machine = Machine(0)
    machine.do(commands.UseSession(path, setup=number, read_only=True))
    machine.do(edit(PROBLEMS[0], left_out=True))
    machine.do(commands.SaveSessionAs(copy := tmp_path / "copy.ckw"))
    machine.do(edit(PROBLEMS[1], left_out=True))
    for each in (1, 2, 3):
        assert [read_board(copy, each).row(problem).left_out for problem in PROBLEMS] == [each == (number or 2)] * 2


def test_a_sweep_goes_on_on_a_gpu_unless_the_emulator_is_asked_for(path):
    with closing(Session(path)) as session:
        session.append(session.start_of(3))
        session.commit()
    assert last_sweep(path).started.setup.device == "gpu"
    assert last_sweep(path, device="emulator").started.setup.device == "emulator"
    assert last_sweep(path, 1).started.setup.target == TARGETS[1]


def test_the_workload_is_the_one_that_goes_with_the_setup(path):
    measured, estimated = replace(AUDIT, shipped={"a8w8": {"t": "1"}}), replace(AUDIT, device="emulator")
    with closing(Session(path)) as session:
        for record in (measured, estimated, events.OpFailed("a8w8", "on the emulator")):
            session.append(record)
        session.commit()
    assert [read_boards(path, number).audit for number in (None, 1, 2, 3)] == [measured, None, measured, estimated]
    assert [len(read_boards(path, number).failures) for number in (None, 3)] == [0, 1]
