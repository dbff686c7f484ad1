"""Inputs and reference of the unquantised GEMM, and what AITER has torch do for a `torch` or a `flydsl` row."""

import math
from collections.abc import Sequence

import torch

from engine.core.model import Candidate, Case
from engine.ops.bf16.hgemm import is_hgemm
from engine.ops.bf16.kind import kind_of
from engine.ops.operands import EXACT_VARIANCE, Random, matrix, on_device, torch_dtype
from engine.ops.runner import Block, Dataset, Kernel, Runner, Sample
from engine.ops.triton.run import TritonRunner

Rows = tuple[torch.Tensor, torch.Tensor]  # and the scale that is in each


class UnquantisedRunner(Runner):
    """Makes the inputs X, W and any bias. Sizes before M are a batch."""

    def dataset(self, case: Case, exact: bool) -> Dataset:
        (*batch, m, n, k), kind, device = case.problem.shape, kind_of(case.problem.dtype), self.device
        dtype, output = (torch_dtype(each, self.environment.target) for each in (kind.operands, kind.output))
        random, count = Random(device, k, dtype), math.prod(batch)

        # A sum over any part of K is a small integer times one power of two, so it is exact even in a library that
        # rounds its partial sums to 16 bits.
        def sparse(rows: int) -> Rows:
            signs, scales = random.signs(rows, min(0.75, EXACT_VARIANCE / k))
            return signs * scales[:, None].to(dtype), scales

        def normal(rows: int, scale: float) -> Rows:
            values = torch.randn(rows, k, **random.source).mul_(scale)
            return values.to(dtype), values.new_ones(rows)

        # Realistic outputs are near 1, as a layer's are. Larger ones would fail such a library on AITER's atol.
        x, _ = matrix(device, count * m, k, lambda rows: random.signs(rows, 1.0) if exact else normal(rows, 1.0))
        w, scales = matrix(device, count * n, k, lambda rows: sparse(rows) if exact else normal(rows, k**-0.5))
        x, w = x.view(*batch, m, k), w.view(*batch, n, k)
        offsets = random.between(1, 9, n) * scales[:n] if exact else torch.randn(n, **random.source)
        bias = [on_device(device, offsets, dtype)] if kind.bias else []
        torch.set_float32_matmul_precision("highest")

        def reference(block: Block) -> torch.Tensor:
            rows, columns = block[:-1], (*block[:-2], block[-1])
            y = x[rows].float() @ w[columns].float().mT
            return (y.add_(bias[0][columns]) if bias else y).to(output)

        return Dataset((x, w, *bias), (*batch, m, n), output, reference, exact)


class Bf16Runner(TritonRunner, UnquantisedRunner):
    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        kernel, kind = super().kernel(case, candidate, artefact, sample), kind_of(case.problem.dtype)
        if not is_hgemm(candidate.instance) or kind.output == kind.operands:
            return kernel
        narrow = self.device.empty(case.problem.shape[:2], torch_dtype(kind.operands, self.environment.target))
        return _widened(kernel, narrow, bool(sample))

    def vendor_kernel(self, case: Case) -> Kernel:
        latest: list[torch.Tensor] = []  # AITER lets torch allocate the output

        def linear(buffers: Sequence[torch.Tensor]) -> None:
            y, *inputs = buffers
            latest[:] = [torch.nn.functional.linear(*inputs).to(y.dtype)]

        def collect(buffers: Sequence[torch.Tensor]) -> None:
            buffers[0].copy_(latest.pop())

        return Kernel(linear, collect)


def _widened(kernel: Kernel, narrow: torch.Tensor, sampled: bool) -> Kernel:
    """A kernel that writes to `narrow`, followed by AITER's own steps: torch adds any bias, and then converts."""

    def prepare(buffers: Sequence[torch.Tensor]) -> None:
        narrow.fill_(math.nan)
        if kernel.prepare:
            kernel.prepare([narrow, *buffers[1:3]])

    def launch(buffers: Sequence[torch.Tensor]) -> None:
        y, x, w, *bias = buffers
        kernel.launch([narrow, x, w])
        sums = narrow + bias[0] if bias else narrow
        y.copy_(torch.where(narrow.isnan(), y, sums) if sampled else sums)  # a sample leaves the rest as it was

    return Kernel(launch, prepare=prepare)


RUNNER = Bf16Runner
