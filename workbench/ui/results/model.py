"""The Qt model of the table of shapes and results."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor

from engine.core.model import Problem
from engine.ops import load_op
from engine.session.leaderboard import ChosenRow, Leaderboard
from workbench.ui.results import columns, notes
from workbench.ui.results.columns import (
    FIRST_SIZE,
    GAIN,
    LOCK,
    NOTE,
    OTHER_BACKEND,
    SOURCE,
    SPANNED,
    VS_AITER,
    VS_VENDOR,
)
from workbench.ui.results.row_text import RowText, State, is_swept, matches, plain_row, sizes_text, workload_row
from workbench.ui.results.sorting import ordered
from workbench.ui.results.totals import Totals
from workbench.ui.shapes.line import Line
from workbench.ui.shapes.model import ShapesModel
from workbench.ui.shapes.shape_list import ShapeList
from workbench.ui.shapes.workload_list import WorkloadList
from workbench.ui.support import theme
from workbench.ui.support.line_table import ALIGNMENT, BACKGROUND, CHECK, DISPLAY, FOREGROUND, TOOLTIP, Index, LineModel
from workbench.ui.support.tasks import IdleTask, Steps, advance
from workbench.ui.support.text import tooltip

_ROLES = frozenset((DISPLAY, FOREGROUND, BACKGROUND, CHECK, TOOLTIP))
_PLAIN = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_TICKABLE = _PLAIN | Qt.ItemFlag.ItemIsUserCheckable
_PAUSE_MS = 100  # between repaints while results stream in
_MOST_PAINTED = 500
_MOST_UNFOLDED = 40  # a longer workload opens with its groups folded
_NOTABLE = 1.03  # a speed-up, or a slowdown, that is worth a colour
_GAINS = (VS_AITER, VS_VENDOR, GAIN)
Groups = dict[Line, tuple[list[Line], Totals]]  # for each heading, its lines that are shown


class ResultsModel(LineModel[Line]):
    """A row for each listed shape, computed a slice at a time, then filtered, sorted and, in a workload, grouped.

    Rows keep their order while results arrive, so that none moves from under the pointer, until `rearrange`.
    """

    ticked = Signal(object, bool)  # a Line
    updated = Signal()

    def __init__(self, shapes: ShapesModel) -> None:
        super().__init__()
        self.boards: Mapping[str, Leaderboard] = {}  # by op
        self.totals = Totals()
        self.shapes, self.listed = shapes, shapes.listed
        self.titles: list[str] = []
        self.shown: dict[Line, int] = {}  # the listed lines that pass the filters, even if they are folded away
        self._groups: Groups = {}
        self._flipped: set[Line] = set()  # those that the user has folded or unfolded
        self._texts: dict[Line, RowText] = {}  # but for a plain list's unswept rows; `totals` has those shown
        self._stale: set[Line] = set()
        self._painted: dict[Line, RowText] = {}  # made for a repaint, before the idle task reached them
        self._query, self._op, self._dtype = "", "", ""
        self._order: tuple[int, bool] | None = None  # column, descending
        self._arranging: Steps[None] | None = None
        self._touched = False  # since the last slice of work
        self._task = IdleTask(self, self._catch_up)
        shapes.replaced.connect(self._relist)
        shapes.appended.connect(self._extend)
        self._relist()

    @property
    def board(self) -> Leaderboard | None:
        """That of the current op."""
        return self.boards.get(self.shapes.op.name)

    @property
    def problems(self) -> list[Problem]:
        """Those of the rows shown."""
        return [problem for line in self.shown for problem in line.problems]

    @property
    def estimated(self) -> bool:
        return any(board.setup.source == "estimated" for board in self.boards.values())

    def set_boards(self, boards: Mapping[str, Leaderboard]) -> None:
        changed = {op for op in {*boards, *self.boards} if boards.get(op) is not self.boards.get(op)}
        self.boards = boards
        if workload := self.shapes.workload:
            self._painted.clear()
            self._texts = {line: row for line, row in self._texts.items() if line.op not in changed}
            self._touched = bool(workload.lines)
            self.rearrange()
        else:
            self._relist()

    def touch(self, op: str, problems: Iterable[Problem]) -> None:
        loaded = load_op(op)
        self._touch(Line.of(loaded, problem) for problem in problems)

    def filter(self, query: str) -> None:
        if bool(query) != bool(self._query):
            self._flipped = set()
        self._query = query
        self.rearrange()

    def narrow(self, op: str, dtype: str) -> None:
        """Show only a workload's lines of this op and dtype. An empty one stands for all."""
        if (op, dtype) != (self._op, self._dtype):
            self._op, self._dtype = op, dtype
            self.rearrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = None if column < 0 else (column, order == Qt.SortOrder.DescendingOrder)
        self.rearrange()

    def rearrange(self) -> None:
        self._arranging = self._arrange()
        self._task.start()

    def is_unfolded(self, line: Line) -> bool:
        usually = line.is_heading and (bool(self._query) or len(self.listed.lines) <= _MOST_UNFOLDED)
        return usually != (line in self._flipped)

    def unfold(self, line: Line, unfolded: bool = True) -> None:
        if (line.is_heading or line.parts) and self.is_unfolded(line) != unfolded:
            self._flipped ^= {line}
            self.rearrange()

    def reveal(self, line: Line) -> None:
        """Unfold whatever hides this line."""
        if parent := self.parent_of(line):
            self.reveal(parent)
            self.unfold(parent)

    def parent_of(self, line: Line) -> Line | None:
        """The line that this one is folded into."""
        if len(line.problems) == 1 and (whole := self.whole(line)) != line:
            return whole
        workload = self.shapes.workload
        return workload.headings.get(line) if workload and line not in workload.alone else None

    def whole(self, line: Line) -> Line:
        """The listed line that this one is, or is a part of."""
        return Line.of(load_op(line.op), line.problems[0]) if line.problems else line

    def members(self, lines: Iterable[Line]) -> Iterator[Line]:
        """These lines, with the shown lines of each group in the place of its heading."""
        for line in lines:
            yield from self._groups.get(line, ([], None))[0] if line.is_heading else (line,)

    def chosen_rows(self, line: Line | None) -> list[ChosenRow]:
        """The row of each of the line's problems, if it has been swept."""
        return [self.boards[line.op].row(each) for each in line.problems] if line and self.is_swept(line) else []

    def is_swept(self, line: Line) -> bool:
        return line.op in self.boards and is_swept(self.boards[line.op], line)

    def row_text(self, line: Line) -> RowText:
        row = self._painted.get(line) or (None if line in self._stale else self._texts.get(line))
        if row is None:
            if len(self._painted) > _MOST_PAINTED:
                self._painted.clear()
            row = self._painted[line] = self._make(line)
        return row

    def states(self) -> Counter[State]:
        """How many of the rows shown are in each state."""
        return self.totals.states + Counter({"not swept": len(self.shown) - self.totals.states.total()})

    def column(self, title: str) -> int:
        return self.titles.index(title)

    def title(self, column: int) -> str:
        title, listed = super().title(column), self.listed
        if isinstance(listed, ShapeList) and title in listed.op.sizes:
            return listed.title(listed.op.sizes.index(title))
        return "" if column < FIRST_SIZE else title

    def flags(self, index: Index) -> Qt.ItemFlag:
        return _PLAIN if index.column() else _TICKABLE

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == ALIGNMENT:
            return self.headings[index.column()][1]
        if role not in _ROLES:
            return None
        line, column = self.lines[index.row()], index.column()
        if role == BACKGROUND:
            return theme.color("stripe") if line.is_heading else None
        row = self.row_text(line)
        if role == DISPLAY:
            return self.text(row, column)
        if role == FOREGROUND:
            return self.color(line, row, column)
        if role == TOOLTIP:
            return tooltip(self._tip(line, row, column))
        return None if column else self._tick(line, row)

    def setData(self, index: Index, value: Any, role: int = CHECK) -> bool:
        if role == CHECK:
            self.ticked.emit(self.lines[index.row()], Qt.CheckState(value) == Qt.CheckState.Checked)
        return role == CHECK

    def text(self, row: RowText, column: int) -> str:
        return row.texts[column] or "n/a" * bool(self._why_none(row, column))

    def color(self, line: Line, row: RowText, column: int) -> QColor | None:
        title, key, listed = self.titles[column], row.keys[column], self.listed
        if row.state == "blocked":
            return QColor(theme.colors().error)
        follows = title == columns.DTYPE and isinstance(listed, ShapeList) and line.problems[0] not in listed.entries
        passive = row.state in ("left out", "unverified", "not to be swept")
        if follows or passive or title in (NOTE, columns.OP) or self._why_none(row, column):
            return QColor(theme.colors().dim)
        if title in _GAINS and isinstance(key, float) and not 1 / _NOTABLE < key < _NOTABLE:
            return QColor(theme.colors().good if key > 1 else theme.colors().error)
        if (title, key) == (SOURCE, "estimated") or (title == OTHER_BACKEND and row.beaten):
            return QColor(theme.colors().warning)
        return None

    def _tick(self, line: Line, row: RowText) -> Qt.CheckState | None:
        if not line.is_heading:
            swept, left_out = int(row.swept), int(row.state == "left out")
        else:
            totals = self._groups[line][1]
            swept, left_out = totals.swept, totals.states["left out"]
        state = Qt.CheckState
        if not swept:
            return None
        return state.Unchecked if left_out == swept else state.PartiallyChecked if left_out else state.Checked

    def _tip(self, line: Line, row: RowText, column: int) -> str:
        title, board = self.titles[column], self.boards.get(line.op)
        if title == LOCK and row.instances:
            return (
                "Locked. Click to go back to the best." if row.locked else "Click to keep this kernel in later sweeps"
            )
        if why := self._why_none(row, column):
            return why
        if row.audited and (title in (columns.TODAY, columns.SHARE) or (title in SPANNED and not row.swept)):
            return notes.today(row.audited)
        if title == columns.SIZES and line.problems:
            return sizes_text(line.problems)
        if title == columns.INSTANCE and line.parts and row.instances:
            return "Click to show each stage, and to choose its kernel"
        plan = board.plans.get(line.problems[0]) if board and line.problems else None
        if title == OTHER_BACKEND and plan and plan.rival:
            return f"{plan.rival.name}\nThe time is the table's, and was not measured here."
        return row.texts[column] if len(row.texts[column]) > 12 else ""

    def _why_none(self, row: RowText, column: int) -> str:
        """Why a speed-up cell will stay empty whatever is swept."""
        title = self.titles[column] if row.instances else ""
        if title in (VS_AITER, GAIN) and not row.has_baseline:
            return "The AITER in use runs none of these kernels for this shape, so it was not compared."
        return row.no_vendor if title == VS_VENDOR else ""

    def _make(self, line: Line) -> RowText:
        listed, board = self.listed, self.boards.get(line.op)
        if isinstance(listed, ShapeList):
            return plain_row(board, listed, line, self.titles)
        if line.is_heading:
            return self._heading(listed, *self._groups[line])
        audited = listed.audits.get(line) or listed.audits[self.whole(line)]
        return workload_row(board, listed, audited, line, self.titles)

    def _heading(self, workload: WorkloadList, members: Sequence[Line], totals: Totals) -> RowText:
        return totals.heading(workload, members[0], self.titles, self.estimated)

    def _touch(self, lines: Iterable[Line]) -> None:
        self._stale.update(lines)
        self._painted.clear()
        self._touched = True
        if not self._task.pending:
            self._task.start(_PAUSE_MS)

    def _relist(self) -> None:
        before, listed = self.listed, self.shapes.listed
        plain = isinstance(listed, ShapeList)
        if getattr(before, "origin", None) is not getattr(listed, "origin", None):
            self._flipped = set()
        headings = columns.plain(listed.op) if isinstance(listed, ShapeList) else columns.WORKLOAD
        self.listed, self.titles = listed, [title for title, _, _ in headings]
        self._texts, self._stale, self._painted, self._groups, self.totals = {}, set(), {}, {}, Totals()
        self.shown = listed.places.copy() if plain else {}
        self._show(listed.lines.copy() if plain else [], headings, self.shown.copy())
        self.rearrange()

    def _extend(self, lines: Sequence[Line]) -> None:
        self.shown.update(dict.fromkeys(lines, 0))
        self._show_more(lines)
        if self._arranging or self._query or self._order:
            self.rearrange()
        else:
            self._touch(lines)

    def _catch_up(self) -> None:
        """Rows in view are brought up to date as they are painted; the rest get a fixed share of the time."""
        regrouped = bool(self._groups) and (bool(self._stale) or self._arranging is not None)
        if (arranging := self._arranging) is None:
            advance(self._refresh())
        elif advance(arranging) and self._arranging is arranging:
            self._arranging = None
        streaming, self._touched = self._touched, False
        if (streaming or (regrouped and not (self._stale or self._arranging))) and self.lines:
            self._painted.clear()
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.lines) - 1, len(self.headings) - 1))
        if self._arranging:
            self._task.start()
            return
        if self._stale:
            self._task.start(_PAUSE_MS if streaming else _PAUSE_MS // 10)
        self.updated.emit()

    def _refresh(self) -> Steps[None]:
        while self._stale:
            if (line := self._stale.pop()) in self.listed.places:
                old, new = self._texts.get(line), self._remake(line)
                if new and line in self.shown:
                    heading = self.parent_of(line)
                    for totals in (self.totals, *([self._groups[heading][1]] if heading else [])):
                        totals.add(new)
                        if old:
                            totals.add(old, -1)
            yield None

    def _remake(self, line: Line) -> RowText | None:
        if isinstance(self.listed, ShapeList) and not self.is_swept(line):
            return None
        self._texts[line] = self._make(line)
        return self._texts[line]

    def _passes(self, line: Line, row: RowText) -> bool:
        if row.audited:
            dtypes = [problem.dtype for problem in row.audited.entry.problems]
            if self._op not in ("", line.op) or self._dtype not in ("", *dtypes):
                return False
        return matches(row, self._query)

    def _arrange(self) -> Steps[None]:
        column, descending = self._order if self._order and self._order[0] < len(self.headings) else (None, False)
        passed, keys, totals, workload = [], [], Totals(), self.shapes.workload
        for line in self.listed.lines.copy():
            yield None
            row = self._texts.get(line)
            if row is None or line in self._stale:
                self._stale.discard(line)
                row = self._remake(line)
            if self._query or column is not None or workload:
                if not self._passes(line, seen := row or self._make(line)):
                    continue
                keys.append(seen.keys[column or 0])
            passed.append(line)
            if row:
                totals.add(row)
        if column is not None:
            passed = yield from ordered(passed, keys, descending)
        shown, groups = {}, Groups()
        for at, line in enumerate(passed):
            shown[line] = at
            if workload:
                members, sums = groups.get(heading := workload.headings[line]) or groups.setdefault(
                    heading, ([], Totals())
                )
                members.append(line)
                sums.add(self._texts[line])
            yield None
        top = (yield from self._outermost(workload, groups, column, descending)) if workload else passed
        rows: dict[Line, int] = {}
        for line in self._unfolded(top, groups):
            rows[line] = len(rows)
            yield None
        self.shown, self._groups, self.totals = shown, groups, totals
        self._painted.clear()
        if (lines := list(rows)) != self.lines:
            self._show(lines, self.headings, rows)

    def _outermost(
        self, workload: WorkloadList, groups: Groups, column: int | None, descending: bool
    ) -> Steps[list[Line]]:
        """The headings, and the lines that need none, in order."""
        lines, keys = [], []
        for heading, (members, totals) in groups.items():
            alone = members[0] in workload.alone
            lines.append(members[0] if alone else heading)
            if column is not None:
                keys.append(
                    (self._texts[members[0]] if alone else self._heading(workload, members, totals)).keys[column]
                )
            yield None
        return lines if column is None else (yield from ordered(lines, keys, descending))

    def _unfolded(self, lines: Iterable[Line], groups: Groups) -> Iterator[Line]:
        for line in lines:
            yield line
            if (line.is_heading or len(line.problems) > 1) and self.is_unfolded(line):
                yield from self._unfolded(groups[line][0], groups) if line.is_heading else line.parts
