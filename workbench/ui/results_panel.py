"""The result table with its filter, and the export of the rows that it shows."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit

from engine.commands import Choose, Export, LeaveOut
from engine.errors import UserError
from engine.model import Problem
from workbench.ui.banner import Banner
from workbench.ui.results_model import ResultsModel
from workbench.ui.results_table import ResultsTable
from workbench.ui.shapes_model import ShapesModel
from workbench.ui.text import tooltip
from workbench.ui.widgets import Panel, button, file_dialog, label, row

_ESTIMATES = (
    "The kernels are verified, but no GPU has timed them. With “allow estimates” ticked, their rows are written with "
    "us, tflops and bw left empty, and never displace a measured row."
)


class ResultsPanel(Panel):
    commanded = Signal(object)
    export_asked = Signal(object)  # an Export, still to be previewed

    def __init__(self, shapes: ShapesModel) -> None:
        super().__init__()
        self._shapes = shapes
        self._table: Path | None = None  # the one in use
        self.model = ResultsModel(shapes)
        self.table = ResultsTable(self.model)
        self.banner = Banner(lines=8)
        self.summary = label(style="dim", shrinks=True)
        self.blocker = label(style="blocker", shrinks=True)
        self.blocker.setWordWrap(True)
        self.filter = QLineEdit(placeholderText="Filter: 8192 fp8, blocked…", clearButtonEnabled=True)
        self.filter.setAccessibleName("Filter")
        self.filter.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 28))
        self.allow_estimates = QCheckBox("allow estimates")
        self.allow_estimates.setToolTip(tooltip(_ESTIMATES))
        self.export_button = button("Export…", "Write the ticked rows that are shown into AITER's table", self.export)
        tools = (self.filter, 10, self.allow_estimates, 4, self.export_button)
        self.body.addLayout(row(label("Results", "heading"), self.summary, *tools, stretch=self.summary))
        self.body.addWidget(self.banner)
        self.body.addWidget(self.table, 1)
        self.body.addWidget(self.blocker)
        self.table.picked.connect(self._explain)
        self.filter.textChanged.connect(self.model.filter)
        self.allow_estimates.toggled.connect(self.banner.clear)
        self.model.updated.connect(self._summarise)
        self.model.ticked.connect(lambda problem, ticked: self.commanded.emit(LeaveOut(problem, not ticked)))
        self.table.chosen.connect(lambda problem, candidate: self.commanded.emit(Choose(problem, candidate)))

    def show_table(self, path: Path | None) -> None:
        if path != self._table:
            self._table = path
            self._summarise()

    def exportable(self) -> tuple[Problem, ...]:
        """The rows shown that have been swept. Raise `UserError` if an export of them would be pointless."""
        board = self.model.board
        swept = tuple(problem for problem in self.model.problems if problem in board.plans) if board else ()
        if not (board and swept):
            raise UserError("None of the rows shown has been swept, so there is nothing to export.")
        if board.setup.source == "estimated" and not self.allow_estimates.isChecked():
            raise UserError(f"These latencies are estimates: tick “allow estimates” to export.\n{_ESTIMATES}")
        return swept

    def export(self, path: Path | None = None) -> None:
        try:
            problems = self.exportable()
        except UserError as error:
            headline, *details = str(error).splitlines()
            self.banner.say("warning", headline, details)
            return
        if path is None:
            self._ask_where(self._table, Path(self._shapes.op.table_name))
        else:
            self.banner.clear()
            self.export_asked.emit(Export(path, self.allow_estimates.isChecked(), problems))

    def _ask_where(self, last: Path | None, default: Path) -> None:
        """A tuned CSV is one file. Other configs are several, named by AITER's rules, so they go into a folder."""
        dialog = file_dialog(self, "", [f"AITER's tables (*{default.suffix})"], lambda paths: self.export(paths[0]))
        if default.suffix == ".csv":
            dialog.setWindowTitle("Export to a new table, or update an existing one")
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
            dialog.setDefaultSuffix(default.suffix)
            dialog.selectFile(str(last or default))
        else:
            dialog.setWindowTitle("Export to a folder, updating any configs that it holds")
            dialog.setFileMode(QFileDialog.FileMode.Directory)
            dialog.setDirectory(str(last or Path.cwd()))
        dialog.setLabelText(QFileDialog.DialogLabel.Accept, "Preview")
        dialog.open()

    def _explain(self) -> None:
        """The current row's blocker in full, since its cell may be too narrow."""
        current = self.table.current_row()
        self.blocker.setVisible(current is not None and self.model.line(current.problem).state == "blocked")
        if current:
            self.blocker.setText(f"{current.problem} cannot be exported: {current.blocker}")

    def _summarise(self) -> None:
        self._explain()
        board, tally = self.model.board, self.model.tally()
        shown, listed = len(self.model.problems), len(self._shapes.problems)
        parts = [f"{shown:,} of {listed:,} shown"] if shown < listed else []
        parts += [f"{number:,} {state}" for state, number in sorted(tally.items())]
        parts += [f"sweeps race the kernels of {self._table.name}"] if self._table else []
        self.summary.setText(" · ".join(parts))
        self.table.empty_text = "No row matches the filter." if listed else "Each shape gets a row here."
        self.export_button.setEnabled(shown > tally["not swept"])
        self.allow_estimates.setVisible(board is None or board.setup.source == "estimated")
        if not shown:
            self.table.viewport().update()
