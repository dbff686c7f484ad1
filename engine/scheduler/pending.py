"""The tasks of one run that are not finished yet. Building and measuring both keep it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from engine.core.model import Problem, Result, Source, Status
from engine.search.planner import Task

_REPEAT_S = 5.0


@dataclass
class Throughput:
    """How much of one kind of work is done, and how long that took."""

    done: int = 0
    seconds: float = 0.0

    def seconds_for(self, count: int, workers: int) -> float:
        return self.seconds / self.done * count / min(workers, count) if self.done and count else 0.0


class PendingTasks:
    def __init__(self, source: Source, finish: Callable[[Task, Result], None], tell: Callable[[str], None]) -> None:
        """`finish` is called for each task. A rival that is timed again is a task too."""
        self._source, self._finish, self._tell = source, finish, tell
        self._told: dict[str, float] = {}
        self.open: dict[Problem, dict[Task, int]] = {}  # each with its rank
        self.total = 0

    def enter(self, task: Task, rank: int) -> bool:
        """Returns whether it is new."""
        if task in self.open.setdefault(task.problem, {}):
            return False
        self.open[task.problem][task] = rank
        self.total += 1
        return True

    def rank(self, task: Task) -> int:
        return self.open[task.problem][task]

    def failure(self, task: Task, status: Status, reason: str) -> Result:
        return Result(task.case.problem, task.candidate, status, self._source, reason=reason)

    def finish(self, task: Task, result: Result) -> None:
        del self.open[task.problem][task]
        self._finish(task, result)

    def tell(self, message: str) -> None:
        """Once, however many workers bring the same news."""
        if time.monotonic() >= self._told.get(message, 0):
            self._told[message] = time.monotonic() + _REPEAT_S
            self._tell(message)
