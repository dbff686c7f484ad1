"""Tables > Contribute to AITER."""

from pathlib import Path

from PySide6.QtWidgets import QLineEdit

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.workflows.contribute import ModelFiles, contribute, model_files_in
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import PathField
from workbench.ui.dialogs.pages import TextPage

_PURPOSE = (
    "Writes the ticked rows that are shown to a model's tuned and untuned CSVs under model_configs, without the "
    "shapes that AITER's other tables already have. It also makes a before-and-after table for the pull request."
)


class ContributeDialog(Dialog):
    """Writes a model's tuned and untuned CSVs, and the text for their pull request."""

    TITLE, PURPOSE, VERB = "Contribute to AITER", _PURPOSE, "Preview"

    def build(self) -> None:
        self.name = QLineEdit(placeholderText="such as llama70B")
        self.name.setAccessibleName("Model")
        self.folder = PathField("Folder", "your checkout of AITER, or any folder", ())
        self.add(self.name, self.folder)

    def prepare(self) -> None:
        self.folder.follow(self.workspace.local_options.aiter or Path.cwd())

    def act(self) -> None:
        self.workspace.export_command(Path())  # refused now, and not after the search for AITER's tables
        op = self.workspace.op
        name, folder, open_tree = self.name.text().strip(), self.folder.required(), self.tree_opener()
        if not name:
            raise UserError("Fill in “Model” first.")
        self.work("Finding AITER's tables…", lambda: model_files_in(op, folder, name, open_tree), self._export)

    def _export(self, files: ModelFiles) -> None:
        command = self.workspace.export_command(files.tuned, files.export_options())
        self.workspace.begin_export(command, lambda: self._finish(command.problems or (), files))

    def _finish(self, problems: tuple[Problem, ...], files: ModelFiles) -> None:
        self.present()
        held = self.workspace.hold_results()

        def job() -> str | None:
            with held as board:
                return contribute(board, problems, files) if board and files.tuned.exists() else None

        def done(markdown: str | None) -> None:
            if markdown is None:
                raise UserError("There is nothing to contribute: the export added none of these rows.")
            page = TextPage("For the pull request", markdown)
            self.show_outcome("good", "The model's files are ready.", [str(files.tuned), str(files.untuned)], [page])

        self.work("Writing…", job, done)
