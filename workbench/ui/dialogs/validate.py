"""Timing AITER's own op with a table as it was and as it is."""

from __future__ import annotations

from threading import Event
from typing import TYPE_CHECKING

from engine.aiter import locate_tree
from engine.errors import UserError
from engine.ops import load_op
from engine.production.trial import try_table
from engine.tables.compare import Comparison
from engine.tables.retune import tuned_problems
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.compare import pairs_page
from workbench.ui.dialogs.fields import PathField, aiter_field
from workbench.ui.support.widgets import Choice

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "Times aiter.gemm_a8w8 on this machine with the table as it was (A) and as it is (B), and checks its outputs. "
    "AITER gets copies of the tables and builds twice into a scratch folder, which takes minutes."
)


class ProveSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Prove it in production", _PURPOSE, "Time both")
        self._stop = Event()
        self._filled: object = None
        self.before = PathField("Before (A)", "the tables that AITER ships")
        self.after = PathField("After (B)", "your a8w8 tuned CSV")
        self.aiter = aiter_field(main.selectors.local.aiter)
        self.shapes = Choice("Shapes", "What to time")
        self.shapes.offer([("those in the window's list", True), ("the table's rows for this GPU", False)], True)
        self.add(self.before, self.after, self.aiter, self.shapes)
        self.stop_button = self.add_button("Stop", "End the trial", self._stop.set)

    def prepare(self) -> None:
        table = self.table_in_use
        backup = self.main.tables.backups.get(table) if table else None
        if table and (table, backup) != self._filled:
            self._filled = table, backup
            self.after.set_path(table)
            self.before.set_path(backup)

    def set_working(self, step: str) -> None:
        super().set_working(step)
        self.stop_button.setVisible(self.working)

    def act(self) -> None:
        table, former, aiter, card = self.after.required(), self.before.path, self.aiter.path, self.card
        listed = tuple(self.main.shapes.model.problems) if self.shapes.value else None
        dtype, background, stop = self.main.selectors.dtype, self.background, self._stop
        if listed == ():
            raise UserError("The window's list has no shapes.")
        if self.main.busy:
            raise UserError("A sweep is running, and would disturb the timing: stop it first.")

        def job() -> tuple[Comparison, bool]:
            problems, tree = listed or tuned_problems(load_op("a8w8"), table, card, dtype), locate_tree(aiter)
            report = background.reported.emit
            return try_table(
                table, former, problems, tree, card, report, stopped=lambda: stop.is_set() or background.closing
            )

        stop.clear()
        self.work("Starting AITER…", job, lambda outcome: self._show(*outcome))

    def _show(self, comparison: Comparison, sound: bool) -> None:
        headline = f"In AITER, after against before: {comparison.summary}"
        self.tell("good" if sound else "error", headline, comparison.notes, [pairs_page(comparison, "A", "B")])
