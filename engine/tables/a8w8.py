"""The rules by which AITER finds an a8w8 row for a call. Its C++ picks the kernel, and its Python the split-K."""

from collections.abc import Hashable, Sequence

from engine.core.dialect import Dialect
from engine.core.model import Problem
from engine.tables.gemm_format import GemmFormat


class A8w8Format(GemmFormat):
    """The a8w8 table, which AITER reads twice: in C++ for the kernel, and in Python for the split-K."""

    backends = ("ck",)

    def lookups(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        return problem, problem.resized(M=kernel_m(problem.shape[0]))

    def kernel_key(self, problem: Problem, dialect: Dialect) -> Hashable:
        return problem.sizes  # the C++ does not look at the dtype

    def python_sizes(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        m, n, _ = problem.shape
        return [problem.resized(M=each) for each in split_k_ms(m, n)]


def kernel_m(m: int) -> int:
    """The padded M that AITER's C++ tries when there is no row for `m` itself."""
    if 1 < m <= 16:
        return 16
    return _next_power_of_two(m) if m <= 16384 else max(m, 20480)


def split_k_ms(m: int, n: int) -> tuple[int, int, int]:
    """The Ms that AITER's Python tries, in order."""
    step = 16 if m <= 256 else 32 if m <= 1024 else 64 if m <= 4096 else 128
    return m, -(-m // step) * step, 8192 if m > 8192 and n > 4096 else _next_power_of_two(m)


def default_id(m: int, n: int, k: int) -> int | None:
    """The kernel that runs when no row is found. None is the decode kernel, which has no id."""
    if k < 512:
        return 43
    if m < 64:
        if k < 2048:
            return 78 if n < 2048 else 60
        if n < 2048:
            return 76
        return None if n > 2048 and k > 2048 else 78
    if k < 1024:
        return 44
    if m < 1024:
        return 13
    return 43 if n >= 1024 else 39


def _next_power_of_two(m: int) -> int:
    return 1 << (m - 1).bit_length()
