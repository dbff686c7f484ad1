"""The form fields that several dialogs use."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QWidget

from engine.core.errors import UserError
from engine.core.targets import amd_targets
from engine.ops import NAMES, load_op
from engine.tables.format import JsonFormat
from workbench.ui.support.advice import FORCE
from workbench.ui.support.widgets import Dropdown, FileMode, button, file_dialog, row

TABLES = ("Tuned tables (*.csv)",)
CONFIGS = ("Triton configs (*.json)",)


class PathField(QWidget):
    """A path to type or to browse for. With no `filters` it is a folder's; a `new` file need not exist."""

    def __init__(self, name: str, hint: str, filters: Sequence[str] = TABLES, new: bool = False) -> None:
        super().__init__()
        self._new = new
        self._followed: Path | None = None
        self.edit = QLineEdit(placeholderText=hint)
        self.browse = button("Browse…", "", lambda: self._browse(filters))
        self.browse.setAutoDefault(False)
        for part in (self, self.edit):
            part.setAccessibleName(name)
        self._row = row(self.edit, self.browse)
        self.setLayout(self._row)

    @property
    def path(self) -> Path | None:
        return typed_path(self.edit.text())

    def required(self) -> Path:
        if self.path is None:
            raise UserError(f"Fill in “{self.accessibleName()}” first.")
        return self.path

    def set_path(self, path: Path | None) -> None:
        self.edit.setText(str(path or ""))

    def suggest(self, path: Path | None) -> None:
        if self.path is None:
            self.set_path(path)

    def follow(self, path: Path | None) -> None:
        """Take a path that is chosen elsewhere, each time that it changes. Until then, what was typed here stays."""
        if path != self._followed:
            self._followed = path
            self.set_path(path)

    def offer_folders(self) -> None:
        """Add a button that browses for a folder, since Qt's dialog takes either files or folders."""
        folder = button("Folder…", "", lambda: self._browse(()))
        folder.setAutoDefault(False)
        self._row.addWidget(folder)

    def _browse(self, filters: Sequence[str]) -> None:
        mode = FileMode.AnyFile if self._new else FileMode.ExistingFile if filters else FileMode.Directory
        dialog = file_dialog(self, self.accessibleName(), filters, lambda paths: self.set_path(paths[0]), mode)
        dialog.setLabelText(QFileDialog.DialogLabel.Accept, "Choose")
        dialog.selectFile(self.edit.text())
        dialog.open()


def typed_path(text: str) -> Path | None:
    text = text.strip()
    return Path.home() / text[2:] if text.startswith("~/") else Path(text) if text else None


def aiter_field() -> PathField:
    return PathField("AITER folder", "the installed AITER", ())


def force_box() -> QCheckBox:
    return QCheckBox(f"{FORCE}: also write rows that may be slower than what AITER runs now")


def gpu_choice(unset: str, tip: str) -> Dropdown:
    return Dropdown("GPU", tip, [(unset, None), *((str(card), card) for card in amd_targets())])


def dtype_choice(unset: str, tip: str) -> Dropdown:
    return Dropdown("dtype", tip, [(unset, None), ("int8", "int8"), ("fp8", "fp8")])


def op_choice(unset: str, tip: str) -> Dropdown:
    read = (op.name for op in map(load_op, NAMES) if op.table.aiter or isinstance(op.table, JsonFormat))
    return Dropdown("op", tip, [(unset, None), *((name, name) for name in read)])
