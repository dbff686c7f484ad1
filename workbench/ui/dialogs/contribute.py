"""A model's pair of files for AITER, and the text of its pull request."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QLineEdit

from engine.commands import Export
from engine.errors import UserError
from engine.model import Problem
from engine.tables.contribution import ModelFiles, contribute, model_files_in
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.fields import PathField
from workbench.ui.dialogs.pages import Text

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "Writes the ticked rows that are shown as a model's tuned and untuned pair under model_configs, leaving out the "
    "keys that AITER's other tables own, and gives you a before-and-after table for the pull request."
)


class ContributeSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Contribute to AITER", _PURPOSE, "Preview")
        self.name = QLineEdit(placeholderText="such as llama70B")
        self.name.setAccessibleName("Model")
        self.folder = PathField("Folder", "your checkout of AITER, or any folder", ())
        self.folder.set_path(main.selectors.local.aiter or Path.cwd())
        self.add(self.name, self.folder)

    def act(self) -> None:
        self.main.results.exportable()
        op = self.main.selectors.op
        name, folder, open_tree = self.name.text().strip(), self.folder.required(), self.tree_opener()
        if not name:
            raise UserError("Fill in “Model” first.")
        self.work("Finding AITER's tables…", lambda: model_files_in(op, folder, name, open_tree), self._export)

    def _export(self, files: ModelFiles) -> None:
        problems = self.main.results.exportable()
        command = Export(files.tuned, self.main.results.allow_estimates.isChecked(), problems, files.terms())
        self.main.tables.export.begin(command, lambda: self._finish(problems, files))

    def _finish(self, problems: tuple[Problem, ...], files: ModelFiles) -> None:
        self.present()
        board = self.main.feed.board
        if board is None:
            return
        held = self.main.feed.hold()

        def job() -> str | None:
            with held:
                return contribute(board, problems, files) if files.tuned.exists() else None

        def done(markdown: str | None) -> None:
            if markdown is None:
                raise UserError("There is nothing to contribute: none of these rows belongs in a new table.")
            paths = [str(files.tuned), str(files.untuned)]
            self.tell("good", "The model's files are ready.", paths, [Text("For the pull request", markdown)])

        self.work("Writing…", job, done)
