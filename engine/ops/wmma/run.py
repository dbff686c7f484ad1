"""Inputs and the reference of the WMMA GEMM."""

import math

import torch

from engine.core.model import Candidate, Case
from engine.ops.ck.run import CkRunner
from engine.ops.operands import EXACT_VARIANCE, Random, matrix, torch_dtype
from engine.ops.runner import TOLERANCE, Block, Dataset
from engine.ops.wmma.spec import TYPES

_DEEP_K = 32  # of gfx1250's instruction


class _WmmaRunner(CkRunner):
    def dataset(self, case: Case, exact: bool) -> Dataset:
        (m, n, k), types = case.problem.shape, TYPES[case.problem.dtype]
        a, b = self._operand(m, k, types.a, exact, seed=0), self._operand(n, k, types.b, exact, seed=1)
        output = torch_dtype(types.sum, self.environment.target)
        wide = torch.float32 if output.is_floating_point else torch.float64

        def reference(block: Block) -> torch.Tensor:
            return (a[block[0]].to(wide) @ b[block[1]].to(wide).T).to(output)

        # A sum that is kept in bf16 is rounded by every instruction, and those errors add up as a random walk does.
        drift = math.sqrt(k / _DEEP_K) * torch.finfo(output).eps / 2 if output is torch.bfloat16 else 0
        return Dataset((a, b), (m, n), output, reference, exact, max(TOLERANCE, drift))

    def _operand(self, rows: int, k: int, kind: str, exact: bool, seed: int) -> torch.Tensor:
        dtype = torch_dtype(kind, self.environment.target)
        random = Random(self.device, k, dtype, seed)

        def draw(count: int) -> tuple[torch.Tensor, torch.Tensor]:
            if exact:
                return random.signs(count, min(1.0, math.sqrt(EXACT_VARIANCE / k)))
            if dtype is torch.int8:
                return random.between(-128, 128, count, k), torch.ones(count)
            values = torch.randn(count, k, **random.source) / k**0.25  # so that the sums are near 1
            return values.to(dtype), torch.ones(count)

        return matrix(self.device, rows, k, draw)[0]

    def workgroup_of(self, candidate: Candidate, row: int, column: int, rows: int, columns: int) -> int:
        return column * rows + row


RUNNER = _WmmaRunner
