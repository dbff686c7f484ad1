"""Two sessions or tables, shape by shape."""

from __future__ import annotations

from typing import TYPE_CHECKING

from engine.errors import UserError
from engine.tables.compare import Comparison, Pair, compare
from engine.tables.sides import Side, board_side, read_sides
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.fields import PathField, dtype_choice, gpu_choice
from workbench.ui.dialogs.pages import Listing
from workbench.ui.plots.charts.comparison import Versus
from workbench.ui.plots.panel import SIDES
from workbench.ui.support.text import figure

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "Says for each shape whether B is faster or slower than A beyond noise. Only measurements count: an estimate "
    "leaves its shape undecided. Both sides are only read."
)
_ORDER = {"slower": 0, "faster": 1, "undecided": 2}


class CompareSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Compare", _PURPOSE, "Compare")
        self.a = PathField("A", "a session, a tuned table or a tuner's -o2 file", SIDES)
        self.b = PathField("B", "the results in the window", SIDES)
        self.gpu = gpu_choice("all", "Keep only this GPU's rows")
        self.dtype = dtype_choice("all", "Keep only this dtype's rows")
        self.add(self.a, self.b, self.gpu, self.dtype)
        self.plot_button = self.add_button("Plot", "Show these verdicts in the Compare tab", self._plot)
        self._made: list[Versus] = []

    def prepare(self) -> None:
        self.a.suggest(self.table_in_use)

    def act(self) -> None:
        a, b, target, dtype = self.a.required(), self.b.path, self.gpu.value, self.dtype.value
        board, session = self.main.feed.board, self.main.sessions.path
        if b is None and self.main.results.model.board is None:
            raise UserError("The window has no results yet: sweep first, or fill in “B”.")
        # The open session's file is locked, so its board stands in for it.
        paths = [None if path and session and path.resolve() == session.resolve() else path for path in (a, b)]
        held = self.main.feed.hold()

        def job() -> tuple[Comparison, Listing]:
            with held:
                own = board_side(board, "the open session") if board and None in paths else Side("", (), {})
            first, second = read_sides(*(path or own for path in paths))
            comparison = compare(first, second, target, dtype)
            return comparison, pairs_page(comparison, "A", "B")

        def take(outcome: tuple[Comparison, Listing]) -> None:
            comparison, page = outcome
            tone = "warning" if comparison.slower else "plain"
            self.tell(tone, f"B against A: {comparison.summary}", comparison.notes, [page])
            self._made = [Versus(f"{b.name if b else 'The window'} (B) against {a.name} (A)", comparison)]
            self.plot_button.show()

        self.plot_button.hide()
        self.work("Comparing…", job, take)

    def _plot(self) -> None:
        self.main.plot.show_versus(self._made)
        self.close()


def pairs_page(comparison: Comparison, a: str, b: str) -> Listing:
    """The slower shapes come first."""
    kernels = any(pair.a.kernel or pair.b.kernel for pair in comparison.pairs)

    def cells(pair: Pair) -> tuple[object, ...]:
        times = (figure(side.us) if side.us else "" for side in (pair.a, pair.b))
        speedup = f"{pair.speedup:.2f}×" if pair.speedup else ""
        return *pair.key, *(pair.a.kernel, pair.b.kernel) * kernels, *times, speedup, pair.verdict, pair.reason

    named = (f"{a} kernel", f"{b} kernel") * kernels
    headings = (*comparison.columns, *named, f"{a} µs", f"{b} µs", "speed-up", "verdict", "why")
    return Listing("Shapes", headings, sorted(comparison.pairs, key=lambda pair: _ORDER[pair.verdict]), cells)
