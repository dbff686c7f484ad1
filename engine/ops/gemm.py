"""What the 8-bit GEMM ops have in common: Y[M,N] = X[M,K] · W[N,K]ᵀ, scaled by row and by column, in bf16."""

from collections.abc import Hashable

from engine.model import Candidate, Instance, Problem
from engine.ops.base import Op

_VENDOR = {
    dtype: Candidate(Instance({"vendor": call}, None, call))
    for dtype, call in (("int8", "torch._int_mm"), ("fp8", "torch._scaled_mm"))
}


class RowwiseGemm(Op):
    sizes = ("M", "N", "K")
    dtypes = ("int8", "fp8")

    def work(self, problem: Problem) -> tuple[int, int]:
        m, n, k = problem.shape
        return 2 * m * n * k, m * k + n * k + 2 * m * n

    def group(self, problem: Problem) -> Hashable:
        return problem.sizes  # AITER picks the kernel without looking at the dtype

    def vendor_baseline(self, problem: Problem) -> Candidate | None:
        return _VENDOR[problem.dtype]
