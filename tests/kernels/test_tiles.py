"""Derived instances compile, and are right. benchmarks/tiles.py tries many more."""

import pytest

from engine.core.model import Candidate, Case, Problem
from engine.ops import load_op
from engine.ops.ck.tiles.request import requested_instances
from tests.support.kernels import MI300X, MI355X, verify


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "tile", "problem"),
    [
        ("a8w8", MI300X, "48x64x256,v3", Problem.of("int8", M=48, N=256, K=4096)),
        (
            "a8w8-bpreshuffle",
            MI355X,
            "48x64x128,v1",
            Problem.of("fp8", M=48, N=128, K=1152),
        ),  # X in loads of 8 is wrong
        ("a8w8-blockscale", MI355X, "16x32x512,1x1,v1", Problem.of("fp8", M=21, N=64, K=4608)),
    ],
)
def test_a_new_instance_is_right(tree, name, target, tile, problem):
    op = load_op(name)
    (instance,) = requested_instances(op.tile_rules, [tile], target, op.instances(tree, target))
    assert instance.is_new
    verify(tree, target, [(Case(problem), Candidate(instance))], name)
