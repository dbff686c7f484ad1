"""The speed-up of the chosen rows over AITER or the vendor library, for one row and in total."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from engine.core.model import Problem, Result
from engine.core.text import counted
from engine.session.leaderboard import Leaderboard
from engine.session.vendor_win import winner


@dataclass(frozen=True, slots=True)
class Speedup:
    """One row's latency beside its reference's. They come from one session, so both are measured or neither is."""

    before_us: float
    after_us: float

    @classmethod
    def of(cls, before: Result | None, after: Result | None) -> "Speedup | None":
        """By the times that results rank by, since two long kernels' own may have been taken at different clocks."""
        return cls(before.ranking_us, after.ranking_us) if before and after and before.us and after.us else None

    @property
    def ratio(self) -> float:
        return self.before_us / self.after_us


def over_aiter(board: Leaderboard, problem: Problem) -> Speedup | None:
    return Speedup.of(board.baseline(problem), winner(board, problem))


def over_vendor(board: Leaderboard, problem: Problem) -> Speedup | None:
    return Speedup.of(board.vendor(problem), board.row(problem).result)


@dataclass
class TotalSpeedup:
    """The speed-up of many rows: the ratio of total times, weighted by calls (one, for a row with no count).

    If no row has a call count it is the geometric mean, since the largest shape would otherwise decide alone.
    """

    rows: int = 0
    _counted: int = 0  # rows with a call count
    _calls: float = 0.0
    _before_us: float = 0.0
    _after_us: float = 0.0
    _logs: float = 0.0

    def add(self, speedup: Speedup, calls: float | None, times: int = 1) -> None:
        """A row that was added is taken out again with `times` = -1."""
        weight = times * (1 if calls is None else calls)
        self.rows += times
        self._counted += times * (calls is not None)
        self._calls += weight
        self._before_us += weight * speedup.before_us
        self._after_us += weight * speedup.after_us
        self._logs += times * math.log(speedup.ratio)

    @property
    def weighted(self) -> bool:
        return self._counted > 0

    @property
    def ratio(self) -> float | None:
        if self._calls < 1e-6:  # fractions of calls that were taken out again may leave a trace
            return None
        return self._before_us / self._after_us if self.weighted else math.exp(self._logs / self.rows)

    @property
    def basis(self) -> str:
        rows = counted(self.rows, "row")
        return f"{rows}, weighted by calls" if self.weighted else f"geometric mean of {rows}"


def public_op_summary(board: Leaderboard, problems: Iterable[Problem]) -> str:
    """A sentence on the rows whose baseline was timed through AITER's own op; empty if there are none."""
    total, name = TotalSpeedup(), ""
    for parts in dict.fromkeys(tuple(board.op.table.parts(problem)) for problem in problems):
        baseline = board.plans[parts[0]].baseline if board.plans.keys() >= set(parts) else None
        if baseline and baseline.instance.is_public_op:
            gains = [gain for part in parts if (gain := over_aiter(board, part))]
            if len(gains) == len(parts):
                both = Speedup(sum(each.before_us for each in gains), sum(each.after_us for each in gains))
                total.add(both, board.plans[parts[0]].calls)
                name = str(baseline)
    where = f"Where AITER runs a kernel that is not built here, the baseline is {name}"
    return f"{where}. Our best is {total.ratio:.2f}× as fast ({total.basis})." if total.ratio else ""
