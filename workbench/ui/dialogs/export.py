"""An export: first what it would do, then what it did and how AITER comes to use it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox

from engine.commands import Export, Terms
from engine.errors import UserError
from engine.events import FATES, Change, Exported, Failed, Previewed
from engine.model import Problem
from engine.ops import load_op
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.pages import Listing, Text, findings_page
from workbench.ui.support.text import count

if TYPE_CHECKING:
    from workbench.ui.window import Window


class ExportSheet(Sheet):
    """It is modal, so that the rows cannot be edited between the preview and the write."""

    def __init__(self, main: Window) -> None:
        super().__init__(main, "Export", "", "Write")
        self.setWindowModality(Qt.WindowModality.WindowModal)
        self._plan: Exported | None = None
        self.force = QCheckBox("also write rows that may be slower than what AITER runs now")
        self.force.clicked.connect(self._preview)
        self.add(self.force)

    def begin(self, command: Export, then: Callable[[], None] | None = None) -> None:
        """With `then`, the export is a step of another job, and its table does not become the one in use."""
        self.present()  # first, since showing it beside a busy engine takes several times as long
        if not self.working:
            self._command, self._then, self._op = command, then, self.main.selectors.place.op
            self.purpose.setText(str(command.path))
            self.force.setChecked(False)
            self._preview()

    def act(self) -> None:
        if self._plan is None:
            self._preview()
        else:
            self.set_working("Writing…")
            self.close_button.setText("Close")
            self.main.post(replace(self._command, terms=replace(self._terms, shown=self._plan)))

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
    def _terms(self) -> Terms:
        return replace(self._command.terms, force=self.force.isChecked())

    def _preview(self) -> None:
        self.clear()
        self._offer("Write", "Cancel")
        self.set_working("Working out what would change…")
        self.main.post(replace(self._command, terms=replace(self._terms, preview=True)))

    def _offer(self, verb: str, leave: str) -> None:
        self.main_button.setText(verb)
        self.main_button.setVisible(bool(verb))
        self.close_button.setText(leave)
        (self.main_button if verb else self.close_button).setFocus()

    def _show_plan(self, plan: Exported) -> None:
        self._plan = plan
        added, replaced, retimed = (self._rows(c.problem for c in plan.changes if c.fate == each) for each in FATES)
        parts = [f"{added:,} to be added", f"{replaced:,} replaced", *[f"{retimed:,} given a new time"] * bool(retimed)]
        parts.append(f"{self._rows(dict(plan.kept)):,} kept")
        self.force.setVisible(bool(plan.kept or plan.missing) or self.force.isChecked())
        details = ["Nothing has been written yet." if plan.files else "No file would change."]
        if {finding.rule for finding in plan.findings} == {"estimated"}:
            details.append(f"{count(len(plan.findings), 'row')} of the table would have no measured time.")
        elif plan.findings:
            details.append(f"The check has {count(len(plan.findings), 'finding')} in the table as it would be.")
        if self.main.busy:
            details.append("The sweep is still running, so these are the best so far.")
        pages = [*self._lists(plan), *([Text("Notes", "\n\n".join(plan.notes))] if plan.notes else [])]
        tone = "warning" if plan.missing or plan.findings else "plain"
        self.tell(tone, " · ".join(parts + self._gaps(plan)), details, pages)
        self._offer("Write" if plan.files else "Use it as it is" if plan.kept else "", "Cancel")

    def _show_done(self, done: Exported) -> None:
        path = self._command.path
        self.force.hide()
        where = done.files[0] if len(done.files) == 1 else path
        parts = [f"Wrote {count(self._rows(done.written), 'row')} to {where}" if done.files else "No file was changed"]
        parts += [f"{self._rows(dict(done.kept)):,} kept as before"] * bool(done.kept) + self._gaps(done)
        tone, headline = "warning" if self._gaps(done) else "good", " · ".join(parts)
        details = [f"What was there before is in {backup}" for backup in done.backups]
        self.main.results.banner.say(tone, headline, details)
        if done.files:
            self.main.tables.backups[path] = next(iter(done.backups), None)
        if self._then is None:
            self.main.selectors.use_table(self._op, path)
            details.append("From now on its kernels take part in each sweep, and win ties.")
        self.tell(tone, headline, details, [Text("Notes and next steps", "\n\n".join(done.notes)), *self._lists(done)])
        self._offer("", "Close")
        if self._then:
            self.close()
            self._then()

    def _rows(self, problems: Iterable[Problem]) -> int:
        """In the file, where one may hold several problems."""
        table = load_op(self._op).table
        return len({table.parts(each)[0] for each in problems})

    def _gaps(self, done: Exported) -> list[str]:
        unswept = self.main.results.model.states()["not swept"]
        gaps = {"left without a row": self._rows(dict(done.missing)), "not swept yet": unswept}
        return [f"{number:,} {words}" for words, number in gaps.items() if number]

    def _lists(self, done: Exported) -> list[Listing | Text]:
        missing = len(done.missing)
        items: Sequence[Change | tuple[Problem, str]] = (*done.missing, *done.changes, *done.kept)

        def cells(at: int) -> tuple[object, ...]:
            return _cells(items[at], "no row" if at < missing else "kept")

        rows = Listing("Rows", ("shape", "row", "before", "after", "note"), range(len(items)), cells)
        return [rows, findings_page("Findings", done.findings)] if done.findings else [rows]


def _cells(item: Change | tuple[Problem, str], fate: str) -> tuple[object, ...]:
    if not isinstance(item, Change):
        return item[0], fate, "", "", item[1]
    note = item.captures and f"captures {item.captures}"
    return item.problem, item.fate, item.before or item.displaces, item.after, note
