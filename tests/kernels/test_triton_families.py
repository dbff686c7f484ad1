"""The block-scaled, batched and MXFP4 Triton kernels on the emulator, with edges, tails of K and split-K."""

import pytest

from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Instance, Problem, Status
from engine.core.targets import find_target
from engine.ops import load_op
from tests.support.kernels import MI300X, MI355X, builder, check, verify
from tests.support.subjects import triton_config

BLOCKSCALE, BATCHED, FP4 = "a8w8-blockscale-triton", "a8w8-batched-triton", "a4w4-triton"


def call(name, shape, **config):
    op = load_op(name)
    problem = Problem(tuple(zip(op.sizes, shape, strict=True)), op.dtypes[0])
    return Case(problem), Candidate(Instance(triton_config(**config), None, str(config)))


@pytest.mark.slow
@pytest.mark.parametrize("version", ["tree", "today"])
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_the_8_bit_kernels_are_right(request, version, target):
    tree = request.getfixturevalue(version)
    split = call(BLOCKSCALE, (19, 136, 1536), NUM_KSPLIT=3, cache_modifier=".cg")
    verify(tree, target, [split, call(BLOCKSCALE, (19, 136, 1000))], op=BLOCKSCALE)
    verify(tree, target, [call(BATCHED, (3, 19, 40, 1000))], op=BATCHED)


@pytest.mark.slow
def test_todays_kernels_split_a_k_that_has_a_tail(today):
    verify(today, MI300X, [call(BLOCKSCALE, (19, 136, 1000), NUM_KSPLIT=2)], op=BLOCKSCALE)
    calls = [call(FP4, (19, 40, 1376), k=256, NUM_KSPLIT=splits) for splits in (1, 2)]
    verify(today, MI355X, [*calls, call(FP4, (19, 40, 2048), k=256, NUM_KSPLIT=4)], op=FP4)


@pytest.mark.slow
def test_a_split_that_cuts_through_a_block_of_scales_is_caught(tree):
    """AITER 0.1.7 does not round a split to whole blocks."""
    case, candidate = call(BLOCKSCALE, (5, 24, 1000), NUM_KSPLIT=2)
    (built,) = builder(tree, MI300X, BLOCKSCALE).build([(case, candidate)])
    assert check(tree, MI300X, case, candidate, built.artefact, op=BLOCKSCALE).status is Status.WRONG


def test_fp4_needs_whole_groups_of_k(tree):
    (built,) = builder(tree, MI355X, FP4).build([call(FP4, (1, 16, 1000))])
    assert "not a multiple of 32" in built.unsupported


@pytest.mark.parametrize(("name", "gfx", "words"), [(FP4, "gfx942", "gfx950"), (BLOCKSCALE, "gfx1250", "Gluon")])
def test_a_gpu_that_lacks_the_kernel_is_refused(name, gfx, words):
    with pytest.raises(UserError, match=words):
        load_op(name).require_target(find_target(None, gfx, None))
