"""File > Export, once a file has been chosen."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt

from engine.core.commands import Export, ExportOptions
from engine.core.errors import UserError
from engine.core.events import FATES, Change, Exported, Failed, NextStep, Previewed
from engine.core.model import Problem
from engine.core.text import counted
from engine.ops import load_op
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import force_box
from workbench.ui.dialogs.merge import MergeDialog
from workbench.ui.dialogs.pages import Page, TablePage, TextPage, findings_page
from workbench.ui.dialogs.steps import StepsPage, Task, open_on_desktop
from workbench.ui.support.advice import for_window


class ExportDialog(Dialog):
    """Previews an export, then writes it. It is modal, so that no row can be edited between the two."""

    TITLE, VERB = "Export", "Write"

    def build(self) -> None:
        self.setWindowModality(Qt.WindowModality.WindowModal)
        self._plan: Exported | None = None
        self.force = force_box()
        self.force.clicked.connect(self._preview)
        self.form.addRow(self.force)
        self.folder_button = self.add_button("Open the folder", "", self._open_folder)
        self.merge: MergeDialog | None = None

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
            self.offer("Preview again", "Close")
            self.show()

    @property
    def _export_options(self) -> ExportOptions:
        return replace(self._command.export_options, force=self.force.isChecked())

    def _preview(self) -> None:
        self.clear()
        self.folder_button.hide()
        self.offer("Write", "Cancel")
        self.set_working("Working out what would change…")
        self.workspace.post(replace(self._command, export_options=replace(self._export_options, preview=True)))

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
        pages = [*self._lists(plan), *_notes(plan)]
        tone = "warning" if plan.missing or plan.findings else "plain"
        self.show_outcome(tone, " · ".join(parts + self._gaps(plan)), details, pages)
        self.offer("Write" if plan.files else "Use the table unchanged" if plan.kept else "", "Cancel")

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
        steps = [StepsPage("Next steps", [*map(self._task, done.steps)])] if done.steps else []
        self.show_outcome(tone, headline, details, [*steps, *_notes(done), *self._lists(done)])
        self.folder_button.setVisible(bool(done.files))
        self.offer("", "Close")
        if self._then:
            self.close()
            self._then()

    def _task(self, step: NextStep) -> Task:
        if step.merged:
            text = f"{step.text}, merge it over them into {step.merged.name}."
            return Task(text, verb="Merge over the shipped tables…", run=partial(self._merge, step.merged))
        where = ", in the shell that starts the server" * step.command.startswith("export ")
        return Task(f"{step.text}{where}:" if step.command else step.text, step.command)

    def _merge(self, output: Path) -> None:
        """The dialog is this one's child, so that the remaining steps are still there when it is closed."""
        self.merge = self.merge or MergeDialog(self, self.workspace)
        self.merge.begin_over_shipped(self._command.path, output, self._op)

    def _open_folder(self) -> None:
        path = self._command.path
        open_on_desktop(path if path.is_dir() else path.parent)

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


def _notes(done: Exported) -> list[Page]:
    steps = {note for step in done.steps for note in step.notes}
    notes = [for_window(note) for note in done.notes if note not in steps]
    return [TextPage("Notes", "\n\n".join(notes))] if notes else []


def _cells(item: Change | tuple[Problem, str], fate: str) -> tuple[object, ...]:
    if not isinstance(item, Change):
        return item[0], fate, "", "", item[1]
    note = item.captures and f"captures {item.captures}"
    return item.problem, item.fate, item.before or item.displaces, item.after, note
