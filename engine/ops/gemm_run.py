"""Inputs, reference and vendor baselines of the row-wise scaled GEMM."""

from collections.abc import Callable, Sequence

import torch

from engine.model import Case
from engine.ops.gemm import operand_dtypes
from engine.ops.runner import Kernel, Runner, Unsupported, Workload

_EXACT_VARIANCE = 900  # of a sum. bf16 holds every integer up to 256, which is over eight standard deviations.
_FRESH_ELEMENTS = {"cpu": 2**21, "cuda": 2**27}  # random numbers drawn for a matrix; the rest are these, rotated

_Draw = Callable[[int], tuple[torch.Tensor, torch.Tensor]]  # so many rows, and a scale for each


class GemmRunner(Runner):
    """Inputs are X, W, W's scales, X's scales and, where the case has one, the bias."""

    def workload(self, case: Case, exact: bool) -> Workload:
        m, n, k = case.problem.shape
        names = operand_dtypes(case.problem, self.environment.target)
        value_dtype, scale_dtype = (getattr(torch, name.removeprefix("torch.")) for name in names)
        random = _Random(self.device.torch_device, k, value_dtype)
        if exact:  # X is dense, so that even a single row of it meets every column of W
            x, x_scale = self._matrix(m, k, lambda rows: random.signs(rows, 1.0))
            w, w_scale = self._matrix(n, k, lambda rows: random.signs(rows, min(0.75, _EXACT_VARIANCE / k)))
        else:
            draw = random.integers if case.problem.dtype == "int8" else random.quantised
            (x, x_scale), (w, w_scale) = self._matrix(m, k, draw), self._matrix(n, k, draw)
        x_scale, w_scale = self._place(x_scale, scale_dtype), self._place(w_scale, scale_dtype)
        bias = []
        if case.bias:
            if exact:
                x_scale.fill_(1)  # so that the bias stays a small multiple of each output's scale
            bias = [self._place(random.between(1, 9, n) * w_scale.float(), torch.bfloat16)]

        def reference(block: tuple[slice, ...]) -> torch.Tensor:
            rows, columns = block
            y = x[rows].float() @ w[columns].float().T
            y.mul_(w_scale[columns].float()).mul_(x_scale[rows, None].float())
            return (y.add_(bias[0][columns]) if bias else y).bfloat16()

        return Workload((x, w, w_scale, x_scale, *bias), (m, n), torch.bfloat16, reference, exact)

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

    def _place(self, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return self.device.empty(values.shape, dtype).copy_(values)

    def _matrix(self, rows: int, k: int, draw: _Draw) -> tuple[torch.Tensor, torch.Tensor]:
        """Drawing every element of a large matrix would take longer than checking a kernel on it.

        A row that is rotated keeps its scale, and is still unlike any other. The odd period matches no tile.
        """
        period = min(rows, _FRESH_ELEMENTS[self.device.torch_device] // k | 1)
        block, scales = draw(period)
        matrix = self.device.empty((rows, k), block.dtype)
        source, into = block.view(torch.uint8), matrix.view(torch.uint8)
        for turn, first in enumerate(range(0, rows, period)):
            count, shift = min(period, rows - first), turn * 67 % k
            into[first : first + count, : k - shift] = source[:count, shift:]
            into[first : first + count, k - shift :] = source[:count, :shift]
        return matrix, scales.repeat(-(-rows // period))[:rows]


class _Random:
    """Rows of K values, the same in every run. `integers` and `quantised` are what AITER's tuner draws."""

    def __init__(self, device: str, k: int, dtype: torch.dtype) -> None:
        self._k, self._dtype = k, dtype
        self._source = {"device": device, "generator": torch.Generator(device).manual_seed(0)}

    def between(self, low: int, high: int, *shape: int) -> torch.Tensor:
        return torch.randint(low, high, shape, dtype=torch.int8, **self._source)

    def signs(self, rows: int, density: float) -> tuple[torch.Tensor, torch.Tensor]:
        chance = torch.rand(rows, self._k, **self._source)
        values = (chance < density / 2).to(torch.int8) - (chance >= 1 - density / 2).to(torch.int8)
        return values.to(self._dtype), self.between(-4, 5, rows).float().exp2()

    def integers(self, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.between(-20, 20, rows, self._k), torch.rand(rows, **self._source)

    def quantised(self, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        values = torch.randn(rows, self._k, **self._source).bfloat16().float()
        scales = values.abs().amax(1) / torch.finfo(self._dtype).max
        return values.div_(scales[:, None]).to(self._dtype), scales


def _refusing(call: Callable[[Sequence[torch.Tensor]], None]) -> Callable[[Sequence[torch.Tensor]], None]:
    def launch(buffers: Sequence[torch.Tensor]) -> None:
        try:
            call(buffers)
        except (RuntimeError, ValueError) as error:
            raise Unsupported(str(error).partition("\n")[0]) from error

    return launch
