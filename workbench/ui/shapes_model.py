"""The list of shapes to sweep. A shape that names no dtype is held with an empty one, and follows the selector."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QColor

from engine.model import Problem
from engine.ops.base import Op
from engine.tables.shapes import Shapes
from workbench.ui import theme
from workbench.ui.problem_table import ALIGNMENT, DISPLAY, FOREGROUND, RIGHT, TOOLTIP, Index, ProblemModel, numbered


def read_with_open_dtype(read: Callable[[str], Shapes], op: Op) -> Shapes:
    """Read under two default dtypes: the shapes that come out differently are those that name none."""
    first, last = read(op.dtypes[0]), read(op.dtypes[-1])
    named = set(first.problems) & set(last.problems)
    problems = (each if each in named else Problem(each.sizes, "") for each in (*first.problems, *last.problems))
    return Shapes(tuple(dict.fromkeys(problems)), tuple(notice for notice in first.notices if notice in last.notices))


class Listed(NamedTuple):
    """A list that is ready to be shown. A long one is made on another thread."""

    entries: dict[Problem, None]
    dtype: str
    rows: dict[Problem, int]

    @classmethod
    def of(cls, entries: Iterable[Problem], dtype: str) -> "Listed":
        unique = dict.fromkeys(entries)
        return cls(unique, dtype, numbered(dict.fromkeys(_resolved(entry, dtype) for entry in unique)))


def _resolved(entry: Problem, dtype: str) -> Problem:
    return entry if entry.dtype else Problem(entry.sizes, dtype)


class ShapesModel(ProblemModel):
    appended = Signal(object)  # the Problems that were added at the end

    def __init__(self, op: Op, dtype: str) -> None:
        super().__init__()
        self.op, self.dtype = op, dtype
        self._entries: dict[Problem, None] = {}
        self.replace(())

    def replace(self, entries: Iterable[Problem] | Listed) -> None:
        listed = entries if isinstance(entries, Listed) else Listed.of(entries, self.dtype)
        if listed.dtype != self.dtype:
            listed = Listed.of(listed.entries, self.dtype)
        self._entries = listed.entries
        self._show(list(listed.rows), [(title, RIGHT, "") for title in (*self.op.sizes, "dtype")], listed.rows)

    def add(self, entries: Sequence[Problem]) -> None:
        self._entries.update(dict.fromkeys(entries))
        new = [problem for problem in dict.fromkeys(map(self.resolve, entries)) if problem not in self.rows]
        self._show_more(new)
        self.appended.emit(new)

    def remove(self, problems: set[Problem]) -> None:
        self.replace([entry for entry in self._entries if self.resolve(entry) not in problems])

    def retarget(self, op: Op, dtype: str) -> None:
        """Keep the shapes that this op can take."""
        kept = [entry for entry in self._entries if op.sizes == self.op.sizes and entry.dtype in ("", *op.dtypes)]
        self.op, self.dtype = op, dtype
        self.replace(kept)

    def all_name_a_dtype(self) -> bool:
        return bool(self._entries) and all(entry.dtype for entry in self._entries)

    def resolve(self, entry: Problem) -> Problem:
        return _resolved(entry, self.dtype)

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == ALIGNMENT:
            return RIGHT
        if role not in (DISPLAY, FOREGROUND, TOOLTIP):
            return None
        problem, column = self.problems[index.row()], index.column()
        if column < len(problem.sizes):
            return str(problem.sizes[column][1]) if role == DISPLAY else None
        if role == DISPLAY:
            return problem.dtype
        if problem in self._entries:
            return "This shape names its own dtype" if role == TOOLTIP else None
        return "Follows the dtype selector" if role == TOOLTIP else QColor(theme.colors().dim)
