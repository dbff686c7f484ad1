"""The result table, whose instance and split-K cells open a list to choose from."""

from PySide6.QtCore import QPoint, QRect, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QPainter
from PySide6.QtWidgets import QMenu, QStyledItemDelegate, QStyleOptionViewItem

from engine.board import Row
from workbench.ui import theme
from workbench.ui.chooser import Chooser, instance_offers, split_k_offers
from workbench.ui.lines import INSTANCE, SPLIT_K, SPREAD, VS_AITER, VS_VENDOR
from workbench.ui.problem_table import Index, ProblemTable
from workbench.ui.results_model import ResultsModel

_DIGITS = {
    "": 3,
    INSTANCE: 35,
    VS_VENDOR: 10,
    SPLIT_K: 7,
    "dtype": 7,
    SPREAD: 7,
    "source": 11,
}  # column widths; others take 9


class ResultsTable(ProblemTable):
    chosen = Signal(object, object)  # a Problem, and its Candidate or None for the best

    def __init__(self, model: ResultsModel) -> None:
        super().__init__(model, "Results")
        self._results = model
        self._laid_out: object = None
        self._arrows = _ArrowDelegate(self)
        self.setSelectionMode(ProblemTable.SelectionMode.SingleSelection)
        self.setAlternatingRowColors(True)
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.clicked.connect(lambda index: self._offer(model.headings[index.column()][0]))
        model.modelReset.connect(self._lay_out)
        model.updated.connect(self._lay_out)
        self._lay_out()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        row = self.current_row()
        if row and event.key() == Qt.Key.Key_Space:
            self._results.ticked.emit(row.problem, row.left_out)
        elif row and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_F2):
            self._offer(SPLIT_K if self.currentIndex().column() == self._results.column(SPLIT_K) else INSTANCE)
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not (row := self.current_row()):
            return
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Choose instance…", lambda: self._offer(INSTANCE))
        if row.candidate and not self.isColumnHidden(self._results.column(SPLIT_K)):
            menu.addAction("Choose split-K…", lambda: self._offer(SPLIT_K))
        menu.addAction("Back to the best", lambda: self.chosen.emit(row.problem, None)).setEnabled(row.by_hand)
        menu.addAction(
            "Put back in" if row.left_out else "Leave out", lambda: self._results.ticked.emit(row.problem, row.left_out)
        )
        menu.popup(event.globalPos())

    def current_row(self) -> Row | None:
        board, problem = self._results.board, self.current_problem()
        return board.row(problem) if board and problem and problem in board.plans else None

    def _offer(self, title: str) -> None:
        board, row = self._results.board, self.current_row()
        if not (board and row):
            return
        if title == INSTANCE:
            offers = instance_offers(board, row.problem)
        elif title == SPLIT_K and row.candidate:
            offers = split_k_offers(board, row.problem, row.candidate)
        else:
            return
        cell = self.visualRect(self.currentIndex().siblingAtColumn(self._results.column(title)))
        chooser = Chooser(self, offers, row.candidate, lambda candidate: self.chosen.emit(row.problem, candidate))
        chooser.pop_up(cell.translated(self.viewport().mapToGlobal(QPoint())))

    def _lay_out(self) -> None:
        titles = [heading[0] for heading in self._results.headings]
        board = self._results.board
        measured = board is not None and board.setup.source == "measured"
        for title, useful in {
            SPLIT_K: board is None or board.op.has_split_k,
            SPREAD: measured,
            VS_AITER: board is None or any(plan.baseline for plan in board.plans.values()),
            VS_VENDOR: measured,
        }.items():
            self.setColumnHidden(titles.index(title), not useful)
        if titles == self._laid_out:
            return
        self._laid_out = titles
        for column, title in enumerate(titles):
            digits = _DIGITS.get(title, 7 if len(title) == 1 else 9)
            self.setColumnWidth(column, self.fontMetrics().horizontalAdvance("0" * digits))
            self.setItemDelegateForColumn(column, self._arrows if title in (INSTANCE, SPLIT_K) else self.itemDelegate())


class _ArrowDelegate(QStyledItemDelegate):
    """Marks a cell as one that opens a list."""

    def __init__(self, parent: ProblemTable) -> None:
        super().__init__(parent)
        self._arrow = theme.icon("chevron")

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if index.data():
            self._arrow.paint(painter, QRect(option.rect.right() - 20, option.rect.center().y() - 5, 12, 12))
