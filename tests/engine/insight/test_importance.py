import math
import random

import pytest

from engine.core.model import Candidate, Instance, Problem
from engine.core.paths import ROOT
from engine.insight.course import measured
from engine.insight.importance import LEAST_RESULTS, influences
from engine.session.store import read_board
from tests.support.made_up_search import timed
from tests.support.table_boards import gemm


def shares(latency, draw=None, count=150, seed=0, noise=0.01):
    """Of results whose parameters a, b, c and dummy are drawn from 0 to 3, except those that `draw` gives."""
    chance, results = random.Random(seed), []
    for number in range(count):
        params = {name: chance.randrange(4) for name in ("dummy", "a", "b", "c")}
        params |= draw(params, chance) if draw else {}
        us = 10 * math.exp(latency(**params) + chance.gauss(0, noise))
        results.append(timed(gemm(1), Candidate(Instance(params, number, "")), us))
    return {" ".join((each.name, *each.twins)): each.share for each in influences(results)}


@pytest.mark.parametrize("seed", range(3))
def test_planted_effects_are_recovered_in_proportion_and_a_dummy_gets_nothing(seed):
    found = shares(lambda a, b, **_: 0.1 * a + 0.05 * b, seed=seed)  # variances of 4 to 1
    assert list(found)[:2] == ["a", "b"]
    assert (found["a"], found["b"]) == pytest.approx((0.8, 0.2), abs=0.07)
    assert found["c"] + found["dummy"] < 0.01


def test_a_bystander_that_the_search_moved_along_with_the_cause_gets_nothing():
    found = shares(lambda a, **_: 0.1 * a, lambda p, chance: {"dummy": p["a"]} if chance.random() < 0.85 else {})
    assert found["a"] > 0.95 and found["dummy"] < 0.01


def test_parameters_that_matter_only_together_are_found():
    found = shares(lambda a, b, **_: 0.3 * ((a > 1) != (b > 1)))
    assert found["a"] + found["b"] > 0.9 and found["c"] + found["dummy"] < 0.02


def test_a_few_hopeless_configs_do_not_hide_what_separates_the_good():
    found = shares(lambda a, c, **_: 0.15 * a + 4 * c, lambda _, chance: {"c": int(chance.random() < 0.05)})
    assert found["a"] > 0.6  # of the plain variance it has 4%


def test_noise_is_not_explained_and_nor_are_equal_times():
    assert sum(shares(lambda **_: 0).values()) < 0.05
    assert set(shares(lambda **_: 0, noise=0).values()) == {0}


def test_parameters_in_step_are_one_and_a_constant_is_none():
    found = shares(lambda a, **_: 0.1 * a, lambda p, _: {"b": f"v{p['a']}", "c": 7})
    assert list(found) == ["a b", "dummy"]


def test_a_key_that_is_left_out_has_its_plain_value():
    results = [
        timed(gemm(1), Candidate(Instance({"n": n, **({"NUM_KSPLIT": 4} if split else {})}, 1, "")), 15 - 5 * split)
        for n in range(8)
        for split in (0, 1)
    ]
    first = influences(results)[0]
    assert (first.name, list(first.best_us.items())) == ("NUM_KSPLIT", [(4, 10), (1, 15)])
    assert not influences(results[: LEAST_RESULTS - 1])


def test_more_results_than_the_model_takes_are_thinned():
    assert shares(lambda b, **_: 0.1 * b, count=1000)["b"] > 0.95


def test_on_an_h100_the_tiles_height_matters_most_for_one_row():
    board = read_board(ROOT / "tests/data/format-1.ckw")
    found = influences(measured(board, Problem.of("fp8", M=1, N=8192, K=1024)))
    assert found[0].name == "BLOCK_SIZE_M" and 0.8 < sum(each.share for each in found) <= 1
