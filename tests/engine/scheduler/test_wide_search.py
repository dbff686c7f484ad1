"""A wide search through the engine and real workers, on a simulated GPU whose best config is planted."""

import json
from dataclasses import replace

import pytest

from engine.core import commands, events
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.model import Case, Check, Problem, Status
from engine.search.planner import Planner
from engine.session.store import read_board
from engine.tables.triton_dialect import dialect_of
from engine.workflows.sweep_request import sweep_request
from tests.support import simulated
from tests.support.sweeps import said, serve, sweep_until
from workbench.cli.main import main

# AITER 0.1.7's block-scaled kernel splits K, and reads a file for each N and K.
OPTIONS = Options(op="a8w8-blockscale-triton")
OPTIMUM = {"BLOCK_SIZE_M": 32, "BLOCK_SIZE_N": 64, "NUM_KSPLIT": 4, "num_warps": 2, "num_stages": 3, "waves_per_eu": 4}


def gemm(m, n=1280):
    return Problem.of("fp8", M=m, N=n, K=8192)


def has_optimum(candidate, optimum=OPTIMUM):
    return optimum.items() <= candidate.instance.params.items()


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    def set_up(gpu="MI300X", optimum=OPTIMUM, **more):
        for name, value in simulated.environment(tmp_path, [gpu], optimum=optimum, **more).items():
            monkeypatch.setenv(name, value)

    return set_up


def test_the_default_search_finds_a_config_outside_the_list_and_exports_it(simulate, tmp_path, capsys):
    simulate(refused={"BLOCK_SIZE_N": 16})
    (tmp_path / "shapes.txt").write_text("40 1280 8192\n")  # not the largest M of its bucket
    session, configs = tmp_path / "wide.ckw", tmp_path / "configs"
    files = ["-i", str(tmp_path / "shapes.txt"), "-o", str(configs), "--session", str(session)]
    assert main(["sweep", "--op", OPTIONS.op, *files]) == 0
    (written,) = configs.iterdir()
    board = read_board(session)
    assert OPTIMUM.items() <= dialect_of(board.setup).config(json.loads(written.read_text()), 40).items()

    row, results = board.row(gemm(40)), board.results(gemm(40))
    assert board.started.settings["space"] == "wide" and board.plans[gemm(40)].search == "ended"
    assert row.candidate.instance.kernel_id >= 1000 and len(results) < 250
    assert all(each.us_at(gemm(m)) for each in (row.result, board.baseline(gemm(40))) for m in (33, 64))
    refused = [each for each in results.values() if each.candidate.instance.params["BLOCK_SIZE_N"] == 16]
    assert {each.status for each in refused} == {Status.UNSUPPORTED} and len(refused) < len(results) / 5

    capsys.readouterr()
    assert main(["sweep", "--session", str(session)]) == 0
    assert "verified 0/0" in capsys.readouterr().err


def test_the_winner_and_the_baseline_are_last_timed_in_one_race(simulate):
    simulate()
    engine, heard = sweep_until((gemm(1),), replace(OPTIONS, space="wide", top=36, force=True))  # no checks
    results = [each for event in heard if isinstance(event, events.Recorded) for each in event.results]
    last_new = max(at for at, each in enumerate(results) if each.candidate not in {e.candidate for e in results[:at]})
    since = {each.candidate for each in results[last_new + 1 :] if not each.checks}
    assert engine.board.plans[gemm(1)].baseline in since and len(since) > 1


def test_a_tie_at_the_swept_size_is_decided_at_the_ends_of_the_bucket(simulate):
    at_own = {key: value for key, value in OPTIMUM.items() if key != "num_stages"} | {"matrix_instr_nonkdim": 16}
    at_own |= {"GROUP_SIZE_M": 4}
    simulate(optimum=at_own, at_m={"33": at_own | {"num_stages": 3}})
    board = sweep_until((gemm(64),), OPTIONS)[0].board
    at_the_end = {each.candidate: us for each in board.contenders(gemm(64)) if (us := each.us_at(gemm(33)))}
    tied = [each for each in at_the_end if has_optimum(each, at_own)]
    assert len({at_the_end[each] for each in tied}) > 1
    assert at_the_end[board.row(gemm(64)).candidate] == min(at_the_end.values())


def test_configs_that_lose_to_aiters_kernel_are_not_all_timed_at_the_ends(simulate):
    simulate("H100", optimum={"num_stages": 1, "BLOCK_SIZE_M": 1})  # which only torch has
    problem = Problem.of("bf16", M=64, N=4096, K=4096)
    board = sweep_until((problem,), Options(op="bf16", space="wide", top=36))[0].board
    at_the_end = Check(Case(problem.resized(M=33)), Status.OK, us=10.0)
    board.apply(events.Recorded((replace(board.baseline(problem), checks=(at_the_end,)),)))
    planner = Planner(board, Options(op="bf16"), (), search=True)
    assert board.drawback(board.contenders(problem)[0])
    assert not board.row(problem).result.us_at(at_the_end.case.problem) and not planner.finals(problem)


def test_the_sizes_of_one_bucket_get_one_config(simulate, tmp_path):
    simulate(at_m={"40": OPTIMUM | {"num_stages": 2}})
    problems = (gemm(40), gemm(64))
    _, heard = serve(commands.Sweep(problems, OPTIONS), commands.Export(tmp_path / "configs"))
    assert heard[-1].written == problems


def test_a_stopped_search_has_an_answer_and_goes_on_from_its_session(simulate, tmp_path):
    simulate()
    session, sweep = (
        commands.UseSession(tmp_path / "wide.ckw"),
        commands.Sweep((gemm(64),), replace(OPTIONS, space="wide", top=12)),
    )
    first = serve(session, sweep)[0].board
    assert len(first.plans[gemm(64)].estimates) == 12 and not first.row(gemm(64)).blocker
    board = serve(session, replace(sweep, options=OPTIONS))[0].board
    assert has_optimum(board.row(gemm(64)).candidate)
    assert all(board.results(gemm(64))[each].found_s == was.found_s for each, was in first.results(gemm(64)).items())


def test_an_earlier_sweep_leads_the_first_round_to_its_winner(simulate):
    simulate()
    sweep_until((gemm(64),), OPTIONS)
    board = sweep_until((gemm(64, n=1536),), replace(OPTIONS, space="wide", top=4))[0].board
    assert has_optimum(board.row(gemm(64, n=1536)).candidate)


def test_a_budget_ends_the_search_and_names_what_it_did_not_reach(simulate):
    simulate(build_s=0.2)
    problems = tuple(gemm(64, n=128 * (1 + at)) for at in range(300))
    engine, heard = sweep_until(problems, replace(OPTIONS, budget_s=2.0, force=True, bias=False))
    assert "The budget ran out before" in said(heard) and not said(heard, events.Failed)
    assert sum(len(engine.board.results(each)) for each in problems) < 100
    assert "not verified yet" in {engine.board.row(each).blocker for each in engine.board.plans}


def test_a_check_that_fails_at_an_end_disqualifies(simulate):
    simulate()
    board = sweep_until((gemm(64),), replace(OPTIONS, space="wide", top=12))[0].board
    won = board.row(gemm(64)).result
    checks = [replace(each, status=Status.WRONG) if each.case == Case(gemm(33)) else each for each in won.checks]
    board.apply(events.Recorded((replace(won, checks=tuple(checks)),)))
    assert board.row(gemm(64)).candidate != won.candidate


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (Options("a8w8-batched", space="wide"), "a8w8-batched has only a fixed list"),
        (Options("a8w8-batched", budget_s=5), "a8w8-batched has only a fixed list"),
        (Options(budget_s=5), "only with --space wide"),
        (Options(space="wide", tiles=("48x64x256",)), "leave out one of them"),
        (replace(OPTIONS, space="list", budget_s=5), "leave out one of them"),
        (replace(OPTIONS, space="wide", instances=(3,)), "choose from the fixed list"),
    ],
)
def test_options_that_cannot_go_with_a_search_are_refused(options, words):
    with pytest.raises(UserError, match=words):
        sweep_request([gemm(1)], options)


def test_the_emulator_cannot_steer_a_search():
    _, heard = sweep_until((gemm(1),), replace(OPTIONS, space="wide", device="emulator"))
    assert "needs a GPU" in said(heard, events.Failed)
