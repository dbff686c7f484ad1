"""The totals above the table, and those in the heading of each of its groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from engine.core.model import Instance
from engine.core.text import counted
from engine.core.workload import Entry, layer_calls
from engine.search.speedup import TotalSpeedup
from workbench.ui.results import columns
from workbench.ui.results.row_text import Cells, RowText, State, gain_cell, laid_out, share_cell, word
from workbench.ui.shapes.line import Line
from workbench.ui.shapes.workload_list import WorkloadList

_MOST_URGENT = ("broken", "untuned", "unsupported", "padded", "tuned")


@dataclass
class Totals:
    """Counts and speed-ups over the rows that are shown, updated a row at a time.

    The kernels and the speed-ups are those of the rows that would be exported.
    """

    states: Counter[State] = field(default_factory=Counter)
    kernels: Counter[Instance] = field(default_factory=Counter)
    over_aiter: TotalSpeedup = field(default_factory=TotalSpeedup)
    over_vendor: TotalSpeedup = field(default_factory=TotalSpeedup)
    baselines: int = 0  # rows for which it is known what AITER runs
    other_backends: int = 0
    calls: int = 0  # but for those of a model
    of_model: Counter[Entry] = field(default_factory=Counter)
    # The rest are of a workload's audit.
    today: Counter[str] = field(default_factory=Counter)
    dtypes: Counter[str] = field(default_factory=Counter)
    timed: int = 0  # rows that have a share
    share: float = 0.0

    def add(self, row: RowText, times: int = 1) -> None:
        """With `times` = -1, take it out again."""
        self.states[row.state] += times
        self.baselines += times * row.has_baseline
        self.other_backends += times * row.has_other_backend
        entry = row.audited.entry if row.audited and row.calls is not None else None
        if entry and entry.step:
            self.of_model[entry] += times
        else:
            self.calls += times * (row.calls or 0)
        if row.state == "ready":
            for instance in row.instances:
                self.kernels[instance] += times
            for total, speedup in ((self.over_aiter, row.over_aiter), (self.over_vendor, row.over_vendor)):
                if speedup:
                    total.add(speedup, entry.expected_calls if entry else row.calls, times)
        if audited := row.audited:
            self.today[audited.state] += times
            for problem in audited.entry.problems[:1]:
                self.dtypes[problem.dtype] += times
            if audited.share is not None:
                self.share += times * audited.share
                self.timed += times

    @property
    def swept(self) -> int:
        return self.states.total() - self.states["not swept"] - self.states["not to be swept"]

    def progress(self) -> list[str]:
        """How many rows are in each state, of those that a sweep takes."""
        return [f"{n:,} {state}" for state, n in sorted(self.states.items()) if n and state != "not to be swept"]

    def heading(self, workload: WorkloadList, member: Line, titles: Sequence[str], estimated: bool) -> RowText:
        """The row that heads this line's group, which has these totals."""
        rows = self.states.total()
        worst = next((each for each in _MOST_URGENT if self.today[each]), "")
        cells: Cells = {
            columns.LAYER: word(workload.layers[member]),
            columns.OP: word(member.op),
            columns.SIZES: (counted(rows, "shape"), rows),
            columns.DTYPE: word(", ".join(+self.dtypes)),
            columns.TODAY: (worst if self.today[worst] == rows else f"{self.today[worst]:,} {worst}", worst),
            columns.NOTE: word(" · ".join(self.progress()) if self.swept else ""),
        }
        if calls := self.calls + (layer_calls(+self.of_model) or 0):
            cells[columns.CALLS] = f"{calls:,}", calls
        if self.timed:
            cells[columns.SHARE] = share_cell(self.share, workload.shares_are_estimates)
        if kernels := len(+self.kernels):
            cells[columns.INSTANCE] = counted(kernels, "kernel"), kernels
        if ratio := self.over_aiter.ratio:
            cells[columns.GAIN] = gain_cell(ratio, estimated)
        return RowText("heading", *laid_out("", False, cells, titles))
