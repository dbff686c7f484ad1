"""What AITER runs today for a shape, and why, by the tables that it ships."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from engine.model import Problem, Target
from workbench.ui.setup.selectors import Selectors
from workbench.ui.support.background import Background

if TYPE_CHECKING:
    from engine.tables.lookup import Run


class Today(QObject):
    """The tables are read in the background, once for each GPU. The kit is not fetched for this alone."""

    learnt = Signal()

    def __init__(self, selectors: Selectors) -> None:
        super().__init__(selectors)
        self._selectors = selectors
        self._background = Background(self)
        self._predictors: dict[Target, Callable[[Problem], Run] | None] = {}

    def run(self, problem: Problem) -> Run | None:
        """None if it is not known, or not yet."""
        op, target = self._selectors.place.op, self._selectors.place.target
        if op != "a8w8" or target is None:
            return None
        if target not in self._predictors:
            self._predictors[target], aiter = None, self._selectors.local.aiter
            self._background.run(lambda: _read(aiter, target), lambda made: self._take(target, made), lambda _: None)
        predict = self._predictors[target]
        return predict(problem) if predict else None

    def retry(self) -> None:
        """A sweep has fetched the kit by the time that it starts."""
        self._predictors = {target: each for target, each in self._predictors.items() if each}

    def _take(self, target: Target, predict: Callable[[Problem], Run] | None) -> None:
        self._predictors[target] = predict
        self.learnt.emit()


def _read(aiter: Path | None, target: Target) -> Callable[[Problem], Run] | None:
    from engine.aiter import locate_tree
    from engine.ops.a8w8.spec import OP

    tree = locate_tree(aiter)
    return OP.shipped(tree, target).lookup.find if tree.configs.is_dir() else None
