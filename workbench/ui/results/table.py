"""The view of the results table."""

from functools import partial

from PySide6.QtCore import QModelIndex, QPoint, QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter
from PySide6.QtWidgets import QApplication, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from engine.session.leaderboard import ChosenRow
from workbench.ui.results import columns
from workbench.ui.results.chooser import Chooser, instance_offers, split_k_offers
from workbench.ui.results.columns import DTYPE, FIRST_SIZE, INSTANCE, LOCK, SPLIT_K, TICK
from workbench.ui.results.model import ResultsModel
from workbench.ui.shapes.model import CALLS
from workbench.ui.support import theme
from workbench.ui.support.problem_table import Index, ProblemTable

_DIGITS = {TICK: 3, LOCK: 3, SPLIT_K: 7, columns.LATENCY: 8, columns.SPREAD: 6, columns.VS_VENDOR: 10}
_DIGITS |= {columns.OTHER_BACKEND: 14, columns.SOURCE: 11}  # other columns are 9 digits wide
_ROOMY = 5  # columns of a shape; more are set close
_INSTANCE_DIGITS = 28, 56  # the least and the most
_MARKED = QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_HasFocus
_MARGIN, _ELIDE = 3, Qt.TextElideMode.ElideRight  # as the style has them


class ResultsTable(ProblemTable):
    """Lays out and paints the columns. Its instance and split-K cells open a list to choose from."""

    chosen = Signal(object, object)  # some Problems, and their Candidate or None for the best
    lock_clicked = Signal(object)

    def __init__(self, model: ResultsModel) -> None:
        super().__init__(model, "Results")
        self._results = model
        self._titles: list[str] = []
        self._fitted: dict[int, int] = {}  # the widths that the content has asked for; the user may drag them
        self._delegates = {TICK: self.itemDelegate(), LOCK: _LockDelegate(self)}
        self._delegates |= {title: _ArrowDelegate(self, model) for title in (INSTANCE, SPLIT_K)}
        self._plain = _TextDelegate(self, model)
        self.setAlternatingRowColors(True)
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
        if self.current_row() and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_F2):
            self.offer(SPLIT_K if self.currentIndex().column() == self._results.column(SPLIT_K) else INSTANCE)
        else:
            super().keyPressEvent(event)

    def current_row(self) -> ChosenRow | None:
        board, problem = self._results.board, self.current_problem()
        return board.row(problem) if board and problem and problem in board.plans else None

    def offer(self, title: str) -> None:
        """Open the current row's list. An instance from it goes to every selected row."""
        board, row = self._results.board, self.current_row()
        if not (board and row):
            return
        if title == INSTANCE:
            offers = instance_offers(board, row.problem)
        elif title == SPLIT_K and row.candidate:
            offers = split_k_offers(board, row.problem, row.candidate)
        else:
            return
        selected = self.selected_problems() if title == INSTANCE else []
        choose = partial(self.chosen.emit, selected if len(selected) > 1 else [row.problem])
        index = self.currentIndex().siblingAtColumn(self._results.column(title))
        self.scrollTo(index)
        cell = self.visualRect(index).translated(self.viewport().mapToGlobal(QPoint()))
        Chooser(self, offers, row.candidate, choose).pop_up(cell)

    def _click(self, index: QModelIndex) -> None:
        if QApplication.keyboardModifiers() == Qt.KeyboardModifier.NoModifier:  # else it only changes the selection
            title = self._titles[index.column()]
            if title != LOCK:
                self.offer(title)
            elif row := self.current_row():
                self.lock_clicked.emit(row)

    def _lay_out(self) -> None:
        titles = [heading[0] for heading in self._results.headings]
        if titles != self._titles:
            if self._titles:
                self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
            self._titles, self._fitted = titles, {}
            for column, title in enumerate(titles):
                self.setColumnHidden(column, False)
                self.setColumnWidth(column, self._width(_DIGITS.get(title, 9)))
                self.setItemDelegateForColumn(column, self._delegates.get(title, self._plain))
        hidden = self._empty_columns()
        for column in range(len(titles)):
            if self.isColumnHidden(column) != (column in hidden):
                self.setColumnHidden(column, column in hidden)
        least, most = map(self._width, _INSTANCE_DIGITS)
        shape = {*range(FIRST_SIZE, titles.index(DTYPE) + 1)} - hidden
        for column in shape:
            self._widen(column, max(self._width(7 if len(shape) <= _ROOMY else 3), self.width_for(column)))
        self._widen(titles.index(INSTANCE), min(most, max(least, self._longest_instance() + 36)))

    def _empty_columns(self) -> set[int]:
        board, totals, shape_list = self._results.board, self._results.totals, self._results.shapes.shape_list
        measured = board is not None and board.setup.source == "measured"
        useful = {
            CALLS: bool(shape_list.calls),
            SPLIT_K: shape_list.op.has_split_k,
            columns.SPREAD: measured,
            columns.VS_AITER: totals.baselines > 0,
            columns.VS_VENDOR: measured and any(map(shape_list.op.vendor_baseline, shape_list.problems[:1])),
            columns.OTHER_BACKEND: totals.other_backends > 0,
        }
        folded = {FIRST_SIZE + at for at in shape_list.folded}
        return folded | {self._titles.index(title) for title, wanted in useful.items() if not wanted}

    def _longest_instance(self) -> int:
        op = self._results.shapes.op
        texts = (f"{each.label} · {op.summary(each)}" for each in self._results.totals.kernels)
        return self.fontMetrics().horizontalAdvance(max(texts, key=len, default=""))

    def _widen(self, column: int, width: int) -> None:
        if width > self._fitted.get(column, 0):
            self._fitted[column] = width
            self.setColumnWidth(column, width)

    def _width(self, digits: int) -> int:
        return self.fontMetrics().horizontalAdvance("0" * digits)


class _TextDelegate(QStyledItemDelegate):
    """Paints a plain cell itself. The style would ask the model seven things about it, which is slower."""

    reserved = 0  # pixels at the right that the text leaves free

    def __init__(self, parent: ProblemTable, model: ResultsModel) -> None:
        super().__init__(parent)
        self._model = model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if option.state & _MARKED:
            super().paint(painter, option, index)
            return
        model, column = self._model, index.column()
        row = model.row_text(model.problems[index.row()])
        if text := model.text(row, column):
            box = option.rect.adjusted(_MARGIN, 0, -_MARGIN - self.reserved, 0)
            painter.setPen(model.color(row, column) or option.palette.text().color())
            painter.drawText(box, model.headings[column][1], option.fontMetrics.elidedText(text, _ELIDE, box.width()))


class _ArrowDelegate(_TextDelegate):
    """Marks a cell as one that opens a list."""

    reserved = 20

    def __init__(self, parent: ProblemTable, model: ResultsModel) -> None:
        super().__init__(parent, model)
        self._arrow = theme.icon("chevron")

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        option.text = option.fontMetrics.elidedText(
            option.text, _ELIDE, option.rect.width() - 2 * _MARGIN - self.reserved
        )

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if index.data():
            self._arrow.paint(painter, QRect(option.rect.right() - 20, option.rect.center().y() - 5, 12, 12))


class _LockDelegate(QStyledItemDelegate):
    """Paints a row's padlock."""

    def __init__(self, parent: ResultsTable) -> None:
        super().__init__(parent)
        self._icons = {True: theme.icon("locked"), False: theme.icon("unlocked")}

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        model = index.model()
        assert isinstance(model, ResultsModel)
        row = model.row_text(model.problems[index.row()])
        if row.instance or row.locked:
            centre = option.rect.center()
            self._icons[row.locked].paint(painter, QRect(centre.x() - 7, centre.y() - 7, 15, 15))
