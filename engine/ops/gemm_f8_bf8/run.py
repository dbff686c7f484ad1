"""Inputs and reference of the GEMM of two 8-bit floats."""

import torch

from engine.core.model import Candidate, Case
from engine.ops.ck.fp8 import operand_types
from engine.ops.ck.run import CkRunner
from engine.ops.operands import Random, matrix, torch_dtype
from engine.ops.runner import Block, Dataset

_BAND = 8  # workgroups walk down so many rows of tiles before they move to the next column


class _F8Bf8Runner(CkRunner):
    def dataset(self, case: Case, exact: bool) -> Dataset:
        m, n, k = case.problem.shape

        def operand(rows: int, name: str, seed: int) -> torch.Tensor:
            dtype = torch_dtype(name, self.environment.target)
            random = Random(self.device, k, dtype, seed)

            def draw(count: int) -> tuple[torch.Tensor, torch.Tensor]:
                # 1 has the same bits in both FNUZ types, but 2 and 3 do not.
                values = random.between(-3, 4, count, k) if exact else torch.randn(count, k, **random.source)
                return values.float().to(dtype), torch.ones(count)

            return matrix(self.device, rows, k, draw)[0]

        a, b = map(operand, (m, n), operand_types(case.problem.dtype), (0, 1))

        def reference(block: Block) -> torch.Tensor:
            rows, columns = block
            return (a[rows].float() @ b[columns].float().T).half()

        return Dataset((a, b), (m, n), torch.float16, reference, exact)

    def workgroup_of(self, candidate: Candidate, row: int, column: int, rows: int, columns: int) -> int:
        top = row - row % _BAND
        return top * columns + column * min(_BAND, rows - top) + row % _BAND


RUNNER = _F8Bf8Runner
