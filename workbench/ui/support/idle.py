"""Work on the window's thread takes turns, so that the user waits for one piece of it at most.

With a timer each, the pieces fall due together, and run back to back with the repaints that they cause.
"""

import time
from collections import deque
from collections.abc import Callable
from functools import cache

from PySide6.QtCore import QCoreApplication, QEvent, QObject, QTimer
from shiboken6 import isValid

BUDGET_S = 0.006  # the longest that one turn should take
_IDLE_S = 0.002  # of CPU time; more than this between two turns was a repaint, or the user's doing


class Turn(QObject):
    """Like a single-shot timer, but once it is due it queues behind the others."""

    def __init__(self, parent: QObject, work: Callable[[], object]) -> None:
        super().__init__(parent)
        self.work = work
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._join)

    @property
    def pending(self) -> bool:
        return self._timer.isActive() or self in _queue().turns

    def start(self, after_ms: int = 0) -> None:
        """One that is in the queue already keeps its place."""
        if self in _queue().turns:
            return
        if after_ms:
            self._timer.start(after_ms)
        else:
            self._timer.stop()
            self._join()

    def stop(self) -> None:
        self._timer.stop()
        if self in _queue().turns:
            _queue().turns.remove(self)

    def _join(self) -> None:
        _queue().add(self)


class _Queue(QObject):
    def __init__(self) -> None:
        super().__init__(QCoreApplication.instance())
        self.turns: deque[Turn] = deque()
        self._spent: float | None = None  # the thread's CPU time when the wait began; None if it has been drawn out
        self._timer = QTimer(self, singleShot=True, interval=1)
        self._timer.timeout.connect(self._go_on)

    def add(self, turn: Turn) -> None:
        self.turns.append(turn)
        if not self._timer.isActive():
            self._wait()

    def _wait(self) -> None:
        self._spent = time.thread_time()
        self._timer.start()

    def _go_on(self) -> None:
        """After a repaint the user goes first, but only once, so that a busy window still gets its work done."""
        QCoreApplication.sendPostedEvents(None, QEvent.Type.UpdateRequest)  # or one that is due would follow the turn
        if self._spent is not None and time.thread_time() - self._spent > _IDLE_S:
            self._spent = None
            self._timer.start()
        elif self.turns:
            try:
                if isValid(turn := self.turns.popleft()):  # its window may be gone
                    turn.work()
            finally:
                if self.turns:
                    self._wait()


_queue = cache(_Queue)
