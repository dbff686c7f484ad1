"""When each candidate was found, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from engine.core import commands
from tests.support.scripted import PROBLEMS, Machine, no_waiting_and_no_history, sweep  # noqa: F401

ONE = PROBLEMS[:1]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=500.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("engine.scheduler.stopwatch.time", clock)
    return clock


def found(machine):
    results = machine.engine.board.results(ONE[0])
    return {str(each): result.found_s for each, result in results.items() if not each.instance.vendor}


def test_the_clock_starts_with_the_command_and_stops_in_a_pause(clock):
    machine = Machine(0)
    for command, seconds in [(sweep(ONE, top=2), 3), (commands.Pause(), 60), (commands.Resume(), 4)]:
        machine.do(command, 0)
        clock.now += seconds
    machine.do(None)
    assert found(machine) == {"0": 7, "1": 7}


def test_a_reopened_session_goes_on_from_its_last_time_and_a_new_timing_keeps_the_old(clock, tmp_path):
    for top, seconds in [(1, 5), (2, 2)]:
        machine = Machine(0)
        machine.do(commands.UseSession(tmp_path / "s.ckw"))
        machine.do(sweep(ONE, top=top), 0)
        clock.now += seconds
        machine.do(None)
        clock.now += 1000
        machine.do(commands.Remeasure(ONE))
        machine.engine.close()
    assert found(machine) == {"0": 5, "1": 7}
