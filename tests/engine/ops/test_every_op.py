"""What must hold for each op on each of its archs, with no compiling."""

import random

import pytest

from engine.core.model import Candidate, Case, Problem
from engine.core.targets import amd_targets
from engine.core.tiling import Tile
from engine.ops import NAMES, load_op
from engine.ops.base import Environment
from engine.ops.ck.op import CkOp, padded_past_2_gib
from engine.shapes.read import read_shapes

CARDS = {target.gfx: target for target in reversed(amd_targets())}
PAIRS = [(op.name, gfx) for op in map(load_op, NAMES) if isinstance(op, CkOp) for gfx in op.archs]


@pytest.mark.parametrize(("name", "gfx"), PAIRS)
def test_every_dtype_is_planned_or_says_why_not(tree, name, gfx):
    op, target = load_op(name), CARDS[gfx]
    problems = [each for dtype in op.dtypes for each in read_shapes([op.example_shapes], op, dtype, target).problems]
    if size := op.dynamic_axis:
        problems += [each.resized(**{size: m}) for each in problems for m in (1, 100, 4096)]
    for plan in op.catalog(tree, target).plans(list(dict.fromkeys(problems)), op.has_split_k):
        why = op.dtype_error(plan.problem.dtype, target) or op.lacking_in(tree, plan.problem.dtype)
        assert bool(plan.estimates) != bool(why), plan.problem
        for candidate in filter(None, [plan.baseline, *(each.candidate for each in plan.estimates[:3])]):
            assert op.serves(plan.problem, candidate.instance) and op.summary(candidate.instance)
            assert op.call(Case(plan.problem), candidate, Environment(tree, target, "emulator")).sizes


@pytest.mark.parametrize(("name", "gfx"), PAIRS)
def test_a_small_problem_has_the_same_remainders_and_kernel_type_and_is_small(tree, name, gfx):
    op, target, chance = load_op(name), CARDS[gfx], random.Random(0)
    environment, shrunk = Environment(tree, target, "emulator"), 0
    problems = [each for dtype in op.dtypes for each in read_shapes([op.example_shapes], op, dtype, target).problems]
    if size := op.dynamic_axis:
        problems += [each.resized(**{size: m}) for each in problems for m in (1, 100, 4095)]
    if "N" in op.sizes:
        problems += [each.resized(N=dict(each.sizes)["N"] + 16, K=dict(each.sizes)["K"] + 32) for each in problems]
    instances = op.instances(tree, target)
    for large in dict.fromkeys(each for each in problems if not op.dtype_error(each.dtype, target)):
        serving = [each for each in instances if op.serves(large, each)]
        for instance in chance.sample(serving, min(len(serving), 4)):
            most = op.most_split_k(large, instance, target) if op.splits_k(tree, instance) else 0
            if op.unsupported_reason(large, candidate := Candidate(instance, chance.randint(0, most))):
                continue
            small = op.small_problem(large, candidate)
            pair = large, small
            assert op.small_problem(small, candidate) == small and not op.unsupported_reason(small, candidate), pair
            assert all(after <= before for before, after in zip(large.shape, small.shape, strict=True)), pair
            assert len({op.call(Case(each), candidate, environment).instance for each in pair}) == 1, pair
            assert len({remainders(op, each, op.tile(candidate.instance)) for each in pair}) == 1, pair
            assert op.work(small)[0] < 2**34, (pair, candidate)
            shrunk += small != large
    assert shrunk


def remainders(op, problem, tile):
    m, n, k, _, size = op.gemm_shape(problem)
    rows = dict(problem.sizes).get("token", m)
    return rows % tile.m, n % tile.n, k * (size if op.name == "deepgemm" else 1) % tile.k


@pytest.mark.parametrize(
    ("name", "shape", "vetoed"),
    [
        ("a8w8-blockscale", (30840, 34816, 512), True),
        ("a8w8-blockscale", (30720, 34816, 512), False),
        ("a8w8-blockscale", (30719, 34816, 512), False),
        ("a8w8-blockscale", (32768, 57344, 512), False),  # past 2 GiB, but with no padding
        ("a8w8-blockscale", (32767, 57344, 512), True),
        *((name, (30840, 34816, 1024), True) for name in ("a8w8", "a8w8-bpreshuffle", "gemm-f8-bf8")),
        *((name, (30840, 34816, 1024), True) for name in ("a8w8-blockscale-bpreshuffle", "a4w4-blockscale")),
        ("a8w8-batched", (2, 30840, 34816, 1024), True),
    ],
)
def test_an_output_that_is_padded_past_2_gib_is_vetoed(tree, name, shape, vetoed):
    op = load_op(name)
    problem = Problem(tuple(zip(op.sizes, shape, strict=True)), op.dtypes[0])
    instance = next(each for each in op.instances(tree, CARDS["gfx950"]) if op.tile(each)[:2] == (128, 128))
    assert ("padded to whole tiles" in op.we_reject(problem, Candidate(instance))) == vetoed


def test_ck_tile_is_vetoed_only_for_padded_columns():
    assert [bool(padded_past_2_gib(30840, n, Tile(16, 64, 256), "cktile")) for n in (34880, 34896)] == [False, True]
