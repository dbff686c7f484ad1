"""File > Export every candidate."""

from collections.abc import Callable
from pathlib import Path

from engine.export.listings import write_all_results
from engine.session.boards import Boards
from engine.workflows.export import board_of
from workbench.ui.dialogs.one_file import OneFileDialog
from workbench.ui.support.widgets import Dropdown

_PURPOSE = "Writes a CSV with a row for each candidate that was tried: its time and its source, or why it failed."


class CandidatesDialog(OneFileDialog):
    """Writes what `-o2` writes. Each op has columns of its own, so a file is of one op."""

    TITLE, PURPOSE, FILTER = "Export every candidate", _PURPOSE, "Lists of results (*.csv)"

    @property
    def ending(self) -> str:
        return f"-{self.op.currentText()}" * (self.op.count() > 1) + "-candidates.csv"

    def build(self) -> None:
        self.op = Dropdown("op", "Each op has columns of its own, so a file is of one op", [])
        self.op.activated.connect(self.suggest_name)
        self.add(self.op)
        super().build()

    def prepare(self) -> None:
        self.op.clear()
        self.op.addItems(self.workspace.shown_ops)
        self.op.setCurrentText(self.workspace.op.name)
        self.form.setRowVisible(self.op, self.op.count() > 1)
        super().prepare()

    def writer(self, path: Path) -> Callable[[Boards], None]:
        op = self.op.currentText() or None

        def write(boards: Boards) -> None:
            board = board_of(boards, op)
            write_all_results(board, board.plans, path)

        return write
