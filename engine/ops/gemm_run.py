"""Inputs, reference and vendor baselines of the row-wise scaled GEMM."""

import math
from collections.abc import Callable, Sequence

import torch

from engine.core.model import Case
from engine.ops.gemm import operand_dtypes
from engine.ops.operands import EXACT_VARIANCE, Random, matrix, on_device
from engine.ops.runner import Block, Dataset, Kernel, Runner, Unsupported


class GemmRunner(Runner):
    """Makes the inputs X, W, W's scales, X's scales and any bias. Sizes before M are a batch."""

    def dataset(self, case: Case, exact: bool) -> Dataset:
        *batch, m, n, k = case.problem.shape
        x_rows, w_rows = math.prod(batch) * m, math.prod(batch) * n
        names = operand_dtypes(case.problem, self.environment.target)
        value_dtype, scale_dtype = (getattr(torch, name.removeprefix("torch.")) for name in names)
        random = Random(self.device, k, value_dtype)
        if exact:  # X is dense, so that even a single row of it meets every column of W
            x, x_scale = matrix(self.device, x_rows, k, lambda rows: random.signs(rows, 1.0))
            w, w_scale = matrix(self.device, w_rows, k, lambda rows: random.signs(rows, min(0.75, EXACT_VARIANCE / k)))
        else:
            draw = random.integers if case.problem.dtype == "int8" else random.quantised
            (x, x_scale), (w, w_scale) = matrix(self.device, x_rows, k, draw), matrix(self.device, w_rows, k, draw)
        x, w = x.view(*batch, m, k), w.view(*batch, n, k)
        x_scale, w_scale = (on_device(self.device, each.view(*batch, -1), scale_dtype) for each in (x_scale, w_scale))
        bias = []
        if case.bias:
            if exact:
                x_scale.fill_(1)  # so that the bias stays a small multiple of each output's scale
            bias = [on_device(self.device, random.between(1, 9, n) * w_scale.float(), torch.bfloat16)]

        def reference(block: Block) -> torch.Tensor:
            rows, columns = block[:-1], (*block[:-2], block[-1])
            y = x[rows].float() @ w[columns].float().mT
            y.mul_(w_scale[columns].float().unsqueeze(-2)).mul_(x_scale[rows].float().unsqueeze(-1))
            return (y.add_(bias[0][columns]) if bias else y).bfloat16()

        return Dataset((x, w, w_scale, x_scale, *bias), (*batch, m, n), torch.bfloat16, reference, exact)

    def vendor_kernel(self, case: Case) -> Kernel:
        m, n, _ = case.problem.shape
        if case.problem.dtype == "fp8":

            def scaled(buffers: Sequence[torch.Tensor]) -> None:
                y, x, w, w_scale, x_scale = buffers
                torch._scaled_mm(x, w.T, x_scale[:, None], w_scale[None, :], out_dtype=y.dtype, out=y)

            return Kernel(_refusing(scaled))
        sums = self.device.empty((m, n), torch.int32)  # this call has no scales, so its time has none either

        def multiply(buffers: Sequence[torch.Tensor]) -> None:
            torch._int_mm(buffers[1], buffers[2].T, out=sums)

        def scale(buffers: Sequence[torch.Tensor]) -> None:
            y, _, _, w_scale, x_scale = buffers
            y.copy_(sums.float().mul_(w_scale.float()).mul_(x_scale[:, None].float()))

        return Kernel(_refusing(multiply), scale)


def _refusing(call: Callable[[Sequence[torch.Tensor]], None]) -> Callable[[Sequence[torch.Tensor]], None]:
    def launch(buffers: Sequence[torch.Tensor]) -> None:
        try:
            call(buffers)
        except (RuntimeError, ValueError) as error:
            raise Unsupported(str(error).partition("\n")[0]) from error

    return launch
