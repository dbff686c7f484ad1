"""A kernel or two of every op, for the tests that hold all ops to one rule."""

from typing import NamedTuple

import pytest

from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.targets import find_target
from engine.ops import load_op
from engine.ops.conv_bwd_weight.geometry import Axis, Convolution
from engine.ops.moe_2stage.layer import TILE_DTYPE
from tests.support.kernels import MI300X, MI355X, builder
from tests.support.mismatches import BF8, BF16, F16, FP4, FP8, INT8

RDNA4, MOE = find_target(None, "gfx1201", None), "moe-2stage"
_DEEPER = 30720  # of K: whole turns of every pipeline here, so that few need another build


class Subject(NamedTuple):
    """A kernel that other tests build too. Inputs go by their index in the op's dataset."""

    op: str
    target: Target
    label: str
    dtype: str
    shape: tuple[int, ...]
    operands: dict  # the type of each; the first has K last
    scales: tuple[int, ...] = ()
    k: str = "K"
    config: dict | None = None  # of a Triton kernel, whose label then only names the test

    def call(self, tree, **sizes):
        op = load_op(self.op)
        if self.config:
            instance = Instance(self.config, None, self.label)
        else:
            instance = next(each for each in op.instances(tree, self.target) if each.label == self.label)
        problem = Problem(tuple(zip(op.sizes, self.shape, strict=True)), self.dtype)
        return Case(problem.resized(**sizes)), Candidate(instance)

    def built(self, tree, **sizes):
        return builder(tree, self.target, self.op).build([self.call(tree, **sizes)])[0].artefact

    def longer(self, **more):
        """With a long K, and with this much more of any of these sizes that the op has."""
        more = {**more, self.k: _DEEPER}
        sizes = zip(load_op(self.op).sizes, self.shape, strict=True)
        return self._replace(shape=tuple(size + more.get(name, 0) for name, size in sizes))

    def __str__(self):
        return f"{self.op}-{self.label}-{self.dtype}"


def triton_config(k=128, **more):
    tile = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": k, "GROUP_SIZE_M": 4}
    return {**tile, "num_warps": 1, "num_stages": 2, "waves_per_eu": 2, "matrix_instr_nonkdim": 16, **more}


FP8S, INT8S, FP4S = ({0: each, 1: each} for each in (FP8, INT8, FP4))
CONV = Convolution(1, 3, 8, 8, [Axis(1, 9), Axis(3, 7, pad=1, pad_end=1)]).problem("f16").shape
FIRST, SECOND = (3, 512, 256, 3, 2, 1), (3, 128, 256, 3, 2, 2)  # a narrow layer has tiny outputs
SILU = Subject(MOE, MI300X, "101", "fp8", FIRST, {1: FP8, 2: FP8}, (3, 4), "model_dim")
SWIGLU = Subject(MOE, MI355X, "t4100", TILE_DTYPE, FIRST, {1: BF16, 2: FP4}, (3, 4), "model_dim")
SUBJECTS = [
    Subject("a8w8", MI300X, "78", "int8", (1, 8, 1024), INT8S, (2,)),
    Subject("a8w8", MI300X, "73", "fp8", (3, 136, 1024), FP8S, (2, 3)),
    Subject("a8w8-batched", MI300X, "78", "int8", (3, 2, 8, 1008), INT8S, (2, 3)),
    Subject("bf16-batched", MI300X, "78", "bf16", (3, 2, 8, 1024), {0: BF16, 1: BF16}),
    Subject("a8w8-bpreshuffle", MI300X, "9", "fp8", (3, 32, 1024), FP8S, (2, 3)),
    Subject("a8w8-bpreshuffle", MI300X, "t5", "fp8", (3, 64, 1024), FP8S, (2, 3)),
    Subject("a8w8-blockscale", MI300X, "8", "fp8", (5, 8, 1296), FP8S, (2, 3)),
    Subject("a8w8-blockscale-bpreshuffle", MI300X, "7", "fp8", (5, 64, 1024), FP8S, (2, 3)),
    Subject("a4w4-blockscale", MI355X, "14", "fp4", (1, 128, 1024), FP4S, (2, 3)),
    Subject("deepgemm", MI300X, "3", "fp8", (2, 8, 4, 64, 512), FP8S, (3, 4)),
    Subject("deepgemm", MI300X, "3", "f16", (2, 8, 4, 64, 512), {0: F16, 1: F16}),
    Subject("gemm-f8-bf8", MI300X, "0", "fp8-bf8", (3, 4, 784), {0: FP8, 1: BF8}),
    Subject("wmma", RDNA4, "2", "fp8-bf8", (1, 3, 203), {0: FP8, 1: BF8}),
    Subject("wmma", RDNA4, "2", "bf16", (1, 3, 203), {0: BF16, 1: BF16}),
    Subject("conv-bwd-weight", MI300X, "14", "f16", CONV, {0: F16, 1: F16}, k="N"),
    SILU,
    Subject(MOE, MI300X, "207", "fp8", SECOND, {1: FP8, 2: FP8}, (0, 3, 4), "inter_dim"),
    Subject(MOE, MI300X, "2101", "fp8-block", FIRST, {1: FP8, 2: FP8}, (3, 4), "model_dim"),
    Subject(MOE, MI355X, "3100", "fp4", FIRST, {1: FP4, 2: FP4}, (3, 4), "model_dim"),
    SWIGLU,
]
PLAIN, SPLIT = triton_config(), triton_config(NUM_KSPLIT=2)
TRITON_SUBJECTS = [
    Subject("a8w8-triton", MI300X, "plain", "fp8", (3, 24, 1000), FP8S, (2, 3), config=PLAIN),
    Subject("a8w8-batched-triton", MI300X, "plain", "int8", (3, 2, 24, 1000), INT8S, (2, 3), config=PLAIN),
    Subject("a8w8-blockscale-triton", MI300X, "plain", "fp8", (5, 136, 1000), FP8S, (2, 3), config=PLAIN),
    Subject("a8w8-blockscale-triton", MI300X, "split", "fp8", (5, 24, 1024), FP8S, (2, 3), config=SPLIT),
    Subject("a4w4-triton", MI355X, "split", "fp4", (3, 24, 1024), FP4S, (2, 3), config=SPLIT),
    Subject("bf16", MI300X, "split", "bf16-bias", (3, 24, 1024), {0: BF16, 1: BF16, 2: BF16}, (2,), config=SPLIT),
]
# With a long K, the layers and the convolution take seconds each.
WHEN_LONGER = [pytest.param(each, marks=[pytest.mark.slow] * (each.k != "K" and each != SILU)) for each in SUBJECTS]
