"""Ends a sweep in which every run kills its worker, since each death costs a restart."""

from collections import Counter
from collections.abc import Iterable, Sequence

from engine.core.errors import UserError
from engine.core.model import Candidate, Problem, Result, Status
from engine.search.planner import Task

_DEATHS = 16  # fewer are soon over anyway
_PROBLEMS, _CANDIDATES = 16, 32  # if so many have died, the rest are taken to die too


def kernel_passed(result: Result) -> bool:
    """Whether one of the op's own kernels passed. A vendor's library may work while none of them does."""
    return result.status is Status.OK and not result.candidate.instance.vendor


class CrashLimit:
    """The worker deaths since a kernel last passed. Meanwhile, tasks unlike those that died are run first."""

    def __init__(self) -> None:
        self._problems: set[Problem] = set()
        self._candidates: set[Candidate] = set()
        self._reasons: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._reasons)

    def add_death(self, tasks: Sequence[Task], reason: str) -> None:
        """Count one death, which has failed these tasks."""
        self._problems.update(task.problem for task in tasks)
        self._candidates.update(task.candidate for task in tasks)
        self._reasons[reason] += 1

    def overlap(self, task: Task) -> int:
        """How much the task has in common with those that died."""
        return 2 * (task.candidate in self._candidates) + (task.problem in self._problems)

    def abort_if_exceeded(self, unfinished: Iterable[Task]) -> None:
        """Raise, unless the deaths could still be those of only a few problems or a few kernels."""
        if (deaths := self._reasons.total()) < _DEATHS:
            return
        for task in unfinished:
            if task.problem not in self._problems and len(self._problems) < _PROBLEMS:
                return
            if task.candidate not in self._candidates and len(self._candidates) < _CANDIDATES:
                return
        reason = self._reasons.most_common(1)[0][0]
        raise UserError(f"the sweep gave up, as its last {deaths} runs all took their worker down: {reason}")
