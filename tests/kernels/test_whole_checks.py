"""A sample on the emulator: how it is drawn, the whole check at a small problem that follows it, and what is said."""

import random
from dataclasses import replace

import pytest

from engine.compiler.library import EmulatedLibrary
from engine.core.commands import Options
from engine.core.events import Planned, Recorded, Started
from engine.core.model import Case, Check, Estimate, Plan, Result, Setup, Status
from engine.core.trust import WHOLE
from engine.devices.emulator import EmulatorBench
from engine.insight.explain import verification_summary
from engine.ops import load_op
from engine.ops.base import Environment
from engine.session.leaderboard import Leaderboard
from tests.support.kernels import MI300X, builder, call, call_of, check
from tests.support.subjects import SUBJECTS, WHEN_LONGER

A8W8 = load_op("a8w8")


def large(subject):
    if subject.op == "conv-bwd-weight":
        return subject.longer(K=256, C=64, G=1)
    if subject.op == "moe-2stage":
        return subject.longer(token=256, expert=13, topk=6, model_dim=1024, inter_dim=1024)
    return subject.longer(M=1024, maxM=2048, N=4096, B=4, G=4)


@pytest.mark.parametrize("subject", WHEN_LONGER, ids=str)
def test_the_small_problem_runs_the_very_same_kernel_and_is_verified_whole(tree, monkeypatch, subject):
    monkeypatch.setattr("engine.devices.emulator.OPERATIONS", 1)  # so any other problem would be sampled
    monkeypatch.setattr("engine.ops.shrinking._OPERATIONS", 2**24)
    case, candidate = large(subject).call(tree)
    small = Case(load_op(subject.op).small_problem(case.problem, candidate))
    first, second = builder(tree, subject.target, subject.op).build([(case, candidate), (small, candidate)])
    assert first.artefact and second == first
    options = {"op": subject.op, "err_ratio": load_op(subject.op).err_ratio}
    result = check(tree, subject.target, small, candidate, first.artefact, **options)
    assert (result.status, result.verified) == (Status.OK, WHOLE), result.reason


@pytest.mark.parametrize("kernel_id", [34, 41, 43, 77, None])
def test_ck_picks_the_same_tail_of_each_pipeline_for_the_small_problem(tree, kernel_id):
    chance, compiler, variants = random.Random(kernel_id or 0), builder(tree).compiler("a8w8"), set()
    for _ in range(100):
        case, candidate = call(tree, kernel_id, "int8", 7, 8192, 16 * chance.randint(600, 2000), chance.randint(0, 1))
        launched = set()
        for problem in (case.problem, A8W8.small_problem(case.problem, candidate)):
            made = call_of(tree, MI300X, Case(problem), candidate)
            recorder = EmulatedLibrary(compiler._recorder(compiler._host(made.instance)), MI300X)
            launched.add(recorder.kernels_for(made.sizes))
        assert len(launched) == 1, case
        variants |= launched
    assert len(variants) > 1


@pytest.mark.parametrize("subject", {each.op: each for each in reversed(SUBJECTS)}.values(), ids=str)
def test_a_sample_is_the_same_each_time_and_varies_with_the_problem_and_the_candidate(tree, subject):
    runner = EmulatorBench(Environment(tree, subject.target, "emulator"), Options(op=subject.op)).runner
    case, candidate = large(subject).call(tree, **{subject.k: 16 if subject.op == "conv-bwd-weight" else 1024})
    twin = replace(candidate, instance=replace(candidate.instance, params={**candidate.instance.params, "twin": 1}))
    calls = [(case, candidate), (case, candidate), (replace(case, bias=True), candidate), (case, twin)]
    samples = [runner.sample(*each, "", 2**28) for each in calls]
    drawn = [(each.workgroups, getattr(each, "blocks", ())) for each in samples]
    assert drawn[0] == drawn[1] and len(set(drawn)) == 3


def sampled(tree, *shape):
    """A board with one result, which is a sample and has no checks, and that result."""
    case, candidate = call(tree, 78, "int8", *shape)
    board = Leaderboard(Started(Setup("a8w8", MI300X, "emulator", "", 0.05, {}), bias=False))
    result = Result(case.problem, candidate, Status.OK, "estimated", 10.0, verified="64 of 5120 tiles, edges included")
    board.apply(Planned((Plan(case.problem, (Estimate(candidate, 10.0),)),)))
    board.apply(Recorded((result,)))
    return board, result


def test_a_sampled_row_waits_for_a_whole_check_of_both_its_plain_and_its_padded_kernel(tree):
    board, result = sampled(tree, 1024, 1280, 8192)
    served, plain, padded = cases = board.unchecked(result)
    assert [each.problem.shape for each in cases] == [(1023, 1280, 8192), (288, 384, 768), (303, 384, 768)]
    part = replace(result, checks=(Check(served, Status.OK), Check(plain, Status.OK)))
    assert board.blocker(part) == f"not verified yet at {padded}"
    done = replace(part, checks=(*part.checks, Check(padded, Status.OK)))
    assert (board.blocker(done), board.extent(done)) == ("", f"{result.verified}; every output at {plain} and {padded}")
    assert board.unchecked(replace(result, verified=WHOLE)) == [served]


def test_a_sample_that_an_older_version_passed_is_still_subject_to_the_veto(tree):
    board, result = sampled(tree, 30833, 34824, 1024)
    assert "2 GiB once it is padded" in board.row(result.problem).blocker


def test_the_summary_gives_the_extent(tree):
    _, result = sampled(tree, 1024, 1280, 8192)
    whole, most = (replace(result, verified=each) for each in (WHOLE, "16 of 20 tiles"))
    assert verification_summary([whole, most, result]) == (
        "Verified on the emulator: 1 winner on every output; "
        "2 winners on a sample (1.2% to 80% of the tiles) and on all of a smaller problem."
    )
    assert (
        verification_summary([replace(whole, source="measured")] * 2)
        == "Verified on the GPU: 2 winners on every output."
    )
    assert verification_summary([]) == ""
