"""What the shapes list and the result table share: a row per problem, and a current one."""

from collections.abc import Iterable, Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from engine.model import Problem
from workbench.ui.text import tooltip

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
# Looking up a member of a Qt enum is slow, and a view asks for seven roles of every cell that it paints.
DISPLAY = int(Qt.ItemDataRole.DisplayRole)
ALIGNMENT = int(Qt.ItemDataRole.TextAlignmentRole)
FOREGROUND = int(Qt.ItemDataRole.ForegroundRole)
TOOLTIP = int(Qt.ItemDataRole.ToolTipRole)
CHECK = int(Qt.ItemDataRole.CheckStateRole)
LEFT = int(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
CENTRE = int(Qt.AlignmentFlag.AlignCenter)
RIGHT = int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

Heading = tuple[str, int, str]  # title, alignment, tooltip


def numbered(problems: Iterable[Problem]) -> dict[Problem, int]:
    return {problem: row for row, problem in enumerate(problems)}


class ProblemModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.problems: list[Problem] = []
        self.rows: dict[Problem, int] = {}
        self.headings: Sequence[Heading] = ()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.problems)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY) -> Any:
        if role not in (DISPLAY, ALIGNMENT, TOOLTIP) or orientation != Qt.Orientation.Horizontal:
            return None
        title, alignment, tip = self.headings[section]
        return title if role == DISPLAY else alignment if role == ALIGNMENT else tooltip(tip)

    def _show(
        self, problems: list[Problem], headings: Sequence[Heading], rows: dict[Problem, int] | None = None
    ) -> None:
        """Hashing a long list would stall the window, so a caller that has its `rows` passes them."""
        self.beginResetModel()
        self.problems, self.headings = problems, headings
        self.rows = numbered(problems) if rows is None else rows
        self.endResetModel()

    def _show_more(self, problems: Sequence[Problem]) -> None:
        if problems:
            first = len(self.problems)
            self.beginInsertRows(ROOT, first, first + len(problems) - 1)
            self.problems += problems
            self.rows.update((problem, row) for row, problem in enumerate(problems, first))
            self.endInsertRows()


class ProblemTable(QTableView):
    picked = Signal(object)  # the Problem that became current

    def __init__(self, model: ProblemModel, name: str) -> None:
        super().__init__()
        self._model = model
        self.empty_text = ""
        self.setModel(model)
        self.setAccessibleName(name)
        self.setObjectName(name.lower())
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        # Sharing the view's selection, a header would ask about every selected row each time it is painted.
        self.horizontalHeader().setSelectionModel(QItemSelectionModel(model, self))

    def current_problem(self) -> Problem | None:
        index = self.currentIndex()
        return self._model.problems[index.row()] if index.isValid() else None

    def go_to(self, problem: Problem | None) -> None:
        if problem is None or problem not in self._model.rows:
            self.selectionModel().clear()
        elif problem != self.current_problem() or not self.selectionModel().hasSelection():
            index = self._model.index(self._model.rows[problem], max(0, self.currentIndex().column()))
            flag = QItemSelectionModel.SelectionFlag
            self.selectionModel().setCurrentIndex(index, flag.ClearAndSelect | flag.Rows)

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        if current.isValid() and current.row() != previous.row():
            self.picked.emit(self._model.problems[current.row()])

    def paintEvent(self, event: QPaintEvent) -> None:
        """Painting from Python also holds the GIL throughout, so no cell has to win it back from the engine."""
        super().paintEvent(event)
        if not self._model.problems:
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                area = self.viewport().rect().adjusted(8, 8, -8, -8)
                painter.drawText(area, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.empty_text)
