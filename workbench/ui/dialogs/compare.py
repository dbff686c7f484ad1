"""Tables > Compare."""

from engine.core.errors import UserError
from engine.workflows.compare import Comparison, Pair, compare
from engine.workflows.config_timings import read_sides
from engine.workflows.timings import TimingSet, board_timings
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import CONFIGS, PathField, dtype_choice, gpu_choice
from workbench.ui.dialogs.pages import TablePage
from workbench.ui.plots.charts.base import LoadedTimings
from workbench.ui.plots.panel import SIDES
from workbench.ui.support.text import figure

_PURPOSE = (
    "Shows for each shape whether B is faster or slower than A by more than noise. A shape with only an estimate "
    "stays undecided. No file is changed."
)
_ORDER = {"slower": 0, "faster": 1, "undecided": 2}


class CompareDialog(Dialog):
    """Compares two sessions or tables, shape by shape."""

    TITLE, PURPOSE, VERB = "Compare", _PURPOSE, "Compare"

    def build(self) -> None:
        filters = (*SIDES, *CONFIGS)
        self.a = PathField("A", "a session, a tuned table, Triton configs or a tuner's -o2 file", filters)
        self.b = PathField("B", "the results in the window", filters)
        self.gpu = gpu_choice("all", "Keep only this GPU's rows")
        self.dtype = dtype_choice("all", "Keep only this dtype's rows")
        self.add(self.a, self.b, self.gpu, self.dtype)
        self.plot_button = self.add_button("Plot", "Show this comparison in the Compare tab", self._plot)
        self._made: list[LoadedTimings] = []

    def prepare(self) -> None:
        self.a.suggest(self.table_in_use)

    def act(self) -> None:
        a, b, target, dtype = self.a.required(), self.b.path, self.gpu.value, self.dtype.value
        session = self.workspace.session_path
        if b is None and not self.workspace.has_results:
            raise UserError("The window has no results yet: sweep first, or fill in “B”.")
        # The open session stands for the setup of it that is shown.
        paths = [None if path and session and path.resolve() == session.resolve() else path for path in (a, b)]
        held, aiter = self.workspace.hold_results(), self.workspace.local_options.aiter

        def job() -> tuple[Comparison, TablePage]:
            with held as board:
                own = board_timings(board, "the open session") if board and None in paths else TimingSet("", (), {})
            first, second = read_sides(paths[0] or own, paths[1] or own, aiter, gpu=target)
            comparison = compare(first, second, target, dtype)
            return comparison, pairs_page(comparison, "A", "B")

        def take(outcome: tuple[Comparison, TablePage]) -> None:
            comparison, page = outcome
            tone = "warning" if comparison.slower else "plain"
            self.show_outcome(tone, f"B against A: {comparison.summary}", comparison.notes, [page])
            self._made = [LoadedTimings(f"{b.name if b else 'The window'} (B) against {a.name} (A)", comparison)]
            self.plot_button.show()

        self.plot_button.hide()
        self.work("Comparing…", job, take)

    def _plot(self) -> None:
        self.workspace.show_comparison(self._made)
        self.close()


def pairs_page(comparison: Comparison, a: str, b: str) -> TablePage:
    """A comparison as a table, with the slower shapes first."""
    kernels = any(pair.a.kernel or pair.b.kernel for pair in comparison.pairs)

    def cells(pair: Pair) -> tuple[object, ...]:
        times = (figure(side.us) if side.us else "" for side in (pair.a, pair.b))
        speedup = f"{pair.speedup:.2f}×" if pair.speedup else ""
        return *pair.key, *(pair.a.kernel, pair.b.kernel) * kernels, *times, speedup, pair.verdict, pair.reason

    named = (f"{a} kernel", f"{b} kernel") * kernels
    headings = (*comparison.columns, *named, f"{a} µs", f"{b} µs", "speed-up", "verdict", "why")
    return TablePage("Shapes", headings, sorted(comparison.pairs, key=lambda pair: _ORDER[pair.verdict]), cells)
