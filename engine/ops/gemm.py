"""What the 8-bit GEMM ops have in common: Y[M,N] = X[M,K] · W[N,K]ᵀ, scaled by row and by column, in bf16."""

from collections.abc import Hashable

from engine.model import Problem
from engine.ops.base import Op


class RowwiseGemm(Op):
    sizes = ("M", "N", "K")
    dtypes = ("int8", "fp8")

    def work(self, problem: Problem) -> tuple[int, int]:
        m, n, k = problem.shape
        return 2 * m * n * k, m * k + n * k + 2 * m * n

    def group(self, problem: Problem) -> Hashable:
        return problem.sizes  # AITER picks the kernel without looking at the dtype
