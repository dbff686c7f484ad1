"""The Qt model of the results table."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor

from engine.core.model import Problem
from engine.session.leaderboard import Leaderboard
from workbench.ui.results.columns import FIRST_SIZE, LOCK, NOTE, OTHER_BACKEND, SOURCE, VS_AITER, VS_VENDOR, headings
from workbench.ui.results.row_text import RowText, State, make_row_text, matches
from workbench.ui.results.totals import Totals
from workbench.ui.shapes.model import ShapesModel
from workbench.ui.support import theme
from workbench.ui.support.problem_table import ALIGNMENT, CHECK, DISPLAY, FOREGROUND, TOOLTIP, Index, ProblemModel
from workbench.ui.support.tasks import IdleTask, Steps, advance
from workbench.ui.support.text import tooltip

_ROLES = frozenset((DISPLAY, FOREGROUND, CHECK, TOOLTIP))
_PLAIN = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_TICKABLE = _PLAIN | Qt.ItemFlag.ItemIsUserCheckable
_PAUSE_MS = 100  # between repaints while results stream in
_MOST_PAINTED = 500
_NOTABLE = 1.03  # a speed-up, or a slowdown, that is worth a colour


class ResultsModel(ProblemModel):
    """A row for each listed shape, computed a slice at a time, then sorted and filtered.

    Rows keep their order while results arrive, so that none moves from under the pointer, until `rearrange`.
    """

    ticked = Signal(object, bool)
    updated = Signal()

    def __init__(self, shapes: ShapesModel) -> None:
        super().__init__()
        self.board: Leaderboard | None = None
        self.totals = Totals()
        self.shapes = shapes
        self._texts: dict[Problem, RowText] = {}  # of the swept rows; `totals` has those of them that are shown
        self._stale: set[Problem] = set()
        self._painted: dict[Problem, RowText] = {}  # made for a repaint, before the idle task reached them
        self._query = ""
        self._order: tuple[int, bool] | None = None  # column, descending
        self._arranging: Steps[None] | None = None
        self._touched = False  # since the last slice of work
        self._task = IdleTask(self, self._catch_up)
        shapes.modelReset.connect(self._relist)
        shapes.appended.connect(self._extend)
        self._relist()

    def set_board(self, board: Leaderboard | None) -> None:
        self.board = board
        self._relist()

    def touch(self, problems: Iterable[Problem]) -> None:
        self._stale.update(problems)
        self._painted.clear()
        self._touched = True
        if not self._task.pending:
            self._task.start(_PAUSE_MS)

    def filter(self, query: str) -> None:
        self._query = query
        self.rearrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = None if column < 0 else (column, order == Qt.SortOrder.DescendingOrder)
        self.rearrange()

    def rearrange(self) -> None:
        self._arranging = self._arrange()
        self._task.start()

    def row_text(self, problem: Problem) -> RowText:
        row = self._painted.get(problem) or (None if problem in self._stale else self._texts.get(problem))
        if row is None:
            if len(self._painted) > _MOST_PAINTED:
                self._painted.clear()
            row = self._painted[problem] = make_row_text(self.board, self.shapes.shape_list, problem)
        return row

    def states(self) -> Counter[State]:
        """How many of the rows shown are in each state."""
        return self.totals.states + Counter({"not swept": len(self.problems) - self.totals.states.total()})

    def column(self, title: str) -> int:
        return [heading[0] for heading in self.headings].index(title)

    def title(self, column: int) -> str:
        title = super().title(column)
        if title in self.shapes.op.sizes:
            return self.shapes.shape_list.title(self.shapes.op.sizes.index(title))
        return "" if column < FIRST_SIZE else title

    def flags(self, index: Index) -> Qt.ItemFlag:
        return _PLAIN if index.column() else _TICKABLE

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == ALIGNMENT:
            return self.headings[index.column()][1]
        if role not in _ROLES:
            return None
        row, column = self.row_text(self.problems[index.row()]), index.column()
        if role == DISPLAY:
            return self.text(row, column)
        if role == FOREGROUND:
            return self.color(row, column)
        if role == TOOLTIP:
            return tooltip(self._tip(self.problems[index.row()], row, column))
        if column or row.state == "not swept":
            return None
        return Qt.CheckState.Unchecked if row.state == "left out" else Qt.CheckState.Checked

    def setData(self, index: Index, value: Any, role: int = CHECK) -> bool:
        if role == CHECK:
            self.ticked.emit(self.problems[index.row()], Qt.CheckState(value) == Qt.CheckState.Checked)
        return role == CHECK

    def _tip(self, problem: Problem, row: RowText, column: int) -> str:
        title = self.headings[column][0]
        if title == LOCK and row.instance:
            return (
                "Locked. Click to go back to the best." if row.locked else "Click to keep this kernel in later sweeps"
            )
        if why := self._why_none(row, column):
            return why
        plan = self.board.plans.get(problem) if self.board else None
        if title == OTHER_BACKEND and plan and plan.rival:
            return f"{plan.rival.name}\nThe time is the table's, and was not measured here."
        return row.texts[column] if len(row.texts[column]) > 12 else ""

    def _why_none(self, row: RowText, column: int) -> str:
        """Why a speed-up cell will stay empty whatever is swept."""
        title = self.headings[column][0] if row.instance else ""
        if title == VS_AITER and not row.has_baseline:
            return "The AITER in use runs none of these kernels for this shape, so it was not compared."
        return row.no_vendor if title == VS_VENDOR else ""

    def text(self, row: RowText, column: int) -> str:
        return row.texts[column] or "n/a" * bool(self._why_none(row, column))

    def color(self, row: RowText, column: int) -> QColor | None:
        title, key = self.headings[column][0], row.keys[column]
        if row.state == "blocked":
            return QColor(theme.colors().error)
        if row.state != "ready" or title == NOTE or self._why_none(row, column):
            return QColor(theme.colors().dim)
        if title in (VS_AITER, VS_VENDOR) and isinstance(key, float) and not 1 / _NOTABLE < key < _NOTABLE:
            return QColor(theme.colors().good if key > 1 else theme.colors().error)
        if (title, key) == (SOURCE, "estimated") or (title == OTHER_BACKEND and row.beaten):
            return QColor(theme.colors().warning)
        return None

    def _relist(self) -> None:
        self._texts, self._stale, self._painted, self.totals = {}, set(), {}, Totals()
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
            self._task.start()
            return
        if self._stale:
            self._task.start(_PAUSE_MS if streaming else _PAUSE_MS // 10)
        self.updated.emit()

    def _refresh(self) -> Steps[None]:
        while self._stale:
            if (problem := self._stale.pop()) in self.shapes.rows:
                self._remake(problem)
            yield None

    def _remake(self, problem: Problem) -> RowText | None:
        if self.board is None or problem not in self.board.plans:
            return None
        old, new = self._texts.get(problem), make_row_text(self.board, self.shapes.shape_list, problem)
        self._texts[problem] = new
        if problem in self.rows:
            self.totals.add(new)
            if old:
                self.totals.add(old, -1)
        return new

    def _arrange(self) -> Steps[None]:
        column, descending = self._order if self._order and self._order[0] < len(self.headings) else (None, False)
        shown, keys, totals = [], [], Totals()
        for problem in self.shapes.problems.copy():
            yield None
            row = self._texts.get(problem)
            if row is None or problem in self._stale:
                self._stale.discard(problem)
                row = self._remake(problem)
            if self._query or column is not None:
                seen = row or make_row_text(None, self.shapes.shape_list, problem)
                if not matches(seen, self._query):
                    continue
                keys.append(seen.keys[column or 0])
            shown.append(problem)
            if row:
                totals.add(row)
        if column is not None:
            ranks = _ranks(keys, descending)
            yield None
            order = ranks.argsort(kind="stable").tolist()
            yield None
            shown = [shown[at] for at in order]
            yield None
        if shown != self.problems:
            rows = {}
            for at, problem in enumerate(shown):
                rows[problem] = at
                yield None
            self._show(shown, self.headings, rows)
        self.totals = totals


def _ranks(keys: Sequence[Any], descending: bool) -> Any:
    """Numbers to sort by. Empty cells go last either way."""
    if keys and isinstance(keys[0], str):
        ranks = {word: rank for rank, word in enumerate(sorted(set(keys)))} | {"": math.inf}
        keys = [ranks[key] for key in keys]
    numbers = np.array(keys, dtype=float)
    return np.where(np.isinf(numbers), math.inf, -numbers) if descending else numbers
