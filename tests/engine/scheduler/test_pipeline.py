"""The engine's coordination under many orders of events."""

import pytest

from engine.core import commands, events
from engine.core.model import Candidate, Problem, Status
from engine.tables.tuned_csv import HEADER
from tests.support.scripted import INSTANCES, PROBLEMS, TARGETS, Machine, edit, no_waiting_and_no_history, sweep  # noqa: F401


@pytest.mark.parametrize("seed", range(12))
def test_when_split_k_leaders_fail_their_checks_every_row_ends_unsplit_and_well_timed(seed):
    machine = Machine(seed)
    machine.do(sweep(split_k=True))
    rows = [machine.engine.board.row(problem) for problem in PROBLEMS]
    assert {(row.blocker, row.candidate.split_k, len(row.result.samples) >= 12) for row in rows} == {("", 0, True)}
    assert rows[0].candidate == rows[1].candidate


@pytest.mark.parametrize("m", [16, 15])
def test_a_time_out_in_a_result_or_a_check_is_tried_again_by_the_next_sweep(m):
    machine = Machine(0)
    machine.hangs = lambda case, _: case.problem.shape[0] == m
    machine.do(sweep())
    results = machine.engine.board.results(PROBLEMS[0]).values()
    assert Status.TIMEOUT in {each.status for result in results for each in (result, *result.checks)}
    assert machine.blockers() != {""}
    machine.hangs = lambda *_: False
    machine.do(sweep())
    assert machine.blockers() == {""}


@pytest.mark.parametrize("seed", [*range(30), *(pytest.param(n, marks=pytest.mark.slow) for n in range(30, 200))])
def test_any_commands_at_any_moment_leave_an_engine_that_finishes_a_sweep(seed):
    machine = Machine(seed, gpus=1 + seed % 3)
    chance, machine.drops = machine.chance, 0.01 * (seed % 2)
    machine.hangs = lambda _, candidate: seed % 5 == 0 and candidate.instance.kernel_id == 2
    machine.breaks_inputs = lambda _: seed % 7 == 0 and chance.random() < 0.2
    device = chance.choice(["gpu", "emulator"])
    for _ in range(12):
        problem, candidate = chance.choice(PROBLEMS), Candidate(chance.choice(INSTANCES), chance.randrange(2))
        anew = sweep(
            device=device, target=chance.choice(TARGETS), split_k=chance.random() < 0.5, bias=chance.random() < 0.5
        )
        edits = [
            edit(problem, candidate),
            edit(problem),
            edit(problem, chance.choice([None, candidate]), left_out=True),
            commands.Remeasure((problem,)),
        ]
        if chance.random() < 0.3:
            machine.do(commands.Pause(), chance.choice([0, 10]))
            machine.do(chance.choice(edits), 5)
            machine.do(commands.Resume(), 0)
        machine.do(chance.choice([anew, anew, commands.Stop(), *edits]), chance.choice([0, 1, 3, 20, None]))
    machine.do(commands.Stop())
    machine.breaks_inputs = lambda _: False
    machine.do(sweep(device=device))
    for problem in PROBLEMS:
        machine.do(edit(problem))
    assert machine.blockers() == {""}
    for problem in PROBLEMS:
        assert len({result.gpu for result in machine.engine.board.results(problem).values() if result.samples}) <= 1


def test_remeasuring_times_the_rows_candidate_again_and_leaves_other_problems():
    machine = Machine(0)
    machine.do(sweep())
    chosen = machine.engine.board.row(PROBLEMS[0]).candidate
    machine.heard.clear()
    machine.do(commands.Remeasure(PROBLEMS[:1]))
    results = [result for event in machine.heard if isinstance(event, events.Recorded) for result in event.results]
    assert (PROBLEMS[0], chosen) in {(result.problem, result.candidate) for result in results}
    assert {result.problem for result in results} <= set(PROBLEMS[:2])
    assert machine.heard[-1] == events.Finished(stopped=False)


def test_remeasuring_in_an_opened_session_times_as_its_sweep_did(tmp_path):
    first, second, asked = Machine(0), Machine(0), []
    first.do(commands.UseSession(tmp_path / "kept.ckw"))
    first.do(sweep(warmup=2, iters=7))
    first.do(commands.UseSession(tmp_path / "other.ckw"))
    second.do(commands.UseSession(tmp_path / "kept.ckw"))
    measure = second.measure
    second.measure = lambda job, gpu: asked.append(job.options) or measure(job, gpu)
    second.do(commands.Remeasure(PROBLEMS[:1]))
    assert {(options.warmup, options.iters) for options in asked} == {(2, 7)}


def test_a_paused_sweep_lets_its_workers_fall_idle_and_then_goes_on():
    machine = Machine(0)
    machine.do(sweep(), 20)
    machine.do(commands.Pause(), 500)
    assert events.Paused(True) in machine.heard
    assert all(worker.idle for worker in machine.all)
    assert machine.blockers() != {""}
    machine.do(commands.Resume())
    assert machine.blockers() == {""}


def test_many_edits_are_completed_in_one_run():
    machine = Machine(0)
    machine.do(sweep(top=1))
    machine.heard.clear()
    machine.do(commands.Edit(tuple(events.Edited(problem, Candidate(INSTANCES[5]), False) for problem in PROBLEMS)))
    assert {machine.engine.board.row(problem).result.candidate for problem in PROBLEMS} == {Candidate(INSTANCES[5])}
    assert machine.heard.count(events.Finished(stopped=False)) == 1


def test_work_that_an_edit_sets_going_is_told_of_at_once():
    machine = Machine(0)
    machine.do(sweep(top=1))
    machine.do(edit(PROBLEMS[0], Candidate(INSTANCES[5])), 0)
    machine.do(commands.Stop())
    machine.do(edit(PROBLEMS[1], Candidate(INSTANCES[5]), left_out=True), 0)
    assert isinstance(machine.heard[-1], events.Preparing)


def test_no_kernel_of_ours_is_the_baseline_where_the_users_table_has_another_back_ends_row(tmp_path):
    (tmp_path / "t.csv").write_text(f"{HEADER}\ngfx942,304,16,128,512,torch.int8,7,0,5.0,_ZN,1,1,0\n")
    machine = Machine(0)
    machine.baseline = Candidate(INSTANCES[3])
    machine.do(sweep(table=tmp_path / "t.csv"))
    assert [machine.engine.board.plans[each].baseline for each in PROBLEMS[:2]] == [None, machine.baseline]


def test_disturbed_times_are_told_of_once_and_taken_again_by_the_next_sweep():
    def doubts():
        return {result.reason for problem in PROBLEMS for result in machine.engine.board.results(problem).values()}

    machine = Machine(0)
    machine.doubt = "timed while it rained"
    machine.do(sweep())
    assert doubts() == {machine.doubt}
    machine.doubt = ""
    machine.do(sweep(iters=20))
    assert doubts() == {""}
    first, second = (event.message for event in machine.heard if isinstance(event, events.Notice))
    assert "it rained" in first
    assert "iters 101" in second


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("device", "top", "rows"), [("gpu", 1, 17), ("gpu", 0, 15), ("emulator", 1, 17)])
def test_a_sweep_that_is_stopped_has_finished_nearly_all_the_problems_that_it_reached(seed, device, top, rows):
    """The checks of a winner that was not the favourite must first be built, and a GPU does not wait for that."""
    machine = Machine(seed)
    problems = tuple(Problem.of("int8", M=16, N=128 * n, K=512) for n in range(1, 31))
    machine.do(sweep(problems, device=device, top=top), 0)
    while len({event.results[0].problem for event in machine.heard if isinstance(event, events.Recorded)}) < 20:
        machine.do(None, 1)
    machine.do(commands.Stop())
    assert sum(not machine.engine.board.row(problem).blocker for problem in problems) >= rows
