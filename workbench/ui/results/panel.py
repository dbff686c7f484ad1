"""The Results panel."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QToolButton

from engine.core.commands import DEFAULT_EXPORT, Export, ExportOptions
from engine.core.errors import UserError
from engine.core.model import Problem
from engine.core.text import counted
from engine.tables.format import JsonFormat
from workbench.ui.results.model import ResultsModel
from workbench.ui.results.table import ResultsTable
from workbench.ui.shapes.model import ShapesModel
from workbench.ui.support import theme
from workbench.ui.support.banner import Banner
from workbench.ui.support.text import figure, marked, tooltip
from workbench.ui.support.widgets import FileMode, Panel, button, file_dialog, label, row

_ESTIMATES = (
    "The kernels are verified, but no GPU has timed them. With “allow estimates” ticked, their rows are written with "
    "us, tflops and bw left empty, and never replace a measured row."
)


class ResultsPanel(Panel):
    """The results table with its filter, its totals and the Export button."""

    export_asked = Signal(object)  # an Export, still to be previewed

    def __init__(self, shapes: ShapesModel) -> None:
        super().__init__()
        self._shapes = shapes
        self._table: Path | None = None  # the one in use
        self._folder = Path()  # of the last export
        self.model = ResultsModel(shapes)
        self.model.setParent(self)
        self.table = ResultsTable(self.model)
        self.banner = Banner(lines=8)
        self.summary = label(style="dim", shrinks=True)
        self.total = label(style="badge")
        self.blocker = label(style="blocker", shrinks=True)
        self.blocker.setWordWrap(True)
        self.filter = QLineEdit(placeholderText="Filter: 8192 fp8, blocked…", clearButtonEnabled=True)
        self.filter.setAccessibleName("Filter")
        self.filter.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 24))
        self.allow_estimates = QCheckBox("allow estimates")
        self.allow_estimates.setToolTip(tooltip(_ESTIMATES))
        self.export_button = button("Export…", "Write the ticked rows that are shown into a tuned table", self.export)
        tools = (self.filter, 6, self.allow_estimates, self.export_button)
        self._bar = row(label("Results", "heading"), self.total, self.summary, *tools, stretch=self.summary)
        self.body.addLayout(self._bar)
        self.body.addWidget(self.banner)
        self.body.addWidget(self.table, 1)
        self.body.addWidget(self.blocker)
        self.table.picked.connect(self._explain)
        self.filter.textChanged.connect(self.model.filter)
        self.allow_estimates.toggled.connect(self.banner.clear)
        self.model.updated.connect(self._summarise)
        self.total.hide()

    def add_tool(self, action: QAction) -> None:
        """Add a button for this action, before the filter."""
        made = QToolButton()
        made.setObjectName("tool")
        made.setDefaultAction(action)
        self._bar.insertWidget(self._bar.indexOf(self.filter), made)

    def show_table(self, path: Path | None) -> None:
        if path != self._table:
            self._table = path
            self._summarise()

    def export_command(
        self, path: Path, export_options: ExportOptions = DEFAULT_EXPORT, problems: tuple[Problem, ...] = ()
    ) -> Export:
        """An export of `problems`, or else of the swept rows that are shown. `UserError` if those cannot be written."""
        return Export(path, self.allow_estimates.isChecked(), problems or self._exportable(), export_options)

    def export(self, path: Path | None = None) -> None:
        try:
            command = self.export_command(path or Path())
        except UserError as error:
            headline, *details = str(error).splitlines()
            self.banner.show_message("warning", headline, details)
            return
        if path is None:
            self._ask_where()
        else:
            self._folder = path.parent
            self.banner.clear()
            self.export_asked.emit(command)

    def _exportable(self) -> tuple[Problem, ...]:
        board = self.model.board
        swept = tuple(filter(board.plans.__contains__, self.model.problems)) if board else ()
        if not (board and swept):
            raise UserError("None of the rows shown has been swept, so there is nothing to export.")
        if board.setup.source == "estimated" and not self.allow_estimates.isChecked():
            raise UserError(f"These latencies are estimates: tick “allow estimates” to export.\n{_ESTIMATES}")
        return swept

    def _ask_where(self) -> None:
        """A tuned CSV is one file. Other configs are several, named by AITER's rules, so they go into a folder."""
        last, default = self._table, Path(self._shapes.op.table.file_name)
        filters = [f"Tuned tables (*{default.suffix})"]
        ask = partial(file_dialog, self, filters=filters, chosen=lambda paths: self.export(paths[0]))
        if isinstance(self._shapes.op.table, JsonFormat):
            dialog = ask("Export to a folder, updating any configs that it holds", mode=FileMode.Directory)
            dialog.setDirectory(str((last or self._folder).absolute()))
        else:
            dialog = ask("Export to a new table, or update an existing one", mode=default.suffix)
            dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
            dialog.selectFile(str((last or self._folder / default).absolute()))
        dialog.setLabelText(QFileDialog.DialogLabel.Accept, "Preview")
        dialog.open()

    def _explain(self) -> None:
        """Show in full why the current row is blocked, since its cell may be too narrow."""
        current = self.table.current_row()
        self.blocker.setVisible(current is not None and self.model.row_text(current.problem).state == "blocked")
        if current:
            self.blocker.setText(f"{current.problem} cannot be exported: {current.blocker}")

    def _summarise(self) -> None:
        self._explain()
        board, states = self.model.board, self.model.states()
        shown, listed = len(self.model.problems), len(self._shapes.problems)
        parts = [f"{shown:,} of {listed:,} shown"] if shown < listed else []
        parts += [f"{number:,} {state}" for state, number in sorted(states.items())]
        parts += [f"later sweeps also try the kernels in {self._table.name}"] if self._table else []
        self.summary.setText(" · ".join(parts))
        self.table.empty_text = "No row matches the filter." if listed else "Each shape gets a row here."
        self.export_button.setEnabled(shown > states["not swept"])
        self.allow_estimates.setVisible(board is None or board.setup.source == "estimated")
        self._show_total()
        if not shown:
            self.table.viewport().update()

    def _show_total(self) -> None:
        board, totals = self.model.board, self.model.totals
        name, total = ("AITER", totals.over_aiter) if totals.over_aiter.rows else ("vendor", totals.over_vendor)
        kernels = len(+totals.kernels)
        words, tips = [counted(kernels, "kernel")], ["The ready rows that are shown use this many distinct kernels."]
        speed_up, estimated = total.ratio, board is not None and board.setup.source == "estimated"
        if speed_up:
            words.insert(0, f"{marked(figure(speed_up), estimated)}× vs {name}{', weighted by calls' * total.weighted}")
            if total.rows < (ready := totals.states["ready"]):
                words[0] += f" in {total.rows:,} of {ready:,}"
            reference = f"what {board.aiter} runs now" if board and name == "AITER" else "the vendor's library"
            tips.insert(0, f"{'Estimated speed' if estimated else 'Speed'}-up over {reference}: {total.basis}.")
        self.total.setText(" · ".join(words))
        self.total.setToolTip(tooltip("\n".join(tips)))
        self.total.setVisible(kernels > 0)
        theme.set_tone(self.total, "plain" if estimated or not speed_up else "good" if speed_up >= 1 else "warning")
