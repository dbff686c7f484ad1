"""Several tables into one, with a preview before anything is written."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFileDialog, QPlainTextEdit, QWidget

from engine.errors import UserError
from engine.export.merge import Merged, MergeOptions, merge_files
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.fields import TABLES, PathField, aiter_field, dtype_choice, gpu_choice, op_choice, typed_path
from workbench.ui.dialogs.pages import Listing
from workbench.ui.support.widgets import button, file_dialog, label, row

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "Makes one table with each key once, under a header that has every column. A later table's row wins only if it is "
    "more than 3 % faster. If the output exists, its rows take part first, and it is backed up."
)


class MergeSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Merge tables", _PURPOSE, "Preview")
        self._previewed = False
        self.tables = QPlainTextEdit(placeholderText="one tuned CSV a line", tabChangesFocus=True)
        self.tables.setObjectName("field")
        self.tables.setFixedHeight(3 * self.fontMetrics().height() + 16)
        self.add_tables = button("Add…", "", self._ask_for_tables)
        self.add_tables.setAutoDefault(False)
        self.output = PathField("Output", "a new or an existing CSV", new=True)
        self.add_tables.setFixedWidth(self.output.browse.sizeHint().width())
        self.gpu = gpu_choice("ask if needed", "For rows whose header names no GPU")
        self.dtype = dtype_choice("ask if needed", "For rows whose header names no dtype")
        self.over_shipped = QCheckBox("remake a deployed table: lay these rows over those that AITER ships")
        self.op = op_choice("ask if needed", "For tables whose kernels do not tell their op")
        self.force = QCheckBox("take measured rows even where they may be slower than those they displace")
        self.aiter = aiter_field(main.selectors.local.aiter)
        listed, gap = row(self.tables, self.add_tables), QWidget()
        listed.setAlignment(self.add_tables, Qt.AlignmentFlag.AlignTop)
        self.form.addRow(label("Tables"), listed)
        self.add(self.output)
        choices = row(
            label("GPU", "dim"),
            self.gpu,
            6,
            label("dtype", "dim"),
            self.dtype,
            6,
            label("op", "dim"),
            self.op,
            gap,
            stretch=gap,
        )
        self.form.addRow(label("If a table omits its"), choices)
        self.add(self.over_shipped, self.aiter, self.force)
        for edit in (self.tables, self.output.edit, self.aiter.edit):
            edit.textChanged.connect(self._edited)
        for signal in (
            self.gpu.activated,
            self.dtype.activated,
            self.op.activated,
            self.over_shipped.toggled,
            self.force.toggled,
        ):
            signal.connect(self._edited)
        self._edited()

    def prepare(self) -> None:
        if self.table_in_use and not self.tables.toPlainText():
            self.tables.setPlainText(str(self.table_in_use))

    def act(self) -> None:
        paths = list(filter(None, map(typed_path, self.tables.toPlainText().splitlines())))
        if not paths:
            raise UserError("Add the tables to merge first.")
        output, preview, over = self.output.required(), not self._previewed, self.over_shipped.isChecked()
        options = MergeOptions(
            self.gpu.value,
            self.dtype.value,
            self.op.value,
            self.aiter.path,
            over,
            force=self.force.isChecked(),
            preview=preview,
        )
        self._set_previewed(False)
        self.work(
            "Merging…", lambda: merge_files(paths, output, options), lambda done: self._show(done, output, preview)
        )

    def _show(self, merged: Merged, output: Path, preview: bool) -> None:
        state = "Nothing has been written yet." if preview else f"Wrote {output}"
        details = [state if merged.changed else f"{output} has all of this already.", *merged.notes]
        if preview and merged.changed and self.over_shipped.isChecked() and output.exists():
            details.append("The output is made anew: the rows that it has now will be only in its backup.")
        if merged.backup:
            details.append(f"What was there before is in {merged.backup}")
        pages = [
            Listing(fate.capitalize(), ("row",), lines, lambda line: (line,))
            for fate, lines in merged.account.items()
            if lines
        ]
        self.tell("warning" if merged.left_out else "plain" if preview else "good", merged.summary, details, pages)
        self._set_previewed(preview and merged.changed)

    def _edited(self) -> None:
        self.form.setRowVisible(self.aiter, self.over_shipped.isChecked())
        self._set_previewed(False)
        self.clear()

    def _set_previewed(self, previewed: bool) -> None:
        self._previewed = previewed
        self.main_button.setText("Write" if previewed else "Preview")

    def _ask_for_tables(self) -> None:
        def take(paths: list[Path]) -> None:
            self.tables.appendPlainText("\n".join(map(str, paths)))

        dialog = file_dialog(self, "Tables to merge", TABLES, take)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.open()
