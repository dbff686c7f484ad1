"""The estimates are physically sane, and they predict AMD's published winners."""

import numpy as np
import pytest

from engine.core.model import Problem, Target
from engine.core.targets import amd_targets, find_target, rating
from engine.core.tiling import GemmShape, Tile
from engine.estimator import fitting
from engine.estimator.analytic import tile_time_us
from engine.estimator.estimator import Estimator, Observation
from engine.estimator.lbfgs import minimise
from engine.ops.a8w8.instances import read_instances, tile
from engine.ops.a8w8.spec import OP
from engine.ops.ck.ranker import Ranker
from tests.support.cross_validation import Field, Score, cross_validate, folds, learned, popularity

MI300X, MI355X, H100 = (find_target(name, None, None) for name in ("MI300X", "MI355X", "H100"))


def gemm(m, n, k, dtype="int8"):
    return Problem.of(dtype, M=m, N=n, K=k)


def roofline_us(target, m, n, k):
    card = rating(target)
    return max(2 * m * n * k / card.peak_tops, (m * k + n * k + 2 * m * n) / card.memory_tb_s) / 1e6


def estimates(ranker, target, problem, split_k=False):
    return dict(next(ranker.ordered(target, [problem], split_k)))


def slowdown(times, tile_m, tile_n):
    """How far the best kernel with this tile is behind the best of all."""
    return min(us for each, us in times.items() if tile(each.instance)[:2] == (tile_m, tile_n)) / min(times.values())


@pytest.fixture(scope="module")
def instances(tree):
    return read_instances(tree)


@pytest.fixture(scope="module")
def rows(tree, instances):
    return OP.shipped(tree, OP.default_target).winners()


@pytest.fixture(scope="module")
def ranker(instances, rows):
    return Ranker(OP, instances, rows)


@pytest.mark.parametrize("target", [MI300X, H100, Target("sm_80", 108)], ids=str)
def test_the_analytic_model_suits_the_tile_to_the_shape(target):
    sides, m = np.array([16, 64, 256]), np.array([[1], [8192]])
    decode, prefill = tile_time_us(target, GemmShape(m, 8192, 8192), (sides, sides, 128))
    assert decode[2] > 2 * decode.min() and prefill[0] > 3 * prefill.min()
    assert decode.min() > roofline_us(target, 1, 8192, 8192) and prefill.min() > roofline_us(target, 8192, 8192, 8192)


def test_the_analytic_model_charges_a_whole_wave_for_one_more_tile():
    full, over = tile_time_us(MI300X, GemmShape(256, 256 * np.array([304, 305]), 8192), (256, 256, 128))
    assert over > 1.5 * full


def test_the_analytic_model_splits_k_only_where_cus_are_idle_and_not_without_end():
    whole, eighths, shreds = tile_time_us(MI300X, GemmShape(16, 64, 16384), (16, 64, 128), np.array([1, 8, 128]))
    assert eighths < whole / 2 and shreds > eighths
    whole, halves = tile_time_us(MI300X, GemmShape(8192, 8192, 1024), (128, 128, 128), np.array([1, 2]))
    assert halves > whole


@pytest.mark.parametrize("target", list(filter(OP.runs_on, amd_targets())), ids=str)
class TestSanity:
    """Most of these cards, MI300X among them, have no rows to learn from."""

    def test_nothing_beats_the_roofline(self, ranker, target):
        shapes = np.exp2(np.random.default_rng(0).uniform(0, 20, (100, 3))).astype(int).tolist()
        for shape, times in zip(shapes, ranker.ordered(target, [gemm(*s) for s in shapes], True), strict=True):
            assert all(max(1, roofline_us(target, *shape)) - 1e-4 <= us < np.inf for _, us in times)

    def test_a_poor_tile_looks_poor(self, ranker, target):
        assert slowdown(estimates(ranker, target, gemm(1, 8192, 8192)), 256, 256) > 3
        assert slowdown(estimates(ranker, target, gemm(8192, 8192, 8192)), 16, 16) > 2.5

    def test_a_large_product_runs_at_a_likely_share_of_peak(self, ranker, target):
        best = min(estimates(ranker, target, gemm(8192, 8192, 8192)).values())
        assert 0.3 < roofline_us(target, 8192, 8192, 8192) / best < 0.8

    @pytest.mark.parametrize("size", "MNK")
    def test_time_grows_with_each_size(self, ranker, target, size):
        problems = [gemm(4096, 4096, 4096).resized(**{size: 1024 * 4**step}) for step in range(5)]
        times = [estimates(ranker, target, problem) for problem in problems]
        assert (np.diff([[each[candidate] for each in times] for candidate in times[0]]) > 0).all()


def test_a_user_time_below_the_roofline_does_not_drag_estimates_under_it(instances):
    problem = gemm(8192, 8192, 8192)
    winner = next(iter(estimates(Ranker(OP, instances, []), MI300X, problem)))
    times = estimates(Ranker(OP, instances, [], [(MI300X, problem, winner, 1.0)]), MI300X, problem)
    assert min(times.values()) >= roofline_us(MI300X, 8192, 8192, 8192)


def test_held_out_winners_are_predicted(instances, rows):
    field = Field(OP, instances)
    score, baseline = (Score.of(cross_validate(method, field, rows, seed=0)) for method in (learned, popularity))
    assert score.rows == len(rows)
    assert score.first > 0.6 > 2 * baseline.first
    assert score.top_8 > 0.93 > baseline.top_8
    assert score.median_error < 0.075


def test_no_weight_matrix_is_on_both_sides_of_a_fold(instances, rows):
    for train, test in folds(Field(OP, instances), rows, seed=0):
        assert test and len(train) + len(test) == len(rows)
        assert not {row[1].shape[1:] for row in train} & {row[1].shape[1:] for row in test}


def test_estimates_depend_neither_on_the_run_nor_on_the_other_problems(instances, rows, ranker):
    problems = [gemm(m, 3072, 4096) for m in range(1, 300)]
    together = [list(each) for each in Ranker(OP, instances, rows).ordered(MI300X, problems, True)]
    for index in (0, 127, 128, 298):
        assert together[index] == list(estimates(ranker, MI300X, problems[index], True).items())


def test_the_caveat_names_what_is_far_from_the_data(instances, ranker):
    caveat = ranker.estimator.caveat
    assert caveat(MI355X, gemm(48, 7000, 8192)) == ""
    assert "gfx942 with 304 CUs" in caveat(MI300X, gemm(48, 7000, 8192))
    assert "no fp8 measurements" in caveat(MI355X, gemm(48, 7000, 8192, "fp8"))
    assert "shape is far" in caveat(MI355X, gemm(128, 128, 900_000))
    assert "shape is far" in caveat(find_target("MI308X", None, None), gemm(128, 57344, 8192))
    assert "rated figures" in Ranker(OP, instances, []).estimator.caveat(MI355X, gemm(48, 7000, 8192))


def test_the_fit_follows_true_gradients(monkeypatch):
    checked = []

    def check(objective, size, steps):
        point, direction = np.random.default_rng(size).normal(size=(2, size))
        ahead, behind = (objective(point + step * direction)[0] for step in (1e-6, -1e-6))
        assert (ahead - behind) / 2e-6 == pytest.approx(objective(point)[1] @ direction, rel=1e-4)
        checked.append(size)
        return point

    monkeypatch.setattr(fitting, "minimise", check)
    kernels = [Tile(side, side, 128, 256, 1, (side > 32,)) for side in (32, 64, 128)]
    table = Observation(MI355X, gemm(256, 1024, 4096), {(1, 0): 12.0}, lambda: {(0, 0): 1, (2, 0): 1, (2, 1): 3})
    sweep = Observation(MI300X, gemm(64, 2048, 2048), {(0, 0): 9.0, (1, 0): 8.0, (1, 2): 11.0})
    Estimator(kernels, [{"stages": 1}, {"stages": 2}, {"libtype": "flydsl"}], OP.gemm_shape, [table, sweep])
    assert len(checked) == 2


def test_the_minimiser_follows_a_curved_valley():
    def rosenbrock(point):
        x, y = point
        gradient = np.array([2 * (x - 1) - 400 * x * (y - x * x), 200 * (y - x * x)])
        return (1 - x) ** 2 + 100 * (y - x * x) ** 2, gradient

    assert minimise(rosenbrock, 2, steps=60) == pytest.approx([1, 1], abs=1e-5)
