"""The unfinished tasks of one run, which the build queue and the run queue share."""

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
    """The open tasks by problem, each with its rank. `finish` is called with each one's result."""

    def __init__(self, source: Source, finish: Callable[[Task, Result], None], log: Callable[[str], None]) -> None:
        self._source, self._finish, self._log = source, finish, log
        self._quiet_until: dict[str, float] = {}
        self.open: dict[Problem, dict[Task, int]] = {}
        self.total = 0

    def add(self, task: Task, rank: int) -> bool:
        """Open a task, and return whether it is new."""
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

    def log(self, message: str) -> None:
        """Show the user a message, only once if several workers bring it together."""
        if time.monotonic() >= self._quiet_until.get(message, 0):
            self._quiet_until[message] = time.monotonic() + _REPEAT_S
            self._log(message)
