"""Whose fault a failure is, and when a sweep has nothing but failures left."""

import pytest

from engine.core import events
from engine.core.model import Instance
from engine.workers.jobs import Disconnected
from tests.support.scripted import PROBLEMS, Machine, no_waiting_and_no_history, sweep  # noqa: F401
from tests.support.sweeps import said, shapes, statuses_of

MANY = shapes(60)
EIGHTY = tuple(Instance({"id": number}, number, f"k{number}") for number in range(80))
DEVICES = pytest.mark.parametrize(("device", "gpus"), [("gpu", 1), ("gpu", 3), ("emulator", 3)])


@DEVICES
def test_a_sweep_whose_inputs_cannot_be_made_ends_soon_and_says_why(device, gpus):
    machine = Machine(0, gpus, EIGHTY)
    machine.breaks_inputs = lambda _: True
    machine.do(sweep(MANY, device=device))
    assert "gave up" in said(machine.heard, events.Failed)
    assert "KeyError: 'scales'" in said(machine.heard, events.Failed)
    assert machine.heard[-1] == events.Finished(stopped=True)
    assert machine.deaths < 40 * gpus


@DEVICES
def test_a_sweep_in_which_every_kernel_dies_ends_soon(device, gpus):
    machine = Machine(0, gpus, EIGHTY)
    machine.hangs = lambda _, candidate: not candidate.instance.vendor
    machine.do(sweep(MANY, device=device))
    assert "gave up" in said(machine.heard, events.Failed)
    assert machine.deaths < 70 * gpus


@DEVICES
def test_a_sweep_goes_on_though_its_best_kernels_die_on_every_problem(device, gpus):
    machine = Machine(0, gpus)
    machine.hangs = lambda _, candidate: candidate.instance.kernel_id in range(5)
    machine.do(sweep(MANY[:20], device=device, top=0))
    ours = {each for each in statuses_of(machine.engine.board) if each[0] is not None}
    assert ours == {*((number, "timeout") for number in range(5)), (5, "ok")}
    assert machine.blockers(MANY[:20]) == {""}
    assert not said(machine.heard)  # and no device is set aside


@DEVICES
def test_a_few_problems_whose_inputs_cannot_be_made_cost_few_restarts_and_no_other_problem(device, gpus):
    machine = Machine(0, gpus)
    machine.breaks_inputs = lambda case: case.problem in MANY[:10]
    machine.do(sweep(MANY[:20], device=device, top=0))
    assert machine.blockers(MANY[10:20]) == {""}
    assert all("its inputs could not be made: KeyError" in each for each in machine.blockers(MANY[:10]))
    assert machine.deaths < 10 * 6


@DEVICES
def test_inputs_that_cannot_be_made_for_a_check_are_not_tried_for_every_candidate(device, gpus):
    machine = Machine(0, gpus, EIGHTY)
    machine.breaks_inputs = lambda case: case.problem != MANY[0]
    machine.do(sweep(MANY[:1], device=device, top=0))
    assert "its inputs could not be made" in machine.blockers(MANY[:1]).pop()
    assert machine.deaths <= 4


def test_a_sweep_that_gave_up_gets_further_when_it_is_resumed():
    machine = Machine(0)
    machine.breaks_inputs = lambda case: case.problem in MANY[:24]
    machine.do(sweep(MANY[:25], top=1))
    assert machine.blockers([MANY[24]]) != {""}
    machine.do(sweep(MANY[:25], top=1))
    assert machine.blockers([MANY[24]]) == {""}


def test_a_kernel_that_takes_its_machine_down_is_blamed_in_the_end():
    machine = Machine(0)
    machine.hangs, machine.death = lambda _, candidate: candidate.instance.kernel_id == 2, Disconnected("cut")
    machine.do(sweep(MANY[:1]))
    assert {each for each in statuses_of(machine.engine.board) if each[1] != "ok"} == {(2, "crashed")}


@pytest.mark.parametrize("seed", range(10))
def test_a_gpu_that_is_broken_from_the_start_gets_no_candidate_blamed(seed):
    machine = Machine(seed, gpus=2)
    machine.broken_gpu = "0"
    machine.do(sweep())
    assert "GPU 0 keeps failing" in said(machine.heard)
    assert {status for _, status in statuses_of(machine.engine.board)} == {"ok"}


def test_a_gpu_that_broke_between_two_runs_of_a_session_gets_no_candidate_blamed():
    machine = Machine(0)
    machine.do(sweep(PROBLEMS[:2]))
    machine.broken_gpu = "0"
    machine.do(sweep())
    assert "GPU 0 keeps failing" in said(machine.heard, events.Failed)
    assert {status for _, status in statuses_of(machine.engine.board)} == {"ok"}
