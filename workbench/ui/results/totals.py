"""What the rows that are shown add up to. It is kept up to date a row at a time."""

from collections import Counter
from dataclasses import dataclass, field

from engine.model import Instance
from engine.search.gains import Total
from workbench.ui.results.row_text import Line, State


@dataclass
class Tally:
    """Of the rows that have been swept. The kernels and the totals are those of the rows that would be exported."""

    states: Counter[State] = field(default_factory=Counter)
    kernels: Counter[Instance] = field(default_factory=Counter)
    over_aiter: Total = field(default_factory=Total)
    over_vendor: Total = field(default_factory=Total)
    baselines: int = 0  # rows for which it is known what AITER runs
    rivals: int = 0

    def add(self, line: Line, times: int = 1) -> None:
        """With `times` = -1, take it out again."""
        self.states[line.state] += times
        self.baselines += times * line.has_baseline
        self.rivals += times * line.has_rival
        if line.state == "ready" and line.instance:
            self.kernels[line.instance] += times
            for total, gain in ((self.over_aiter, line.over_aiter), (self.over_vendor, line.over_vendor)):
                if gain:
                    total.add(gain, line.calls, times)
