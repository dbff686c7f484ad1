"""The result table with its filter, and the export of the rows that it shows."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit

from engine.commands import Choose, Export, LeaveOut
from engine.events import Exported
from workbench.ui.banner import Banner
from workbench.ui.results_model import ResultsModel
from workbench.ui.results_table import ResultsTable
from workbench.ui.shapes_model import ShapesModel
from workbench.ui.text import count, tooltip
from workbench.ui.widgets import Panel, button, file_dialog, label, row

_ESTIMATES = (
    "The kernels are verified, but no GPU has timed them. With “allow estimates” ticked, their rows are written with "
    "us, tflops and bw left empty, and never displace a measured row."
)


class ResultsPanel(Panel):
    commanded = Signal(object)

    def __init__(self, shapes: ShapesModel) -> None:
        super().__init__()
        self._shapes = shapes
        self._tables: dict[str, Path] = {}  # where each op was last exported to
        self._unswept = 0  # rows shown at the last export that the engine has never heard of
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

    def export(self) -> None:
        board = self.model.board
        if board is None or not any(problem in board.plans for problem in self.model.problems):
            self.banner.say("warning", "None of the rows shown has been swept, so there is nothing to export.")
        elif board.setup.source == "estimated" and not self.allow_estimates.isChecked():
            self.banner.say("warning", "These latencies are estimates: tick “allow estimates” to export.", [_ESTIMATES])
        else:
            self._ask_where(self._tables.get(board.op.name), Path(board.op.table_name))

    def show_exported(self, done: Exported) -> None:
        parts = [f"Wrote {count(len(done.written), 'row')} to {', '.join(map(str, done.files))}"]
        if not done.files:
            parts = ["No file was changed"]
        if done.kept:
            parts.append(f"{len(done.kept):,} kept as before")
        if done.missing:
            parts.append(f"{len(done.missing):,} left without a row")
        if self._unswept:
            parts.append(f"{self._unswept:,} not swept yet")
        details = [
            *(f"{problem} has no row: {why}" for problem, why in done.missing[:50]),
            *done.notes,
            *(f"{problem}: {why}" for problem, why in done.kept[:50]),
        ]
        self.banner.say("warning" if done.missing or self._unswept else "good", " · ".join(parts), details)

    def _ask_where(self, last: Path | None, default: Path) -> None:
        """A tuned CSV is one file. Other configs are several, named by AITER's rules, so they go into a folder."""
        dialog = file_dialog(self, "", [f"AITER's tables (*{default.suffix})"], lambda paths: self._write(paths[0]))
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
        dialog.setLabelText(QFileDialog.DialogLabel.Accept, "Export")
        dialog.open()

    def _write(self, path: Path) -> None:
        if board := self.model.board:
            swept = tuple(problem for problem in self.model.problems if problem in board.plans)
            self._tables[board.op.name], self._unswept = path, len(self.model.problems) - len(swept)
            self.banner.clear()
            self.commanded.emit(Export(path, self.allow_estimates.isChecked(), swept))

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
        self.summary.setText(" · ".join(parts))
        self.table.empty_text = "No row matches the filter." if listed else "Each shape gets a row here."
        self.export_button.setEnabled(shown > tally["not swept"])
        self.allow_estimates.setVisible(board is None or board.setup.source == "estimated")
        if not shown:
            self.table.viewport().update()
