"""The flow of the engine's events into the window."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from PySide6.QtCore import QObject, Signal

from engine.core.model import Problem
from engine.session.boards import Boards
from engine.session.leaderboard import Leaderboard
from workbench.ui.engine_thread import EngineThread
from workbench.ui.support.tasks import SLICE_S, IdleTask

T = TypeVar("T")
_FRAME_MS = 25
_HURRY_MS, _HURRY_S = 1, 0.1  # while the engine hands over a session a piece at a time, and for how long after one


class EventFeed(QObject):
    """Applies queued events to the window's own copy of the results, a slice at a time, and passes them on."""

    arrived = Signal(object)  # each Event, in order, once the board has taken it in
    changed = Signal(str, object)  # an op, and the set of its Problems that a frame's records touched

    def __init__(self, engine: EngineThread, parent: QObject) -> None:
        super().__init__(parent)
        self.boards = Boards()
        self._events, self._taken = engine.events, engine.taken
        self._holds: list[None] = []
        self._hurry_until = 0.0
        self._task = IdleTask(self, self._take_some, has_work=lambda: bool(self._events))
        self._task.start(_FRAME_MS)

    @property
    def board(self) -> Leaderboard | None:
        return self.boards.latest

    def hold(self, op: str = "") -> AbstractContextManager[Leaderboard | None]:
        """Take in no events from now until the context is left, so that another thread can read the results in it.

        They are this op's, or else those of the op that was started last.
        """
        self._holds.append(None)
        return self._release_after(self.boards.get(op) if op else self.board)

    def hold_all(self) -> AbstractContextManager[Boards]:
        self._holds.append(None)
        return self._release_after(self.boards)

    @contextmanager
    def _release_after(self, held: T) -> Iterator[T]:
        try:
            yield held
        finally:
            self._holds.pop()

    def _take_some(self) -> None:
        self._task.start(_FRAME_MS)  # even if an event raises
        deadline = time.perf_counter() + SLICE_S
        touched: dict[str, set[Problem]] = {}
        while self._events and not self._holds and time.perf_counter() < deadline:
            event = self._events.popleft()
            for op, problem in self.boards.apply(event):
                touched.setdefault(op, set()).add(problem)
            self.arrived.emit(event)
        for op, problems in touched.items():
            self.changed.emit(op, problems)
        if not self._taken.is_set():
            self._hurry_until = deadline + _HURRY_S
        hurry = deadline < self._hurry_until and not self._holds
        self._task.start(0 if self._events and not self._holds else _HURRY_MS if hurry else _FRAME_MS)
        if not self._events:
            self._taken.set()
