"""The a8w8 catalog's plans, the cache of its estimator, and what it learns from the user's sweeps."""

import dataclasses
import math
import multiprocessing
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from engine.core.model import Candidate, Instance, Problem, Result, Setup, Status
from engine.core.targets import find_target
from engine.estimator import weights_cache
from engine.estimator.history import recall, remember
from engine.ops.a8w8.instances import read_instances
from engine.ops.a8w8.spec import OP
from engine.ops.base import Catalog
from engine.ops.validation import is_valid

MI300X, MI355X = (find_target(name, None, None) for name in ("MI300X", "MI355X"))
GPU = Setup("a8w8", MI300X, "gpu", "", 0.05, {})
KERNELS = [Instance({"tile": [side, side]}, side, f"tile_{side}") for side in range(1, 9)]


def gemm(m, n=1280, k=8192, dtype="int8"):
    return Problem.of(dtype, M=m, N=n, K=k)


def measured(problem, instance, us):
    return Result(problem, Candidate(instance), Status.OK, "measured", us)


@pytest.fixture(scope="module")
def catalog(tree, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CK_WORKBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        catalog = OP.catalog(tree, MI355X)
        catalog.plans([gemm(1)], False)
    return catalog


@pytest.fixture(autouse=True)
def cache(tree, tmp_path, monkeypatch):
    """Asks for `tree` so that the kit is found before the cache moves."""
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_plan_has_each_distinct_instance_once_with_refusals_last(catalog):
    (plan,) = catalog.plans([gemm(64, 1284, 1024)], split_k=False)
    ids = [estimate.candidate.instance.kernel_id for estimate in plan.estimates]
    assert len(ids) == len(set(ids)) and set(ids) == {*range(86), None} - {82, 83, 84}
    order = [(bool(estimate.unsupported), estimate.us) for estimate in plan.estimates]
    assert order == sorted(order) and not order[0][0] and order[-1][0]


def test_split_k_adds_the_splits_that_aiter_tries(catalog):
    (plan,) = catalog.plans([gemm(1)], split_k=True)
    assert {estimate.candidate for estimate in plan.estimates} == {
        Candidate(instance, split_k)
        for instance in catalog.instances
        for split_k in range(OP.most_split_k(gemm(1), instance, MI355X) + 1)
    }
    assert any(estimate.candidate.split_k for estimate in plan.estimates)


def test_a_published_time_belongs_to_its_own_candidate_dtype_and_card(tree, catalog):
    _, problem, winner, us = next(
        row for row in OP.shipped(tree, OP.default_target).winners() if row[0].gfx == "gfx950"
    )
    own, other_dtype = catalog.plans([problem, dataclasses.replace(problem, dtype="fp8")], split_k=True)
    (other_card,) = OP.catalog(tree, MI300X).plans([problem], split_k=True)
    assert [(each.candidate, each.published_us) for each in own.estimates if each.published_us] == [(winner, us)]
    assert own.baseline == winner and not own.caveat
    assert not any(each.published_us for plan in (other_dtype, other_card) for each in plan.estimates)


@pytest.mark.parametrize(("split_k", "top"), [(False, 0), (False, 3), (True, 20)])
def test_the_fast_ranking_agrees_with_the_plans(catalog, split_k, top):
    problems = [gemm(1), gemm(300, 1284, 512), gemm(8, 64, 100), gemm(1), gemm(2**31, 2**31, 2**31)]
    ranking = list(catalog.ranking(problems, split_k, top))
    assert ranking == list(Catalog.ranking(catalog, problems, split_k, top))
    assert [bool(best) for _, best in ranking] == [True, True, False, True, False]
    assert list(catalog.ranking([], split_k, top)) == []


def test_a_fit_is_cached_and_a_damaged_one_is_made_again(tree, cache, monkeypatch):
    fits, fit = [], weights_cache.fit
    monkeypatch.setattr(weights_cache, "fit", lambda evidence: fits.append(1) or fit(evidence))
    first = OP.catalog(tree, MI300X).plans([gemm(40)], False)
    assert OP.catalog(tree, MI300X).plans([gemm(40)], False) == first and len(fits) == 1
    (file,) = (cache / "estimators").iterdir()
    file.write_bytes(file.read_bytes()[:1000])
    assert OP.catalog(tree, MI300X).plans([gemm(40)], False) == first and len(fits) == 2


def test_a_cache_that_cannot_be_written_is_done_without(tree, cache, catalog):
    cache.write_text("a file where the folder should be")
    remember(GPU, [measured(gemm(1), catalog.instances[0], 1.0)])
    assert OP.catalog(tree, MI355X).plans([gemm(40)], False) == catalog.plans([gemm(40)], False)


def test_a_sweep_teaches_the_estimator_about_nearby_shapes(tree):
    """A made-up MI300X is 30% slower than expected, and there the fourth-best kernel is the best."""
    *swept, before = OP.catalog(tree, MI300X).plans([gemm(m) for m in (16, 32, 64, 48)], False)
    surprise = before.estimates[3].candidate

    def truth(plan):
        times = {each.candidate: 1.3 * each.us for each in plan.estimates}
        return times | {surprise: 0.9 * min(times.values())}

    remember(GPU, [measured(plan.problem, each.instance, us) for plan in swept for each, us in truth(plan).items()])
    *again, after = OP.catalog(tree, MI300X).plans([plan.problem for plan in (*swept, before)], False)
    assert {plan.estimates[0].candidate for plan in again} == {surprise}
    assert surprise in {each.candidate for each in after.estimates[:2]}
    assert [each.us for each in after.estimates] == pytest.approx(
        [truth(before)[each.candidate] for each in after.estimates], rel=0.15
    )
    assert before.caveat and not after.caveat
    assert not any(each.published_us for each in after.estimates)


def test_only_measured_correct_results_are_remembered():
    good, overturned = measured(gemm(1), KERNELS[0], 5.0), measured(gemm(1), KERNELS[1], 4.0)
    vendor = Instance({"vendor": "torch._int_mm"}, None, "")
    remember(GPU, [dataclasses.replace(good, us=6.0)])
    remember(
        GPU,
        [
            good,
            overturned,
            dataclasses.replace(overturned, status=Status.WRONG),
            dataclasses.replace(measured(gemm(1), KERNELS[2], 3.0), source="estimated"),
            *(measured(gemm(m), KERNELS[3], us) for m, us in enumerate((None, 0.0, -1.0, math.nan, math.inf), 2)),
            measured(gemm(1), vendor, 2.0),
            dataclasses.replace(measured(gemm(1), KERNELS[6], 9.0), reason="timed while it rained"),
        ],
    )
    remember(dataclasses.replace(GPU, device="emulator"), [measured(gemm(1), KERNELS[4], 1.0)])
    remember(dataclasses.replace(GPU, versions={"timer": "events"}), [measured(gemm(1), KERNELS[0], 7.0)])
    remember(dataclasses.replace(GPU, op="a8w8-triton"), [measured(gemm(1), KERNELS[5], 1.0)])
    assert recall("a8w8", [*KERNELS, vendor], 100) == [(MI300X, gemm(1), Candidate(KERNELS[0]), 5.0)]


def test_history_follows_an_instance_and_not_its_id(tree):
    known, dropped = read_instances(tree)[:2]
    remember(GPU, [measured(gemm(1), known, 5.0), measured(gemm(1), dropped, 6.0)])
    ((_, _, candidate, _),) = recall("a8w8", [Instance(known.params, 500, "renamed")], 100)
    assert candidate.instance.kernel_id == 500


def test_the_latest_problems_are_recalled():
    for m in (1, 2, 3, 1):
        remember(GPU, [measured(gemm(m), KERNELS[0], 5.0)])
    assert {problem for _, problem, _, _ in recall("a8w8", KERNELS, 2)} == {gemm(3), gemm(1)}


def test_a_damaged_history_is_ignored_and_then_started_afresh(cache):
    remember(GPU, [measured(gemm(1), KERNELS[0], 5.0)])
    (file,) = cache.iterdir()
    file.write_text("not a database")
    assert recall("a8w8", KERNELS, 100) == []
    remember(GPU, [measured(gemm(2), KERNELS[0], 5.0)])
    assert recall("a8w8", KERNELS, 100, partial(is_valid, OP)) == [(MI300X, gemm(2), Candidate(KERNELS[0]), 5.0)]


@pytest.mark.parametrize(
    "damage",
    [
        *(f"problems SET sizes = '{text}' WHERE id" for text in ('{"M": 1', "[]", '{"M": 1}', '{"M":0,"N":1,"K":1}')),
        *(f"problems SET {change} WHERE id" for change in ("dtype = 'int9'", "cu_num = 0", "gfx = NULL", "sizes = 1")),
        *(f"times SET {change} WHERE problem" for change in ("us = 'x'", "us = -1", "us = NULL", "split_k = -1")),
    ],
)
def test_a_damaged_row_of_the_history_is_passed_over(cache, damage):
    remember(GPU, [measured(gemm(m), KERNELS[0], 5.0) for m in (1, 2)])
    with closing(sqlite3.connect(next(cache.iterdir()))) as db, db:
        db.execute(f"UPDATE {damage} = 1")
    assert recall("a8w8", KERNELS, 100, partial(is_valid, OP)) == [(MI300X, gemm(2), Candidate(KERNELS[0]), 5.0)]


def test_no_byte_of_the_history_can_stop_a_sweep(cache):
    results = [measured(gemm(m), KERNELS[0], 5.0) for m in (1, 2)]
    remember(GPU, results)
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    for at in [at for at, byte in enumerate(whole) if byte][::5]:
        file.write_bytes(whole[:at] + bytes([whole[at] ^ (0x80 if at % 2 else 1)]) + whole[at + 1 :])
        assert all(0 < us < math.inf for *_, us in recall("a8w8", KERNELS, 100))
        remember(GPU, results)


def remember_many(instance, start):
    start.wait()
    for m in range(1, 21):
        remember(GPU, [measured(gemm(m), instance, 5.0)])


def test_two_processes_lose_nothing():
    context = multiprocessing.get_context("spawn")
    start = context.Barrier(2, timeout=60)
    writers = [context.Process(target=remember_many, args=(instance, start)) for instance in KERNELS[:2]]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert len(recall("a8w8", KERNELS, 100)) == 40
