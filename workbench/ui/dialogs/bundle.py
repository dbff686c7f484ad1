"""File > Export, for a workload."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from threading import Event

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFileDialog

from engine.audit.summary import row_of
from engine.bundle.deploying import ENV
from engine.bundle.folder import REPORT, is_bundle
from engine.core.commands import ExportBundle
from engine.core.errors import MissingOption, UserError
from engine.core.events import Bundled, Failed
from engine.core.outcomes import Outcome, count_fates, has_gaps
from engine.core.text import counted
from engine.export.policy import OVERRIDE
from engine.export.report import ONLY_ESTIMATED
from engine.report.gains import gain_of
from engine.workflows.compare import Comparison
from engine.workflows.validate import trial_here
from engine.workflows.validate_bundle import validatable, validate_bundle
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.compare import pairs_page
from workbench.ui.dialogs.fields import force_box
from workbench.ui.dialogs.pages import Page, TablePage, TextPage
from workbench.ui.dialogs.steps import StepsPage, Task, open_on_desktop
from workbench.ui.support.advice import for_window
from workbench.ui.support.text import marked
from workbench.ui.support.widgets import FileMode, copy_text, file_dialog

_ESTIMATES = "Allow estimates: write rows whose output was checked, but which no GPU has timed"
_COMPARE = "Time AITER's own ops on this machine, as shipped and with this bundle. It may build for minutes first."
_FIRST = ("failed", "held back", "unsupported", "written", "kept")


class BundleDialog(Dialog):
    """Writes a workload's bundle. It waits at the preview only if there is something to decide."""

    TITLE, VERB = "Export the bundle", "Write"

    def build(self) -> None:
        self.setWindowModality(Qt.WindowModality.WindowModal)
        self._command, self._stop = ExportBundle(Path()), Event()
        self._done: Bundled | None = None
        self._previewed = self._may_go_on = False
        self.allow_estimates, self.force = QCheckBox(_ESTIMATES), force_box()
        for box in (self.allow_estimates, self.force):
            box.clicked.connect(self._preview)
            self.form.addRow(box)
        self.report_button = self.add_button("Open the report", "", lambda: open_on_desktop(self._path / REPORT))
        self.folder_button = self.add_button("Open the folder", "", lambda: open_on_desktop(self._path))
        self.source_button = self.add_button(f"Copy “source {ENV}”", "For the server's shell", self._copy_source)
        self.compare_button = self.add_button("Time in AITER", _COMPARE, self._compare)
        self.stop_button = self.add_button("Stop", "Stop the timing", self._stop.set)

    def set_working(self, step: str) -> None:
        super().set_working(step)
        self.compare_button.setEnabled(not self.working)
        self.stop_button.hide()

    def ask_where(self, name: str) -> None:
        """Ask for a folder. One that holds other files gets the bundle as a folder inside it, after `name`."""

        def take(paths: list[Path]) -> None:
            self.begin(ExportBundle(_bundle_in(paths[0], name)))

        dialog = file_dialog(self.parentWidget() or self, "Folder for the bundle", (), take, FileMode.Directory)
        dialog.setLabelText(QFileDialog.DialogLabel.Accept, "Export")
        if self._path != Path():
            dialog.setDirectory(str(self._path.parent))
        dialog.open()

    def begin(self, command: ExportBundle) -> None:
        self.present()
        if not self.working:
            self._command = command
            self.purpose.setText(str(command.path))
            self.allow_estimates.setChecked(command.allow_estimates)
            self.force.setChecked(False)
            for box in (self.allow_estimates, self.force):
                box.hide()
            self._preview()
            self._may_go_on = True

    def act(self) -> None:
        if self._previewed:
            self._post("Writing…", preview=False)
        else:
            self._preview()

    def take(self, event: Bundled | Failed) -> None:
        may_go_on, self._may_go_on = self._may_go_on and self.isVisible(), False
        self.set_working("")
        self._previewed = isinstance(event, Bundled) and event.preview
        if isinstance(event, Failed):
            self.fail(UserError(event.message))
            self.offer("Preview again", "Close")
            self.show()
        elif not event.preview:
            self._show_done(event)
        elif (doubts := self._doubts(event)) or not may_go_on:
            self._show_plan(event, doubts)
        else:
            self.act()

    @property
    def _path(self) -> Path:
        return self._command.path

    def _preview(self) -> None:
        self.clear()
        self._show_buttons(None)
        self.offer("Write", "Cancel")
        self._post("Working out what the bundle would hold…", preview=True)

    def _post(self, step: str, preview: bool) -> None:
        options = replace(self._command.export_options, force=self.force.isChecked(), preview=preview)
        self.set_working(step)
        self.close_button.setText("Cancel" if preview else "Close")
        self.workspace.post(ExportBundle(self._path, self.allow_estimates.isChecked(), options))

    def _doubts(self, plan: Bundled) -> list[str]:
        """Why the user should look before it is written."""
        doubts = {
            "The sweep is still running, so these are the best so far.": self.workspace.busy,
            "It replaces the bundle that is there, which is kept beside it if it differs.": is_bundle(plan.path),
            "It would have no new row, so there would be nothing to deploy.": not count_fates(plan.outcomes)["written"],
        }
        return [text for text, applies in doubts.items() if applies]

    def _show_plan(self, plan: Bundled, doubts: list[str]) -> None:
        self._offer_boxes(plan)
        tone = "warning" if doubts or has_gaps(plan.outcomes) else "plain"
        details = ["Nothing has been written yet.", *doubts, *_gain(plan)]
        self.show_outcome(tone, _counts(plan, "to be written"), details, _lists(plan))
        self.offer("Write", "Cancel")

    def _show_done(self, done: Bundled) -> None:
        self._offer_boxes(done)
        tone, headline = "warning" if has_gaps(done.outcomes) else "good", f"Wrote {_counts(done, f'to {done.path}')}"
        self.show_outcome(tone, headline, _gain(done), [*_steps(done), *_lists(done)])
        self.workspace.show_above_results(tone, headline)
        self._show_buttons(done)
        self.offer("", "Close")

    def _offer_boxes(self, bundled: Bundled) -> None:
        """Each is offered only where it would change something."""
        reasons = {each.reason for each in bundled.outcomes}
        for box, words in ((self.allow_estimates, ONLY_ESTIMATED), (self.force, OVERRIDE)):
            box.setVisible((box.isChecked() and bundled.preview) or any(words in each for each in reasons))

    def _show_buttons(self, done: Bundled | None) -> None:
        self._done = done
        self.compare_button.setVisible(done is not None and bool(validatable(done)) and _has_env(done))
        self.report_button.setVisible(done is not None)
        self.folder_button.setVisible(done is not None)
        self.source_button.setVisible(done is not None and _has_env(done))

    def _compare(self) -> None:
        done, background, stop = self._done, self.background, self._stop
        assert done
        if self.workspace.busy:
            raise UserError("A sweep is running, and would disturb the timing: stop it first.")
        report = background.reported.emit
        try:
            trial = trial_here(self.workspace.options, self.card, report, lambda: stop.is_set() or background.closing)
        except MissingOption as error:  # this dialog has no field for it
            raise UserError(f"The bundle is written, but {error.cause}.") from error
        stop.clear()
        self.work("Starting AITER…", lambda: validate_bundle(done, trial), lambda found: self._compared(done, *found))
        self.stop_button.show()

    def _compared(self, done: Bundled, comparison: Comparison, sound: bool) -> None:
        headline = f"In AITER, the bundle against what it ships: {comparison.summary}"
        pages = [pairs_page(comparison, "shipped", "bundle"), *_steps(done), *_lists(done)]
        self.show_outcome("good" if sound else "error", headline, comparison.notes, pages)

    def _copy_source(self) -> None:
        copy_text(line := f"source {shlex.quote(str(self._path.absolute() / ENV))}")
        self.step.setText(f"Copied: {line}")


def _bundle_in(folder: Path, name: str) -> Path:
    try:
        is_free = is_bundle(folder) or not any(folder.iterdir())
    except OSError:  # the engine says why
        return folder
    stem = re.sub(r"[^\w.]+", "-", name).strip("-.")[:60] or "workload"
    return folder if is_free and folder.resolve() != Path.cwd() else folder / f"{stem}-bundle"


def _has_env(bundled: Bundled) -> bool:
    return any(ENV in command for _, command in bundled.deploy)


def _steps(done: Bundled) -> list[Page]:
    steps = {"Deploy": done.deploy, "Undo": done.undo}
    return [StepsPage(title, [Task(*step) for step in some]) for title, some in steps.items() if some]


def _counts(bundled: Bundled, written: str) -> str:
    counts = count_fates(bundled.outcomes)
    others = (f"{count:,} {fate}" for fate, count in counts.items() if count and fate != "written")
    return " · ".join([f"{counted(counts['written'], 'row')} {written}", *others])


def _gain(bundled: Bundled) -> list[str]:
    gain = gain_of(bundled.outcomes) if count_fates(bundled.outcomes)["written"] else None
    return [f"Over the {counted(gain.entries, 'shape')} with a time on both sides: {gain}."] if gain else []


def _lists(bundled: Bundled) -> list[Page]:
    outcomes = sorted(bundled.outcomes, key=lambda each: _FIRST.index(each.fate))
    rows = TablePage("Rows", ("layer and op", "sizes", "fate", "speed-up", "kernel, or why not"), outcomes, _cells)
    files = TablePage("Files", ("file",), bundled.files, lambda name: (name,))
    return [rows, files, *([TextPage("Notes", for_window("\n\n".join(bundled.notes)))] if bundled.notes else [])]


def _cells(outcome: Outcome) -> tuple[object, ...]:
    entry, gain = outcome.audited.entry, gain_of([outcome]) if outcome.fate == "written" else None
    ratio = marked(f"{gain.ratio:.2f}×", gain.source == "estimated") if gain else ""
    what, sizes = (
        " · ".join(filter(None, (entry.layer, entry.op))),
        "{sizes} {dtype}".format_map(row_of(outcome.audited)),
    )
    return what, sizes, outcome.fate, ratio, outcome.kernel or outcome.reason
