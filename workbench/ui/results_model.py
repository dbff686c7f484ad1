"""The result table's model: a line per listed shape, worked out a frame's worth at a time, then sorted and filtered."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QColor

from engine.board import Board
from engine.model import Problem
from workbench.ui import theme
from workbench.ui.feed import BUDGET_S
from workbench.ui.lines import NOTE, Line, State, headings, make_line, matches
from workbench.ui.problem_table import ALIGNMENT, CHECK, DISPLAY, FOREGROUND, TOOLTIP, Index, ProblemModel
from workbench.ui.shapes_model import ShapesModel
from workbench.ui.text import tooltip

_ROLES = frozenset((DISPLAY, FOREGROUND, CHECK, TOOLTIP))
_PLAIN = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_TICKABLE = _PLAIN | Qt.ItemFlag.ItemIsUserCheckable
_PAUSE_MS = 100  # between repaints while results stream in


class ResultsModel(ProblemModel):
    """Rows keep their places while results arrive, so that none moves from under the pointer, until `rearrange`."""

    ticked = Signal(object, bool)
    updated = Signal()

    def __init__(self, shapes: ShapesModel) -> None:
        super().__init__()
        self.board: Board | None = None
        self._shapes = shapes
        self._lines: dict[Problem, Line] = {}
        self._stale: set[Problem] = set()
        self._unmade: list[Problem] = []  # newly listed, and as good as stale; a list is quick to make at any length
        self._query = ""
        self._order: tuple[int, bool] | None = None  # column, descending
        self._needed: set[Problem] | None = None  # the stale lines that a rearrangement waits for, if one is due
        self._touched = False  # since the last slice of work
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._catch_up)
        shapes.modelReset.connect(self._relist)
        shapes.appended.connect(self._extend)
        self._relist()

    def set_board(self, board: Board | None) -> None:
        self.board = board
        self._relist()

    def touch(self, problems: Iterable[Problem]) -> None:
        self._stale.update(problems)
        self._touched = True
        if not self._timer.isActive():
            self._timer.start(_PAUSE_MS)

    def filter(self, query: str) -> None:
        self._query = query
        self.rearrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = None if column < 0 else (column, order == Qt.SortOrder.DescendingOrder)
        self.rearrange()

    def rearrange(self) -> None:
        self._needed = set(self._stale)
        self._timer.start(0)

    def stop(self) -> None:
        self._timer.stop()

    def line(self, problem: Problem) -> Line:
        if problem in self._stale or problem not in self._lines:
            self._stale.discard(problem)
            self._lines[problem] = make_line(self.board, problem)
        return self._lines[problem]

    def tally(self) -> Counter[State]:
        """How many of the rows shown are in each state."""
        lines = self._lines.values() if len(self._lines) == len(self.problems) else map(self._lines.get, self.problems)
        return Counter(line.state for line in lines if line)

    def column(self, title: str) -> int:
        return [heading[0] for heading in self.headings].index(title)

    def flags(self, index: Index) -> Qt.ItemFlag:
        return _PLAIN if index.column() else _TICKABLE

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == ALIGNMENT:
            return self.headings[index.column()][1]
        if role not in _ROLES:
            return None
        line, column = self.line(self.problems[index.row()]), index.column()
        if role == DISPLAY:
            return line.texts[column]
        if role == FOREGROUND:
            return self._color(line, column)
        if role == TOOLTIP:
            return tooltip(line.texts[column] if len(line.texts[column]) > 12 else "")
        if column or line.state == "not swept":
            return None
        return Qt.CheckState.Unchecked if line.state == "left out" else Qt.CheckState.Checked

    def setData(self, index: Index, value: Any, role: int = CHECK) -> bool:
        if role == CHECK:
            self.ticked.emit(self.problems[index.row()], Qt.CheckState(value) == Qt.CheckState.Checked)
        return role == CHECK

    def _color(self, line: Line, column: int) -> QColor | None:
        if line.state == "blocked":
            return QColor(theme.colors().error)
        if line.state != "ready" or self.headings[column][0] == NOTE:
            return QColor(theme.colors().dim)
        return QColor(theme.colors().warning) if line.texts[column] == "estimated" else None

    def _relist(self) -> None:
        self._lines, self._stale, self._unmade = {}, set(), self._shapes.problems[::-1]
        self._show(list(self._shapes.problems), headings(self._shapes.op), self._shapes.rows.copy())
        self.rearrange()

    def _extend(self, problems: Sequence[Problem]) -> None:
        self._stale.update(problems)
        self._show_more(problems)
        self.rearrange()

    def _catch_up(self) -> None:
        """Rows in view are brought up to date as they are painted; the rest get a fixed share of the time."""
        deadline = time.perf_counter() + BUDGET_S
        while (waiting := self._unmade or self._needed or self._stale) and time.perf_counter() < deadline:
            problem = waiting.pop()
            self._stale.discard(problem)
            if problem in self._shapes.rows:
                self._lines[problem] = make_line(self.board, problem)
        streaming, self._touched = self._touched, False
        if streaming and self.problems:
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.problems) - 1, len(self.headings) - 1))
        if self._unmade or self._needed:
            self._timer.start(1)
            return
        if self._stale:
            self._timer.start(_PAUSE_MS if streaming else _PAUSE_MS // 10)
        if self._needed is not None:
            self._needed = None
            if (arranged := self._arranged()) != self.problems:
                self._show(arranged, self.headings)
        self.updated.emit()

    def _arranged(self) -> list[Problem]:
        if not (self._query or self._order):
            return list(self._shapes.problems)
        pairs = [(problem, self._lines[problem]) for problem in self._shapes.problems]
        if self._query:
            pairs = [pair for pair in pairs if matches(pair[1], self._query)]
        if self._order and self._order[0] < len(self.headings):
            column, descending = self._order
            pairs.sort(key=lambda pair: pair[1].keys[column], reverse=descending)
            pairs.sort(key=lambda pair: pair[1].keys[column] == math.inf)  # empty cells go last either way
        return [problem for problem, _ in pairs]
