"""`Tune` on simulated GPUs: several ops in one session."""

import pytest

from engine.core import commands, events
from engine.core.commands import Options
from engine.core.model import Problem
from engine.core.workload import Entry, Workload
from engine.session.boards import Boards
from engine.session.store import read_boards
from tests.support import simulated
from tests.support.sweeps import serve

LIGHT = Entry("a8w8", (Problem.of("int8", M=16, N=768, K=4096),), "o_proj", 1)
HEAVY = Entry("a8w8-blockscale", (Problem.of("fp8", M=16, N=768, K=4096),), "qkv_proj", 900)
OTHER = Entry("aten::conv2d", (), "stem", 3, unsupported="no op tunes it")
TUNE = commands.Tune(Workload((LIGHT, HEAVY, OTHER), "made up"), Options(top=2))


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    for name, value in simulated.environment(tmp_path / "cache", ["MI300X"]).items():
        monkeypatch.setenv(name, value)


def of_kind(heard, kind):
    return [event for event in heard if isinstance(event, kind)]


def rows(boards):
    return {op: [board.row(problem) for problem in board.plans] for op, board in boards.items()}


def test_ops_are_swept_heaviest_first_and_an_earlier_one_can_be_edited(tmp_path):
    left_out = commands.Edit((events.Edited(HEAVY.problems[0], None, True),), HEAVY.op)
    again = commands.Remeasure(HEAVY.problems, HEAVY.op)
    engine, heard = serve(commands.UseSession(tmp_path / "s.ckw"), TUNE, left_out, again)
    assert [each.setup.op for each in of_kind(heard, events.Started)] == [HEAVY.op, LIGHT.op]
    assert of_kind(heard, events.Finished | events.Failed | events.OpFailed) == [events.Finished(False)] * 3
    assert {op: (row.blocker, row.left_out) for op, (row,) in rows(engine.boards).items()} == {
        HEAVY.op: ("", True),
        LIGHT.op: ("", False),
    }
    assert engine.boards[HEAVY.op].plans[HEAVY.problems[0]].calls == 900
    window = Boards()
    for event in heard:
        window.apply(event)
    for copy in (window, read_boards(tmp_path / "s.ckw")):
        assert rows(copy) == rows(engine.boards) and copy.audit == engine.boards.audit
        assert copy.audit.workload == TUNE.workload
