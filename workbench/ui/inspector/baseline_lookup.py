"""The kernel that AITER runs today for a shape, according to the tables that it ships."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from engine.compiler.aiter_tree import locate_tree
from engine.core.commands import Options
from engine.core.model import Problem, Target
from engine.ops.base import Op
from engine.tables.lookup import Run
from engine.tables.shipped import Shipped
from workbench.ui.setup.selectors import Selectors
from workbench.ui.support.tasks import Background

_Key = tuple[Op, Target, Path | None]


class BaselineLookup(QObject):
    """Reads those tables in the background, once for each op, GPU and AITER. It never downloads the kit."""

    updated = Signal()

    def __init__(self, selectors: Selectors) -> None:
        super().__init__(selectors)
        self._selectors = selectors
        self._background = Background(self)
        self._lookups: dict[_Key, Callable[[Problem], Run] | None] = {}

    def run(self, op: Op, problem: Problem) -> Run | None:
        """None if it is not known, or not yet."""
        target = self._selectors.setup_key.target
        if not (op.table.aiter and target and problem.dtype in op.dtypes):
            return None
        if (key := (op, target, self._selectors.local.aiter)) not in self._lookups:
            self._lookups[key] = None
            read = partial(_read, op, self._selectors.local, target)
            self._background.run(read, partial(self._take, key), lambda _: None)
        find = self._lookups[key]
        return find(problem) if find else None

    def retry(self) -> None:
        """Read the missing tables again: a sweep has fetched the kit by the time that it starts."""
        self._lookups = {key: find for key, find in self._lookups.items() if find}

    def _take(self, key: _Key, find: Callable[[Problem], Run] | None) -> None:
        self._lookups[key] = find
        self.updated.emit()


def _read(op: Op, options: Options, target: Target) -> Callable[[Problem], Run] | None:
    tree = locate_tree(options.aiter, options.ck)
    return Shipped(op.reader_of(tree, target), tree).lookup.find if tree.configs.is_dir() else None
