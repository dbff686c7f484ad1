"""The view of the table of shapes and results."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QModelIndex, QPoint, Qt, Signal
from PySide6.QtGui import QFont, QFontMetrics, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QStyledItemDelegate

from engine.core.model import Problem
from engine.session.leaderboard import ChosenRow
from workbench.ui.results import columns
from workbench.ui.results.cells import ARROW, CellDelegate
from workbench.ui.results.chooser import Chooser, Offer, instance_offers, split_k_offers
from workbench.ui.results.columns import CALLS, DTYPE, FIRST_SIZE, INSTANCE, LOCK, SPLIT_K, TICK
from workbench.ui.results.model import ResultsModel
from workbench.ui.results.row_text import sizes_text
from workbench.ui.shapes.line import Line
from workbench.ui.shapes.shape_list import ShapeList
from workbench.ui.shapes.workload_list import WorkloadList
from workbench.ui.support.line_table import LineTable

_DIGITS = {TICK: 3, LOCK: 3, SPLIT_K: 7, columns.LATENCY: 8, columns.SPREAD: 6, columns.VS_VENDOR: 10}
_DIGITS |= {columns.OTHER_BACKEND: 14, columns.SOURCE: 11, columns.TODAY: 13, columns.SHARE: 8, columns.GAIN: 8}
_DIGITS |= {CALLS: 7}  # other columns are 9 digits wide
_ROOMY = 5  # columns of a shape; more are set close
_INSTANCE_DIGITS, _WORKLOAD_INSTANCE_DIGITS = (28, 56), (12, 33)  # the least and the most
_NOTE_DIGITS = 12  # the least that is left for a workload's notes
_SURE_DIGITS = {columns.LAYER: 24, columns.OP: 16, columns.SIZES: 28, DTYPE: 10}  # and more if there is room
_SAMPLED = 200  # of its lines, to find their widths
Key = Qt.Key


class ResultsTable(LineTable[Line]):
    """Lays out the columns. An instance or split-K cell opens a list to choose from, and a heading folds its group."""

    chosen = Signal(object, object)  # some Lines of one op, and their Candidate or None for the best
    lock_clicked = Signal(object)  # a Line

    def __init__(self, model: ResultsModel) -> None:
        super().__init__(model, "Results")
        self._results = model
        self._titles: list[str] = []
        self._fitted: dict[int, int] = {}  # the widths that the content has asked for; the user may drag them
        self._measured: WorkloadList | None = None
        self._needed: dict[str, int] = {}  # by its columns of words
        self.setItemDelegate(CellDelegate(model, self))
        self.setItemDelegateForColumn(0, QStyledItemDelegate(self))
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.clicked.connect(self._click)
        model.modelReset.connect(self._lay_out)
        model.updated.connect(self._lay_out)
        self._lay_out()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        line, key, model = self.current_line(), event.key(), self._results
        if line and key in (Key.Key_Return, Key.Key_Enter, Key.Key_F2):
            self.offer(SPLIT_K if self._titles[self.currentIndex().column()] == SPLIT_K else INSTANCE)
        elif line and key in (Key.Key_Left, Key.Key_Right) and (line.is_heading or line.parts or model.parent_of(line)):
            if key == Key.Key_Left and not model.is_unfolded(line):
                self.select(model.parent_of(line) or line)
            else:
                model.unfold(line, key == Key.Key_Right)
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._measured and event.size().width() != event.oldSize().width():
            self._share_room()

    def current_problem(self) -> Problem | None:
        line = self.current_line()
        return line.problems[0] if line and line.problems else None

    def current_row(self) -> ChosenRow | None:
        """That of the current line's first problem, if it has been swept."""
        return next(iter(self._results.chosen_rows(self.current_line())), None)

    def selected_shapes(self) -> list[Line]:
        """The selected lines, where a heading stands for its group."""
        lines = self.selected_lines()
        return list(dict.fromkeys(self._results.members(lines))) if self._results.shapes.workload else lines

    def go_to(self, problem: Problem) -> None:
        """Select the line that holds this problem of the current op."""
        part = Line(self._results.shapes.op.name, (problem,))
        self.select(part if part in self._results.rows else self._results.whole(part))

    def offer(self, title: str) -> None:
        """Open the current row's list, or else fold or unfold it. An instance goes to each selected row of its op."""
        line, row, model = self.current_line(), self.current_row(), self._results
        if line and (line.is_heading or line.parts):
            model.unfold(line, not model.is_unfolded(line))
        if not (line and row) or line.parts:
            return
        if title == INSTANCE:
            offers: Iterable[Offer] = instance_offers(model.boards[line.op], row.problem)
        elif row.candidate:
            offers = split_k_offers(model.boards[line.op], row.problem, row.candidate)
        else:
            return
        selected = [each for each in self.selected_shapes() if each.op == line.op] if title == INSTANCE else []
        choose = partial(self.chosen.emit, selected if len(selected) > 1 else [line])
        index = self.currentIndex().siblingAtColumn(model.column(title if title in self._titles else INSTANCE))
        self.scrollTo(index)
        cell = self.visualRect(index).translated(self.viewport().mapToGlobal(QPoint()))
        Chooser(self, offers, row.candidate, choose).pop_up(cell)

    def _click(self, index: QModelIndex) -> None:
        if QApplication.keyboardModifiers() != Qt.KeyboardModifier.NoModifier:  # it only changes the selection
            return
        line, title = self._results.lines[index.row()], self._titles[index.column()]
        if title in (INSTANCE, SPLIT_K) or (line.is_heading and title != TICK):
            self.offer(title)
        elif title == LOCK and self.current_row():
            self.lock_clicked.emit(line)

    def _lay_out(self) -> None:
        titles, listed = self._results.titles, self._results.listed
        if titles != self._titles:
            if self._titles:
                self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
            self._titles, self._fitted, self._measured = titles, {}, None
            self.setAlternatingRowColors(isinstance(listed, ShapeList))
            for column, title in enumerate(titles):
                self.setColumnHidden(column, False)
                self.setColumnWidth(column, self._width(_DIGITS.get(title, 9)))
        hidden = self._empty_columns()
        for column in range(len(titles)):
            if self.isColumnHidden(column) != (column in hidden):
                self.setColumnHidden(column, column in hidden)
        if isinstance(listed, ShapeList):
            shape = {*range(FIRST_SIZE, titles.index(DTYPE) + 1)} - hidden
            for column in shape:
                self._widen(column, max(self._width(7 if len(shape) <= _ROOMY else 3), self.width_for(column)))
        elif listed is not self._measured:
            self._fit_workload(listed)
        least, most = map(self._width, _INSTANCE_DIGITS if isinstance(listed, ShapeList) else _WORKLOAD_INSTANCE_DIGITS)
        self._widen(titles.index(INSTANCE), min(most, max(least, self._longest_instance() + ARROW + 16)))

    def _fit_workload(self, workload: WorkloadList) -> None:
        self._measured, bold = workload, QFont(self.font())
        bold.setBold(True)
        sample = workload.lines[:: len(workload.lines) // _SAMPLED + 1]
        shapes = (workload.audits[line].entry.problems for line in sample)
        for title, texts, font, extra in (
            (columns.LAYER, [workload.layers[line] for line in sample], bold, ARROW),
            (columns.OP, workload.ops, self.font(), 0),
            (columns.SIZES, [sizes_text(parts, brief=True) for parts in shapes if parts], self.font(), 0),
            (DTYPE, workload.dtypes, self.font(), 0),
        ):
            longest = sorted({title, *texts}, key=len)[-5:]
            self._needed[title] = max(map(QFontMetrics(font).horizontalAdvance, longest)) + extra + self._width(2)
        self._share_room()

    def _share_room(self) -> None:
        """Give a workload's columns of words what they need, as far as the others leave room."""
        widths = {title: min(width, self._width(_SURE_DIGITS[title])) for title, width in self._needed.items()}
        others = (at for at, title in enumerate(self._titles) if title not in (*widths, INSTANCE, columns.NOTE))
        spare = self.viewport().width() - sum(widths.values()) - sum(map(self.columnWidth, others))
        spare -= self._width(_WORKLOAD_INSTANCE_DIGITS[1] + _NOTE_DIGITS)
        for title, width in widths.items():
            more = max(0, min(spare, self._needed[title] - width))
            self.setColumnWidth(self._titles.index(title), width + more)
            spare -= more

    def _empty_columns(self) -> set[int]:
        model, listed, folded = self._results, self._results.listed, set()
        if isinstance(listed, ShapeList):
            measured = bool(model.boards) and not model.estimated
            useful = {
                CALLS: bool(listed.calls),
                SPLIT_K: listed.op.has_split_k,
                columns.SPREAD: measured,
                columns.VS_AITER: model.totals.baselines > 0,
                columns.VS_VENDOR: measured and any(map(listed.op.vendor_baseline, listed.problems[:1])),
                columns.OTHER_BACKEND: model.totals.other_backends > 0,
            }
            folded = {FIRST_SIZE + at for at in listed.folded}
        else:
            useful = {CALLS: listed.has_calls}
        return folded | {self._titles.index(title) for title, wanted in useful.items() if not wanted}

    def _longest_instance(self) -> int:
        """Of the rows in view."""
        model, first = self._results, max(0, self.rowAt(0))
        if not model.boards:
            return 0
        column, lines = (
            model.column(INSTANCE),
            model.lines[first : first + self.height() // self.fontMetrics().height()],
        )
        texts = (model.row_text(line).texts[column] for line in lines)
        return self.fontMetrics().horizontalAdvance(max(texts, key=len, default=""))

    def _widen(self, column: int, width: int) -> None:
        if width > self._fitted.get(column, 0):
            self._fitted[column] = width
            self.setColumnWidth(column, width)

    def _width(self, digits: int) -> int:
        return self.fontMetrics().horizontalAdvance("0" * digits)
