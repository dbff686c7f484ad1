"""The result table's model: a line per listed shape, worked out a frame's worth at a time, then sorted and filtered."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor

from engine.board import Board
from engine.model import Problem
from workbench.ui.results.row_text import (
    FIRST_SIZE,
    LOCK,
    NOTE,
    RIVAL,
    SOURCE,
    VS_AITER,
    VS_VENDOR,
    Line,
    State,
    headings,
    make_line,
    matches,
)
from workbench.ui.results.totals import Tally
from workbench.ui.shapes.model import ShapesModel
from workbench.ui.support import theme
from workbench.ui.support.idle import Turn
from workbench.ui.support.problem_table import ALIGNMENT, CHECK, DISPLAY, FOREGROUND, TOOLTIP, Index, ProblemModel
from workbench.ui.support.slices import Steps, advance
from workbench.ui.support.text import tooltip

_ROLES = frozenset((DISPLAY, FOREGROUND, CHECK, TOOLTIP))
_PLAIN = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_TICKABLE = _PLAIN | Qt.ItemFlag.ItemIsUserCheckable
_PAUSE_MS = 100  # between repaints while results stream in
_MOST_GLIMPSED = 500
_NOTABLE = 1.03  # a speed-up, or a slowdown, that is worth a colour


class ResultsModel(ProblemModel):
    """Rows keep their places while results arrive, so that none moves from under the pointer, until `rearrange`."""

    ticked = Signal(object, bool)
    updated = Signal()

    def __init__(self, shapes: ShapesModel) -> None:
        super().__init__()
        self.board: Board | None = None
        self.tally = Tally()
        self.shapes = shapes
        self._lines: dict[Problem, Line] = {}  # of the swept rows; `tally` has those of them that are shown
        self._stale: set[Problem] = set()
        self._glimpsed: dict[Problem, Line] = {}  # made for a repaint, ahead of their turn
        self._query = ""
        self._order: tuple[int, bool] | None = None  # column, descending
        self._arranging: Steps | None = None
        self._touched = False  # since the last slice of work
        self._turn = Turn(self, self._catch_up)
        shapes.modelReset.connect(self._relist)
        shapes.appended.connect(self._extend)
        self._relist()

    @property
    def working(self) -> bool:
        return self._turn.pending

    def set_board(self, board: Board | None) -> None:
        self.board = board
        self._relist()

    def touch(self, problems: Iterable[Problem]) -> None:
        self._stale.update(problems)
        self._glimpsed.clear()
        self._touched = True
        if not self._turn.pending:
            self._turn.start(_PAUSE_MS)

    def filter(self, query: str) -> None:
        self._query = query
        self.rearrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = None if column < 0 else (column, order == Qt.SortOrder.DescendingOrder)
        self.rearrange()

    def rearrange(self) -> None:
        self._arranging = self._arrange()
        self._turn.start()

    def stop(self) -> None:
        self._turn.stop()

    def line(self, problem: Problem) -> Line:
        line = self._glimpsed.get(problem) or (None if problem in self._stale else self._lines.get(problem))
        if line is None:
            if len(self._glimpsed) > _MOST_GLIMPSED:
                self._glimpsed.clear()
            line = self._glimpsed[problem] = make_line(self.board, self.shapes.listed, problem)
        return line

    def states(self) -> Counter[State]:
        """How many of the rows shown are in each state."""
        return self.tally.states + Counter({"not swept": len(self.problems) - self.tally.states.total()})

    def column(self, title: str) -> int:
        return [heading[0] for heading in self.headings].index(title)

    def title(self, column: int) -> str:
        title = super().title(column)
        if title in self.shapes.op.sizes:
            return self.shapes.listed.title(self.shapes.op.sizes.index(title))
        return "" if column < FIRST_SIZE else title

    def flags(self, index: Index) -> Qt.ItemFlag:
        return _PLAIN if index.column() else _TICKABLE

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == ALIGNMENT:
            return self.headings[index.column()][1]
        if role not in _ROLES:
            return None
        line, column = self.line(self.problems[index.row()]), index.column()
        if role == DISPLAY:
            return self.text(line, column)
        if role == FOREGROUND:
            return self.color(line, column)
        if role == TOOLTIP:
            return tooltip(self._tip(self.problems[index.row()], line, column))
        if column or line.state == "not swept":
            return None
        return Qt.CheckState.Unchecked if line.state == "left out" else Qt.CheckState.Checked

    def setData(self, index: Index, value: Any, role: int = CHECK) -> bool:
        if role == CHECK:
            self.ticked.emit(self.problems[index.row()], Qt.CheckState(value) == Qt.CheckState.Checked)
        return role == CHECK

    def _tip(self, problem: Problem, line: Line, column: int) -> str:
        title = self.headings[column][0]
        if title == LOCK and line.instance:
            return (
                "Locked. Click to go back to the best." if line.locked else "Click to keep this kernel in later sweeps"
            )
        if why := self._why_none(line, column):
            return why
        if title == RIVAL and self.board and line.has_rival and (rival := self.board.plans[problem].rival):
            return f"{rival.name}\nThe time is the table's, and was not measured here."
        return line.texts[column] if len(line.texts[column]) > 12 else ""

    def _why_none(self, line: Line, column: int) -> str:
        """For a speed-up that no sweep will fill in."""
        title = self.headings[column][0] if line.instance else ""
        if title == VS_AITER and not line.has_baseline:
            return "What AITER runs today for this shape is not one of these kernels, so it was not compared."
        return line.no_vendor if title == VS_VENDOR else ""

    def text(self, line: Line, column: int) -> str:
        return line.texts[column] or "n/a" * bool(self._why_none(line, column))

    def color(self, line: Line, column: int) -> QColor | None:
        title, key = self.headings[column][0], line.keys[column]
        if line.state == "blocked":
            return QColor(theme.colors().error)
        if line.state != "ready" or title == NOTE or self._why_none(line, column):
            return QColor(theme.colors().dim)
        if title in (VS_AITER, VS_VENDOR) and isinstance(key, float) and not 1 / _NOTABLE < key < _NOTABLE:
            return QColor(theme.colors().good if key > 1 else theme.colors().error)
        if (title, key) == (SOURCE, "estimated") or (title == RIVAL and line.beaten):
            return QColor(theme.colors().warning)
        return None

    def _relist(self) -> None:
        self._lines, self._stale, self._glimpsed, self.tally = {}, set(), {}, Tally()
        self._show(self.shapes.problems.copy(), headings(self.shapes.op), self.shapes.rows.copy())
        self.rearrange()

    def _extend(self, problems: Sequence[Problem]) -> None:
        self._show_more(problems)
        if self._arranging or self._query or self._order:
            self.rearrange()
        else:
            self.touch(problems)

    def _catch_up(self) -> None:
        """Rows in view are brought up to date as they are painted; the rest get a fixed share of the time."""
        if self._arranging is None:
            advance(self._refresh())
        elif advance(self._arranging):
            self._arranging = None
        streaming, self._touched = self._touched, False
        if streaming and self.problems:
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.problems) - 1, len(self.headings) - 1))
        if self._arranging:
            self._turn.start()
            return
        if self._stale:
            self._turn.start(_PAUSE_MS if streaming else _PAUSE_MS // 10)
        self.updated.emit()

    def _refresh(self) -> Steps:
        while self._stale:
            if (problem := self._stale.pop()) in self.shapes.rows:
                self._remake(problem)
            yield

    def _remake(self, problem: Problem) -> Line | None:
        if self.board is None or problem not in self.board.plans:
            return None
        old, new = self._lines.get(problem), make_line(self.board, self.shapes.listed, problem)
        self._lines[problem] = new
        if problem in self.rows:
            self.tally.add(new)
            if old:
                self.tally.add(old, -1)
        return new

    def _arrange(self) -> Steps:
        column, descending = self._order if self._order and self._order[0] < len(self.headings) else (None, False)
        shown, keys, tally = [], [], Tally()
        for problem in self.shapes.problems.copy():
            yield
            line = self._lines.get(problem)
            if line is None or problem in self._stale:
                self._stale.discard(problem)
                line = self._remake(problem)
            if self._query or column is not None:
                seen = line or make_line(None, self.shapes.listed, problem)
                if not matches(seen, self._query):
                    continue
                keys.append(seen.keys[column or 0])
            shown.append(problem)
            if line:
                tally.add(line)
        if column is not None:
            ranks = _ranks(keys, descending)
            yield
            order = ranks.argsort(kind="stable").tolist()
            yield
            shown = [shown[at] for at in order]
            yield
        if shown != self.problems:
            rows = {}
            for row, problem in enumerate(shown):
                rows[problem] = row
                yield
            self._show(shown, self.headings, rows)
        self.tally = tally


def _ranks(keys: Sequence[Any], descending: bool) -> Any:
    """Numbers to sort by. Empty cells go last either way."""
    if keys and isinstance(keys[0], str):
        places = {word: place for place, word in enumerate(sorted(set(keys)))} | {"": math.inf}
        keys = [places[key] for key in keys]
    numbers = np.array(keys, dtype=float)
    return np.where(np.isinf(numbers), math.inf, -numbers) if descending else numbers
