"""The Qt model of the shapes list."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QColor

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops.base import Op
from workbench.ui.shapes.shape_list import Entry, ShapeList
from workbench.ui.support import theme
from workbench.ui.support.problem_table import ALIGNMENT, DISPLAY, FOREGROUND, RIGHT, TOOLTIP, Index, ProblemModel
from workbench.ui.support.tasks import Background

_QUICK = 1000  # shapes that can be gone through at once, with no stall
CALLS = "calls"
CALLS_TIP = "How often production runs the shape, from a column of counts in the file of shapes"


class _Change(NamedTuple):
    """A queued change: how to make the new list, and what to call afterwards."""

    make: Callable[[ShapeList], ShapeList]
    done: Callable[[ShapeList, ShapeList], object]
    failed: Callable[[UserError], object]
    size: int | None


class ShapesModel(ProblemModel):
    """Shows a `ShapeList`. Changes are made in order, and large ones in the background."""

    appended = Signal(object)  # the Problems that were added at the end
    failed = Signal(object)  # the UserError of a change that has no other use for it
    working_changed = Signal()

    def __init__(self, op: Op, dtype: str) -> None:
        super().__init__()
        self._background = Background(self)
        self._changes: deque[_Change] = deque()
        self.reset(ShapeList(op, dtype))

    @property
    def op(self) -> Op:
        return self.shape_list.op

    @property
    def dtype(self) -> str:
        return self.shape_list.dtype

    @property
    def working(self) -> bool:
        return bool(self._changes)

    def reset(self, shape_list: ShapeList) -> None:
        """Show this list at once, and give up the changes that are under way."""
        self._changes = deque()
        self._take(shape_list)
        self.working_changed.emit()

    def change(
        self,
        make: Callable[[ShapeList], ShapeList],
        done: Callable[[ShapeList, ShapeList], object] = lambda before, after: None,
        size: int | None = 0,
        failed: Callable[[UserError], object] | None = None,
    ) -> None:
        """Changes are made in order. `size` is how many shapes this one brings, or None if it must read them."""
        self._changes.append(_Change(make, done, failed or self.failed.emit, size))
        if len(self._changes) == 1:
            self._begin()

    def add(self, entries: Sequence[Entry]) -> None:
        """Append a few shapes as a session is replayed. This costs the same however long the list is."""
        if self.working:
            self.change(lambda shape_list: shape_list.plus(entries))
            return
        self.shape_list.extend(entries)
        new = self.shape_list.problems[len(self.problems) :]
        self._show_more(new)
        self.appended.emit(new)

    def title(self, column: int) -> str:
        return self.shape_list.title(column) if column < len(self.op.sizes) else super().title(column)

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == ALIGNMENT:
            return RIGHT
        if role not in (DISPLAY, FOREGROUND, TOOLTIP):
            return None
        problem, column = self.problems[index.row()], index.column()
        if column < len(problem.sizes):
            if role == FOREGROUND and self._repeats(problem, column):
                return QColor(theme.colors().dim)
            return str(problem.sizes[column][1]) if role == DISPLAY else None
        if column > len(problem.sizes):
            return str(self.shape_list.calls.get(problem, "")) if role == DISPLAY else None
        if role == DISPLAY:
            return problem.dtype
        if problem in self.shape_list.entries:
            return "This shape names its own dtype" if role == TOOLTIP else None
        return "Uses the dtype that is selected at the top" if role == TOOLTIP else QColor(theme.colors().dim)

    def _repeats(self, problem: Problem, column: int) -> bool:
        """Whether the cell repeats the first part of its row, as a later stage of a layer does."""
        return problem.sizes[column] == (first := self.op.table.parts(problem)[0]).sizes[column] and first != problem

    def _begin(self) -> None:
        changes, before = self._changes, self.shape_list
        make, done, failed, size = changes[0]

        def end(outcome: ShapeList | UserError) -> None:
            if changes is not self._changes:
                return
            if isinstance(outcome, UserError):
                failed(outcome)
            else:
                self._take(outcome)
                done(before, outcome)
            changes.popleft()
            if changes:
                self._begin()
            self.working_changed.emit()

        if size is not None and size + len(self.problems) <= _QUICK:
            end(make(before))
        else:
            self._background.run(lambda: make(before), end, end)
            self.working_changed.emit()

    def _take(self, shape_list: ShapeList) -> None:
        self.shape_list = shape_list
        headings = [*((title, RIGHT, "") for title in (*shape_list.op.sizes, "dtype")), (CALLS, RIGHT, CALLS_TIP)]
        self._show(shape_list.problems.copy(), headings, shape_list.rows.copy())
