"""The totals above the results table."""

from collections import Counter
from dataclasses import dataclass, field

from engine.core.model import Instance
from engine.search.speedup import TotalSpeedup
from workbench.ui.results.row_text import RowText, State


@dataclass
class Totals:
    """Counts and speed-ups over the swept rows that are shown, updated a row at a time.

    The kernels and the speed-ups are those of the rows that would be exported.
    """

    states: Counter[State] = field(default_factory=Counter)
    kernels: Counter[Instance] = field(default_factory=Counter)
    over_aiter: TotalSpeedup = field(default_factory=TotalSpeedup)
    over_vendor: TotalSpeedup = field(default_factory=TotalSpeedup)
    baselines: int = 0  # rows for which it is known what AITER runs
    other_backends: int = 0

    def add(self, row: RowText, times: int = 1) -> None:
        """With `times` = -1, take it out again."""
        self.states[row.state] += times
        self.baselines += times * row.has_baseline
        self.other_backends += times * row.has_other_backend
        if row.state == "ready" and row.instance:
            self.kernels[row.instance] += times
            for total, speedup in ((self.over_aiter, row.over_aiter), (self.over_vendor, row.over_vendor)):
                if speedup:
                    total.add(speedup, row.calls, times)
