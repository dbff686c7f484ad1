"""File > Export, once a file has been chosen."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox

from engine.core.commands import Export, ExportOptions
from engine.core.errors import UserError
from engine.core.events import FATES, Change, Exported, Failed, Previewed
from engine.core.model import Problem
from engine.core.text import counted
from engine.ops import load_op
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.pages import Page, TablePage, TextPage, findings_page


class ExportDialog(Dialog):
    """Previews an export, then writes it. It is modal, so that no row can be edited between the two."""

    TITLE, VERB = "Export", "Write"

    def build(self) -> None:
        self.setWindowModality(Qt.WindowModality.WindowModal)
        self._plan: Exported | None = None
        self.force = QCheckBox("Also write rows that may be slower than what AITER runs now")
        self.force.clicked.connect(self._preview)
        self.form.addRow(self.force)

    def begin(self, command: Export, then: Callable[[], None] | None = None) -> None:
        """Preview this export. With `then`, it is a step of another job, and later sweeps do not use its table."""
        self.present()  # first, since showing it beside a busy engine takes several times as long
        if not self.working:
            self._command, self._then, self._op = command, then, self.workspace.setup_key.op
            self.purpose.setText(str(command.path))
            self.force.setChecked(False)
            self._preview()

    def act(self) -> None:
        if self._plan is None:
            self._preview()
        else:
            self.set_working("Writing…")
            self.close_button.setText("Close")
            self.workspace.post(replace(self._command, export_options=replace(self._export_options, shown=self._plan)))

    def take(self, event: Previewed | Exported | Failed) -> None:
        self.set_working("")
        self._plan = None
        if isinstance(event, Previewed):
            self._show_plan(event.plan)
        elif isinstance(event, Exported):
            self._show_done(event)
        else:
            self.fail(UserError(event.message))
            self._offer("Preview again", "Close")
            self.show()

    @property
    def _export_options(self) -> ExportOptions:
        return replace(self._command.export_options, force=self.force.isChecked())

    def _preview(self) -> None:
        self.clear()
        self._offer("Write", "Cancel")
        self.set_working("Working out what would change…")
        self.workspace.post(replace(self._command, export_options=replace(self._export_options, preview=True)))

    def _offer(self, verb: str, leave: str) -> None:
        self.main_button.setText(verb)
        self.main_button.setVisible(bool(verb))
        self.close_button.setText(leave)
        (self.main_button if verb else self.close_button).setFocus()

    def _show_plan(self, plan: Exported) -> None:
        self._plan = plan
        added, replaced, retimed = (self._rows(c.problem for c in plan.changes if c.fate == each) for each in FATES)
        parts = [f"{added:,} to be added", f"{replaced:,} replaced", *[f"{retimed:,} re-timed"] * bool(retimed)]
        parts.append(f"{self._rows(dict(plan.kept)):,} kept")
        self.force.setVisible(bool(plan.kept or plan.missing) or self.force.isChecked())
        details = ["Nothing has been written yet." if plan.files else "No file would change."]
        if {finding.rule for finding in plan.findings} == {"estimated"}:
            details.append(f"{counted(len(plan.findings), 'row')} of the table would have no measured time.")
        elif plan.findings:
            details.append(f"The resulting table would have {counted(len(plan.findings), 'finding')}.")
        if self.workspace.busy:
            details.append("The sweep is still running, so these are the best so far.")
        pages = [*self._lists(plan), *([TextPage("Notes", "\n\n".join(plan.notes))] if plan.notes else [])]
        tone = "warning" if plan.missing or plan.findings else "plain"
        self.show_outcome(tone, " · ".join(parts + self._gaps(plan)), details, pages)
        self._offer("Write" if plan.files else "Use the table unchanged" if plan.kept else "", "Cancel")

    def _show_done(self, done: Exported) -> None:
        path = self._command.path
        self.force.hide()
        where = done.files[0] if len(done.files) == 1 else path
        parts = [
            f"Wrote {counted(self._rows(done.written), 'row')} to {where}" if done.files else "No file was changed"
        ]
        parts += [f"{self._rows(dict(done.kept)):,} kept as before"] * bool(done.kept) + self._gaps(done)
        tone, headline = "warning" if self._gaps(done) else "good", " · ".join(parts)
        details = [f"The previous version is in {backup}" for backup in done.backups]
        self.workspace.show_above_results(tone, headline, details)
        if done.files:
            self.workspace.backups[path] = next(iter(done.backups), None)
        if self._then is None:
            self.workspace.use_table(self._op, path)
            details.append("Later sweeps also try this table's kernels, and prefer them in a tie.")
        notes = TextPage("Notes and next steps", "\n\n".join(done.notes))
        self.show_outcome(tone, headline, details, [notes, *self._lists(done)])
        self._offer("", "Close")
        if self._then:
            self.close()
            self._then()

    def _rows(self, problems: Iterable[Problem]) -> int:
        """How many rows of the file these problems make, as a row may hold several."""
        table = load_op(self._op).table
        return len({table.parts(each)[0] for each in problems})

    def _gaps(self, done: Exported) -> list[str]:
        unswept = self.workspace.unswept
        gaps = {"left without a row": self._rows(dict(done.missing)), "not swept yet": unswept}
        return [f"{number:,} {words}" for words, number in gaps.items() if number]

    def _lists(self, done: Exported) -> list[Page]:
        missing = len(done.missing)
        items: Sequence[Change | tuple[Problem, str]] = (*done.missing, *done.changes, *done.kept)

        def cells(at: int) -> tuple[object, ...]:
            return _cells(items[at], "no row" if at < missing else "kept")

        rows = TablePage("Rows", ("shape", "change", "before", "after", "note"), range(len(items)), cells)
        return [rows, findings_page("Findings", done.findings)] if done.findings else [rows]


def _cells(item: Change | tuple[Problem, str], fate: str) -> tuple[object, ...]:
    if not isinstance(item, Change):
        return item[0], fate, "", "", item[1]
    note = item.captures and f"captures {item.captures}"
    return item.problem, item.fate, item.before or item.displaces, item.after, note
