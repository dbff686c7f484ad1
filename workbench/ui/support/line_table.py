"""The base classes of a Qt table whose rows keep their identity when they move."""

from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from workbench.ui.support.text import tooltip

L = TypeVar("L", bound=Hashable)
Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
# Looking up a member of a Qt enum is slow, and a view asks for seven roles of every cell that it paints.
DISPLAY = int(Qt.ItemDataRole.DisplayRole)
ALIGNMENT = int(Qt.ItemDataRole.TextAlignmentRole)
FOREGROUND = int(Qt.ItemDataRole.ForegroundRole)
TOOLTIP = int(Qt.ItemDataRole.ToolTipRole)
BACKGROUND = int(Qt.ItemDataRole.BackgroundRole)
CHECK = int(Qt.ItemDataRole.CheckStateRole)
LEFT = int(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
CENTRE = int(Qt.AlignmentFlag.AlignCenter)
RIGHT = int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

Heading = tuple[str, int, str]  # title, alignment, tooltip
_SAMPLED = 12  # rows, to find a column's width
_MOST_KEPT = 500  # selected rows that stay selected when the rows move


class LineModel(QAbstractTableModel, Generic[L]):
    """A Qt table model with one row for each line."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[L] = []
        self.rows: dict[L, int] = {}
        self.headings: Sequence[Heading] = ()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.lines)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.headings)

    def title(self, column: int) -> str:
        return self.headings[column][0]

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY) -> Any:
        if role not in (DISPLAY, ALIGNMENT, TOOLTIP) or orientation != Qt.Orientation.Horizontal:
            return None
        if section >= len(self.headings):  # a header asks once more about the columns of the op before
            return None
        _, alignment, tip = self.headings[section]
        return self.title(section) if role == DISPLAY else alignment if role == ALIGNMENT else tooltip(tip)

    def _show(self, lines: list[L], headings: Sequence[Heading], rows: dict[L, int]) -> None:
        """Hashing a long list here would stall the window, so the caller brings its `rows`."""
        self.beginResetModel()
        self.lines, self.headings, self.rows = lines, headings, rows
        self.endResetModel()

    def _show_more(self, lines: Sequence[L]) -> None:
        if lines:
            first = len(self.lines)
            self.beginInsertRows(ROOT, first, first + len(lines) - 1)
            self.lines += lines
            self.rows.update((line, row) for row, line in enumerate(lines, first))
            self.endInsertRows()


class LineTable(QTableView, Generic[L]):
    """A view of a `LineModel`, which keeps its selection when the rows are reordered."""

    picked = Signal(object)  # the line that became current

    def __init__(self, model: LineModel[L], name: str) -> None:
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
        self.horizontalHeader().setMinimumSectionSize(16)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self._kept: tuple[L | None, list[L]] = None, []
        model.modelAboutToBeReset.connect(self._note_selection)
        model.modelReset.connect(self._keep_selection)

    def selected_spans(self) -> list[range]:
        spans = self.selectionModel().selection().toList()
        return [range(top, end) for top, end in sorted({(span.top(), span.bottom() + 1) for span in spans})]

    def selected_lines(self) -> list[L]:
        """The selected lines, in the order shown."""
        found: list[L] = []
        end = 0
        for span in self.selected_spans():
            found += self._model.lines[max(end, span.start) : span.stop]
            end = max(end, span.stop)
        return found

    def width_for(self, column: int) -> int:
        """A width that fits the column's heading and a sample of its cells."""
        number = len(self._model.lines)
        rows = {*range(0, number, number // _SAMPLED + 1), number - 1} if number else ()
        texts = [self._model.title(column), *(self._model.index(row, column).data() for row in rows)]
        return max(map(self.fontMetrics().horizontalAdvance, texts)) + self.fontMetrics().horizontalAdvance("00")

    def current_line(self) -> L | None:
        index = self.currentIndex()
        return self._model.lines[index.row()] if index.isValid() else None

    def select(self, line: L | None) -> None:
        if line is None or line not in self._model.rows:
            self.selectionModel().clear()
        elif line != self.current_line() or not self.selectionModel().hasSelection():
            index = self._model.index(self._model.rows[line], max(0, self.currentIndex().column()))
            flag = QItemSelectionModel.SelectionFlag
            self.selectionModel().setCurrentIndex(index, flag.ClearAndSelect | flag.Rows)

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        if current.isValid() and current.row() != previous.row():
            self.picked.emit(self._model.lines[current.row()])

    def paintEvent(self, event: QPaintEvent) -> None:
        """Painting from Python also holds the GIL throughout, so no cell has to win it back from the engine."""
        super().paintEvent(event)
        if not self._model.lines:
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                area = self.viewport().rect().adjusted(8, 8, -8, -8)
                painter.drawText(area, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.empty_text)

    def _note_selection(self) -> None:
        self._kept = self.current_line(), self.selected_lines()

    def _keep_selection(self) -> None:
        (current, selected), self._kept, rows = self._kept, (None, []), self._model.rows
        if current in rows and 1 < len(selected) <= _MOST_KEPT:
            self.select(current)
            selection = QItemSelection()
            for index in (self._model.index(rows[each], 0) for each in selected if each in rows):
                selection.select(index, index)
            flag = QItemSelectionModel.SelectionFlag
            self.selectionModel().select(selection, flag.ClearAndSelect | flag.Rows)
