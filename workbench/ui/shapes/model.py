"""What is listed now, and the queue of changes to it."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops.base import Op
from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.shape_list import Entry, ShapeList
from workbench.ui.shapes.workload_list import WorkloadList
from workbench.ui.support.tasks import Background

Listing = ShapeList | WorkloadList
_QUICK = 1000  # shapes that can be gone through at once, with no stall


class _Change(NamedTuple):
    """A queued change: how to make the new list, and what to call afterwards."""

    make: Callable[[Listing], Listing]
    done: Callable[[Listing, Listing], object]
    failed: Callable[[UserError], object]
    size: int | None


class ShapesModel(QObject):
    """Holds a plain list or a workload. Changes are made in order, and large ones in the background."""

    replaced = Signal()
    appended = Signal(object)  # the Lines that were added at the end
    failed = Signal(object)  # the UserError of a change that has no other use for it
    working_changed = Signal()

    def __init__(self, selectors: Selectors, parent: QObject) -> None:
        super().__init__(parent)
        self._selectors = selectors
        self.background = Background(self)
        self._changes: deque[_Change] = deque()
        self.listed: Listing = ShapeList(selectors.op, selectors.dtype)

    @property
    def workload(self) -> WorkloadList | None:
        return self.listed if isinstance(self.listed, WorkloadList) else None

    @property
    def shape_list(self) -> ShapeList:
        """The plain list or, of a workload, the shapes of the current op."""
        if isinstance(self.listed, ShapeList):
            return self.listed
        op = self._selectors.op
        return self.listed.lists.get(op.name) or ShapeList(op, op.dtypes[0])

    @property
    def problems(self) -> list[Problem]:
        return self.shape_list.problems

    @property
    def op(self) -> Op:
        return self.shape_list.op

    @property
    def dtype(self) -> str:
        return self.shape_list.dtype

    @property
    def working(self) -> bool:
        return bool(self._changes)

    def reset(self, listed: Listing) -> None:
        """Show this list at once, and give up the changes that are under way."""
        self._changes = deque()
        self._take(listed)
        self.working_changed.emit()

    def change(
        self,
        make: Callable[[Listing], Listing],
        done: Callable[[Listing, Listing], object] = lambda before, after: None,
        size: int | None = 0,
        failed: Callable[[UserError], object] | None = None,
    ) -> None:
        """Changes are made in order. `size` is how many shapes this one brings, or None if it must read them."""
        self._changes.append(_Change(make, done, failed or self.failed.emit, size))
        if len(self._changes) == 1:
            self._begin()

    def add(self, entries: Sequence[Entry]) -> None:
        """Append a few shapes as a plain session is replayed. This costs the same however long the list is."""
        if self.working:
            self.change(lambda listed: listed.plus(entries) if isinstance(listed, ShapeList) else listed)
        elif isinstance(listed := self.listed, ShapeList):
            known = len(listed.lines)
            listed.extend(entries)
            self.appended.emit(listed.lines[known:])

    def _begin(self) -> None:
        changes, before = self._changes, self.listed
        make, done, failed, size = changes[0]

        def end(outcome: Listing | UserError) -> None:
            if changes is not self._changes:
                return
            if isinstance(outcome, UserError):
                failed(outcome)
            else:
                if outcome is not before:
                    self._take(outcome)
                done(before, outcome)
            changes.popleft()
            if changes:
                self._begin()
            self.working_changed.emit()

        if size is not None and isinstance(before, ShapeList) and size + len(before.problems) <= _QUICK:
            end(make(before))
        else:
            self.background.run(lambda: make(before), end, end)
            self.working_changed.emit()

    def _take(self, listed: Listing) -> None:
        self.listed = listed
        self.replaced.emit()
