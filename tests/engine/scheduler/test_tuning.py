"""`Tune` on simulated GPUs: several ops in one session."""

import sqlite3
from contextlib import closing

import pytest

from engine.core import commands, events
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.model import Problem
from engine.core.workload import Entry, Workload
from engine.scheduler.engine import Engine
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

    with closing(sqlite3.connect(tmp_path / "s.ckw")) as db, db:
        db.execute("UPDATE workloads SET audit = replace(audit, '4096', '-1')")
    with pytest.raises(UserError, match="damaged"):
        read_boards(tmp_path / "s.ckw")


def tune_and(tune, when, command):
    """Tune, and post the command at the first event that `when` likes."""
    heard, waiting = [], [command]

    def hear(event):
        heard.append(event)
        if waiting and when(event):
            engine.post(waiting.pop())
        if isinstance(event, events.Finished):
            engine.post(commands.Quit())

    engine = Engine(hear)
    engine.post(tune)
    engine.serve()
    return heard


def test_an_earlier_op_is_timed_again_within_the_job():
    def second_op(event):
        return isinstance(event, events.Started) and event.setup.op == LIGHT.op

    heard = tune_and(TUNE, second_op, commands.Remeasure(HEAVY.problems, HEAVY.op))
    ops = [each.op for each in of_kind(heard, events.Recorded)]
    assert (ops[0], ops[-1]) == (HEAVY.op, HEAVY.op) and LIGHT.op in ops
    assert of_kind(heard, events.Finished | events.Failed) == [events.Finished(False)]


def test_it_stops_during_the_audit():
    heard = tune_and(TUNE, lambda event: isinstance(event, events.Preparing), commands.Stop())
    assert of_kind(heard, events.Record | events.Finished) == [events.Finished(stopped=True)]


@pytest.mark.slow
def test_searched_ops_share_the_budget_by_weight_and_each_op_has_its_own_defaults():
    problem, names = Problem.of("fp8", M=16, N=768, K=4096), ("a8w8-triton", "a8w8-blockscale-triton")
    entries = (*(Entry(op, (problem,), "", calls, 10.0) for op, calls in zip(names, (300, 100), strict=True)), LIGHT)
    heard = serve(commands.Tune(Workload(entries), Options(top=2, budget_s=400, split_k=True)))[1]
    first, second, listed = (each.settings for each in of_kind(heard, events.Started))
    assert 270 < first["budget_s"] <= 300 < second["budget_s"] < 400  # it takes what the first did not need
    assert [each["space"] for each in (first, second, listed)] == ["wide", "wide", "list"]
    assert (listed["budget_s"], listed["split_k"]) == (0, True)
