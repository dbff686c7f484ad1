"""The panel with the table of shapes and results."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit

from engine.core.commands import DEFAULT_EXPORT, Export, ExportOptions
from engine.core.errors import UserError
from engine.core.model import Problem
from engine.tables.format import JsonFormat
from workbench.ui.results import summary
from workbench.ui.results.model import ResultsModel
from workbench.ui.results.notes import is_blocked
from workbench.ui.results.table import ResultsTable
from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.bar import ShapesBar
from workbench.ui.shapes.input import ShapesInput
from workbench.ui.support import theme
from workbench.ui.support.advice import for_window
from workbench.ui.support.banner import Banner
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import FileMode, Panel, button, file_dialog, label, row

_EMPTY = "Drop a server log, a trace, a model's config.json or a list of shapes here, or type a shape above."
_EXPORT = "Write the ticked rows that are shown into a tuned table (Ctrl+E)"
_BUNDLE = "Write a folder to deploy, with the tables of every op (Ctrl+E)"
_ESTIMATES = (
    "The kernels are verified, but no GPU has timed them. With “allow estimates” ticked, their rows are written with "
    "us, tflops and bw left empty, and never replace a measured row."
)


class ResultsPanel(Panel):
    """The table under its summary line. It also has the Export button, which the window puts beside Sweep."""

    export_asked = Signal(object)  # an Export, still to be previewed
    bundle_asked = Signal()

    def __init__(self, shapes: ShapesInput, selectors: Selectors) -> None:
        super().__init__()
        self._shapes = shapes.model
        self._table: Path | None = None  # the one in use
        self._folder = Path()  # of the last export
        self.model = ResultsModel(shapes.model)
        self.model.setParent(self)
        self.table = ResultsTable(self.model)
        self.banner = Banner(lines=8)
        self.bar = ShapesBar(shapes, selectors)
        self.headline = label(style="heading")
        self.headline.setMinimumWidth(1)
        self.summary = label(style="dim", shrinks=True)
        self.total = label(style="badge")
        self.total.setMinimumWidth(1)
        self.blocker = label(style="blocker", shrinks=True)
        self.blocker.setWordWrap(True)
        self.filter = QLineEdit(placeholderText="Filter: 8192 fp8…", clearButtonEnabled=True)
        self.filter.setAccessibleName("Filter")
        self.filter.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 17))
        self.allow_estimates = QCheckBox("allow estimates")
        self.allow_estimates.setToolTip(tooltip(_ESTIMATES))
        self.export_button = button("Export…", "", self.export)
        self.resume_button = button("", "", lambda: None)
        self.resume_button.hide()
        words, tools = (self.headline, 2, self.total, self.summary), (self.allow_estimates, self.bar, self.filter)
        self.body.addLayout(row(*words, self.resume_button, *tools, stretch=self.summary))
        self.body.addWidget(shapes.banner)
        self.body.addWidget(self.banner)
        self.body.addWidget(self.table, 1)
        self.body.addWidget(self.blocker)
        self.table.picked.connect(self._explain)
        self.filter.textChanged.connect(self.model.filter)
        self.allow_estimates.toggled.connect(self.banner.clear)
        self.model.updated.connect(self._summarise)
        shapes.model.working_changed.connect(self._show_headline)
        shapes.model.background.reported.connect(self.summary.setText)
        selectors.changed.connect(lambda: self.model.narrow(*selectors.narrowing))
        self.total.hide()

    def show_table(self, path: Path | None) -> None:
        if path != self._table:
            self._table = path
            self._summarise()

    def export_command(
        self, path: Path, export_options: ExportOptions = DEFAULT_EXPORT, problems: tuple[Problem, ...] = ()
    ) -> Export:
        """An export of `problems`, or else of the swept rows that are shown. `UserError` if those cannot be written."""
        problems = problems or self._exportable()
        return Export(path, self.allow_estimates.isChecked(), problems, export_options, self._shapes.op.name)

    def export(self, path: Path | None = None) -> None:
        if self._shapes.workload:
            self.bundle_asked.emit()
            return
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
        own = (problem for line in self.model.shown if line.op == self._shapes.op.name for problem in line.problems)
        swept = tuple(filter(board.plans.__contains__, own)) if board else ()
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
        """Show in full why the current row is blocked, broken or unsupported, since its cell may be too narrow."""
        line = self.table.current_line()
        blocked = [each for each in self.model.chosen_rows(line) if is_blocked(each) and not each.left_out]
        audited = self.model.row_text(line).audited if line else None
        if blocked:
            self.blocker.setText(f"{blocked[0].problem} cannot be exported: {for_window(blocked[0].blocker)}")
        elif audited and audited.state in ("broken", "unsupported"):
            self.blocker.setText(f"{audited.state.capitalize()}: {for_window(audited.reason)}")
        else:
            self.blocker.clear()
        self.blocker.setVisible(bool(self.blocker.text()))

    def _show_headline(self) -> None:
        words, tip = summary.headline(self._shapes.listed)
        self.headline.setText("Reading…" if self._shapes.working else words)
        self.headline.setToolTip(tooltip(tip))

    def _summarise(self) -> None:
        self._explain()
        self._show_headline()
        model, workload = self.model, self._shapes.workload
        shown, listed, states = len(model.shown), len(model.listed.lines), model.states()
        parts = [f"{shown:,} of {listed:,} shown"] if shown < listed else []
        if model.totals.swept or not workload:
            parts += [f"{n:,} {state}" for state, n in sorted(states.items()) if state != "not to be swept"]
        parts += [f"later sweeps also try the kernels in {self._table.name}"] if self._table and not workload else []
        self.summary.setText(" · ".join(parts))
        self.summary.setToolTip(tooltip("\n".join(parts)))
        self.table.empty_text = "No row matches the filter." if listed else _EMPTY
        self.export_button.setEnabled(bool(model.boards if workload else model.totals.swept))
        self.export_button.setToolTip(tooltip(_BUNDLE if workload else _EXPORT))
        self.allow_estimates.setVisible(model.estimated and not workload)  # a bundle's dialog asks
        words, tip, tone = summary.total(model)
        self.total.setText(words)
        self.total.setToolTip(tooltip(tip))
        self.total.setVisible(bool(words))
        theme.set_tone(self.total, tone)
        if not shown:
            self.table.viewport().update()
