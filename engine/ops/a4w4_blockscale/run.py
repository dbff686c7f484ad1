"""Inputs and reference of the MXFP4 GEMM."""

from abc import abstractmethod

import torch

from engine.core.model import Case
from engine.ops import mxfp4
from engine.ops.a8w8_blockscale.run import Scaled, exact_density, exact_scales, scaled_dataset
from engine.ops.ck.run import CkRunner
from engine.ops.mxfp4 import GROUP
from engine.ops.operands import Random, matrix, on_device, shuffled
from engine.ops.runner import Dataset, Runner


class _Packed(Scaled):
    def decoded(self, values: torch.Tensor) -> torch.Tensor:
        return mxfp4.decoded(values)


class Mxfp4Inputs(Runner):
    """Makes the inputs X, W, X's scales and W's scales."""

    @abstractmethod
    def laid_out(self, x: Scaled, w: Scaled) -> tuple[torch.Tensor, ...]:
        """The four on the device, as the op's kernels read them."""

    def dataset(self, case: Case, exact: bool) -> Dataset:
        (m, n, k), device = case.problem.shape, self.device
        random = Random(device, k, torch.float32)

        def operand(count: int, density: float) -> Scaled:
            scales = []

            def draw(rows: int) -> tuple[torch.Tensor, torch.Tensor]:
                if exact:
                    data, own = mxfp4.encoded(random.signs(rows, density)[0]), exact_scales(random, rows, k // GROUP)
                else:
                    data, own = mxfp4.quantised(torch.randn(rows, k, **random.source))
                scales.append(own)
                return data, torch.arange(rows, device=data.device)

            data, drawn_as = matrix(device, count, k // 2, draw)
            return _Packed(data, scales[0][drawn_as], GROUP)

        x, w = operand(m, 1.0), operand(n, exact_density(k))
        return scaled_dataset(self.laid_out(x, w), x, w, exact)


class _A4w4Runner(CkRunner, Mxfp4Inputs):
    def laid_out(self, x: Scaled, w: Scaled) -> tuple[torch.Tensor, ...]:
        scales = (on_device(self.device, mxfp4.shuffled_scales(each.scales)) for each in (x, w))
        return x.values, shuffled(self.device, w.values), *scales


RUNNER = _A4w4Runner
