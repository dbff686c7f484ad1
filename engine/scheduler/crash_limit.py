"""Deaths of workers with nothing passing in between. Each costs restarts, so a sweep that is all deaths must end."""

from collections import Counter
from collections.abc import Iterable

from engine.core.errors import UserError
from engine.core.model import Candidate, Problem, Result, Status
from engine.search.planner import Task

_DEATHS = 16  # fewer are soon over anyway
_PROBLEMS, _CANDIDATES = 16, 32  # so many stand for all


def is_sign_of_life(result: Result) -> bool:
    """A vendor's library may well work while none of the op's kernels does."""
    return result.status is Status.OK and not result.candidate.instance.vendor


class CrashLimit:
    """While it lasts, other problems and other candidates go first, so that whatever is sound soon ends it."""

    def __init__(self) -> None:
        self._problems: set[Problem] = set()
        self._candidates: set[Candidate] = set()
        self._reasons: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._reasons)

    def extend(self, tasks: Iterable[Task], reason: str) -> None:
        """One death has failed these tasks."""
        for task in tasks:
            self._problems.add(task.problem)
            self._candidates.add(task.candidate)
        self._reasons[reason] += 1

    def likeness(self, task: Task) -> int:
        """How much the task has in common with those that died."""
        return 2 * (task.candidate in self._candidates) + (task.problem in self._problems)

    def require_hope(self, unfinished: Iterable[Task]) -> None:
        """There is hope while the deaths could be those of a few problems, or of a few kernels."""
        if (deaths := self._reasons.total()) < _DEATHS:
            return
        for task in unfinished:
            if task.problem not in self._problems and len(self._problems) < _PROBLEMS:
                return
            if task.candidate not in self._candidates and len(self._candidates) < _CANDIDATES:
                return
        reason = self._reasons.most_common(1)[0][0]
        raise UserError(f"the sweep gave up, as its last {deaths} runs all took their worker down: {reason}")
