"""Tables in which a call with no row of its own takes that of a padded M, by the rule in AITER's Python."""

from collections.abc import Sequence

from engine.core.dialect import Dialect
from engine.core.model import Case, Problem
from engine.tables.a8w8 import split_k_ms
from engine.tables.gemm_format import GemmFormat


class PaddedMFormat(GemmFormat):
    """The table of a GEMM op whose lookup pads M."""

    def lookups(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        sizes = dict(problem.sizes)
        return [problem.resized(M=m) for m in dict.fromkeys(split_k_ms(sizes["M"], sizes["N"]))]

    def served_cases(self, problem: Problem, tile_m: int) -> tuple[Case, ...]:
        """Smaller Ms that the problem's row serves: one that a tile must pad, and one that it need not, if M does."""
        m = dict(problem.sizes)["M"]
        nearby = (problem.resized(M=each) for each in dict.fromkeys((m - 1, m - m % tile_m)) if 0 < each < m)
        return tuple(Case(each) for each in nearby if problem in self.lookups(each, self.latest))
