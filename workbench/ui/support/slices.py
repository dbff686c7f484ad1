"""Long work on the window's own thread, done a frame's worth at a time."""

import time
from collections.abc import Iterator

from PySide6.QtCore import QObject

from workbench.ui.support.idle import BUDGET_S, Turn

Steps = Iterator[None]


def advance(steps: Steps) -> bool:
    """Take as many steps as fit in a frame, and say whether they have ended."""
    deadline = time.perf_counter() + BUDGET_S
    return all(time.perf_counter() < deadline for _ in steps)


class Slices(QObject):
    """Jobs run in order. One that is short has ended by the time that `run` returns."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.jobs: list[Steps] = []
        self._turn = Turn(self, self._go_on)

    def run(self, steps: Steps) -> None:
        self.jobs.append(steps)
        if len(self.jobs) == 1:
            self._go_on()

    def stop(self) -> None:
        self.jobs = []
        self._turn.stop()

    def _go_on(self) -> None:
        jobs = self.jobs
        job = jobs[0]
        ended = True  # also if it raises, or it would hold up every later one
        try:
            ended = advance(job)
        finally:
            if ended:
                jobs.remove(job)
            if self.jobs:
                self._turn.start()
