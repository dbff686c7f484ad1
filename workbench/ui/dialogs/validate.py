"""Tables > Validate in AITER."""

from dataclasses import replace
from threading import Event

from engine.core.errors import UserError
from engine.workflows.compare import Comparison
from engine.workflows.retune import tuned_problems
from engine.workflows.validate import require_validatable, trial_here, validate_table
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.compare import pairs_page
from workbench.ui.dialogs.fields import PathField, aiter_field
from workbench.ui.support.widgets import Dropdown

_PURPOSE = (
    "Times AITER's own op on this machine with the old table (A) and the new one (B), and checks its outputs. "
    "Each is laid over the tables that AITER ships. AITER builds for each table once, which takes minutes."
)


class ValidateDialog(Dialog):
    """Times AITER's own op with the old and the new table, and checks its outputs."""

    TITLE, PURPOSE, VERB = "Validate a table in AITER", _PURPOSE, "Time both"

    def build(self) -> None:
        self._stop = Event()
        self._filled: object = None
        self.before = PathField("Before (A)", "the tables that AITER ships")
        self.after = PathField("After (B)", "your tuned CSV")
        self.aiter = aiter_field()
        self.shapes = Dropdown("Shapes", "What to time")
        self.shapes.offer([("those in the window's list", True), ("the table's rows for this GPU", False)], True)
        self.add(self.before, self.after, self.aiter, self.shapes)
        self.stop_button = self.add_button("Stop", "Stop the validation", self._stop.set)

    def prepare(self) -> None:
        self.aiter.follow(self.workspace.local_options.aiter)
        table = self.table_in_use
        backup = self.workspace.backups.get(table) if table else None
        if table and (table, backup) != self._filled:
            self._filled = table, backup
            self.after.set_path(table)
            self.before.set_path(backup)

    def set_working(self, step: str) -> None:
        super().set_working(step)
        self.stop_button.setVisible(self.working)

    def act(self) -> None:
        table, former, aiter, card = self.after.required(), self.before.path, self.aiter.path, self.card
        listed = tuple(self.workspace.shapes.problems) if self.shapes.value else None
        dtype, background, stop = self.workspace.shapes.dtype, self.background, self._stop
        options = replace(self.workspace.local_options, aiter=aiter)
        require_validatable(op := self.workspace.op)
        if listed == ():
            raise UserError("The window's list has no shapes.")
        if self.workspace.busy:
            raise UserError("A sweep is running, and would disturb the timing: stop it first.")

        def job() -> tuple[Comparison, bool]:
            problems = listed or tuned_problems(op, table, card, dtype)
            trial = trial_here(options, card, background.reported.emit, lambda: stop.is_set() or background.closing)
            return validate_table(op, table, former, problems, trial)

        stop.clear()
        self.work("Starting AITER…", job, lambda outcome: self._show(*outcome))

    def _show(self, comparison: Comparison, sound: bool) -> None:
        headline = f"In AITER, after against before: {comparison.summary}"
        self.show_outcome("good" if sound else "error", headline, comparison.notes, [pairs_page(comparison, "A", "B")])
