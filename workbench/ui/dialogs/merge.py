"""Tables > Merge."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QWidget

from engine.core.errors import UserError
from engine.export.merge import merge_files
from engine.export.merge_options import Merged, MergeOptions
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import (
    CONFIGS,
    TABLES,
    PathField,
    aiter_field,
    dtype_choice,
    gpu_choice,
    op_choice,
    typed_path,
)
from workbench.ui.dialogs.pages import TablePage
from workbench.ui.support.widgets import FileMode, button, file_dialog, label, row

_PURPOSE = (
    "Combines tuned tables into one, with a single row for each shape. A later table's row replaces an earlier one "
    "only if it is more than 3 % faster. If the output exists, it counts as the first table, and is backed up."
)


class MergeDialog(Dialog):
    """Merges several tuned tables into one, with a preview before anything is written."""

    TITLE, PURPOSE, VERB = "Merge tables", _PURPOSE, "Preview"

    def build(self) -> None:
        self._previewed = False
        self.tables = QPlainTextEdit(
            placeholderText="one per line: tuned CSVs, or files and folders of Triton configs", tabChangesFocus=True
        )
        self.tables.setObjectName("field")
        self.tables.setFixedHeight(3 * self.fontMetrics().height() + 16)
        self.add_tables = button("Add…", "", self._ask_for_tables)
        self.add_tables.setAutoDefault(False)
        self.output = PathField("Output", "a new or an existing CSV, or a folder for Triton configs", new=True)
        self.add_tables.setFixedWidth(self.output.browse.sizeHint().width())
        self.gpu = gpu_choice("ask if needed", "For tables that have no GPU columns")
        self.dtype = dtype_choice("ask if needed", "For tables that have no dtype column")
        self.over_shipped = QCheckBox("Start from the rows that AITER ships, to make a complete table for deployment")
        self.op = op_choice("ask if needed", "For tables whose op cannot be told from their kernel names")
        self.force = QCheckBox("Also take measured rows that may be slower than the rows they replace")
        self.aiter = aiter_field()
        listed, gap = row(self.tables, self.add_tables), QWidget()
        listed.setAlignment(self.add_tables, Qt.AlignmentFlag.AlignTop)
        self.form.addRow(label("Tables"), listed)
        self.add(self.output)
        boxes = self.gpu, self.dtype, self.op
        choices = (part for box in boxes for part in (label(box.accessibleName(), "dim"), box, 6))
        self.form.addRow(label("If a table omits its"), row(*choices, gap, stretch=gap))
        self.add(self.over_shipped, self.aiter, self.force)
        for edit in (self.tables, self.output.edit, self.aiter.edit):
            edit.textChanged.connect(self._edited)
        for signal in (*(box.activated for box in boxes), self.over_shipped.toggled, self.force.toggled):
            signal.connect(self._edited)
        self._edited()

    def prepare(self) -> None:
        self.aiter.follow(self.workspace.local_options.aiter)
        if self.table_in_use and not self.tables.toPlainText():
            self.tables.setPlainText(str(self.table_in_use))

    def begin_over_shipped(self, table: Path, output: Path, op: str) -> None:
        """Preview the merge that makes an exported table whole."""
        self.present()
        if not self.working:
            self.tables.setPlainText(str(table))
            self.output.set_path(output)
            self.op.setCurrentText(op)
            self.over_shipped.setChecked(True)
            self.try_action(self.act)

    def act(self) -> None:
        paths = list(filter(None, map(typed_path, self.tables.toPlainText().splitlines())))
        if not paths:
            raise UserError("Add the tables to merge first.")
        output, preview, over = self.output.required(), not self._previewed, self.over_shipped.isChecked()
        assumed = self.gpu.value, self.dtype.value, self.op.value
        options = MergeOptions(*assumed, self.aiter.path, over, force=self.force.isChecked(), preview=preview)
        self._set_previewed(False)
        self.work("Merging…", partial(merge_files, paths, output, options), partial(self._show, output, preview))

    def _show(self, output: Path, preview: bool, merged: Merged) -> None:
        state = "Nothing has been written yet." if preview else f"Wrote {output}"
        details = [state if merged.changed else f"{output} already has all of these rows.", *merged.notes]
        if preview and merged.changed and self.over_shipped.isChecked() and output.exists():
            details.append("The output is rewritten from scratch: its present rows will be only in its backup.")
        if merged.backup:
            details.append(f"The previous version is in {merged.backup}")
        pages = [
            TablePage(fate.capitalize(), ("row",), lines, lambda line: (line,))
            for fate, lines in merged.account.items()
            if lines
        ]
        tone = "warning" if merged.left_out else "plain" if preview else "good"
        self.show_outcome(tone, merged.summary, details, pages)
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

        file_dialog(self, "Tables to merge", (*TABLES, *CONFIGS), take, FileMode.ExistingFiles).open()
