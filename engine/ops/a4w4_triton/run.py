"""The runner of a4w4-triton, which has a4w4-blockscale's values and reference."""

import torch

from engine.ops import mxfp4
from engine.ops.a4w4_blockscale.run import Mxfp4Inputs
from engine.ops.a8w8_blockscale.run import Scaled
from engine.ops.operands import on_device
from engine.ops.triton.run import TritonRunner


class _A4w4TritonRunner(TritonRunner, Mxfp4Inputs):
    def laid_out(self, x: Scaled, w: Scaled) -> tuple[torch.Tensor, ...]:
        return x.values, w.values, *(on_device(self.device, mxfp4.exponents(each.scales).T) for each in (x, w))


RUNNER = _A4w4TritonRunner
