"""The candidates that failed, at their own problem or in a check."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from engine.core.model import Check, Problem, Result, Status
from engine.session.leaderboard import Leaderboard


class Failure(NamedTuple):
    """How a candidate failed. That a kernel does not take a problem is no failure."""

    result: Result
    status: Status
    reason: str


def failures_of(board: Leaderboard, problems: Iterable[Problem]) -> Iterator[Failure]:
    for problem in problems:
        for result in board.results(problem).values():
            ends: tuple[Result | Check, ...] = (result, *result.checks)
            for end in ends:
                if end.status is not Status.OK and end.status is not Status.UNSUPPORTED:
                    where = f"at {end.case}: " if isinstance(end, Check) else ""
                    yield Failure(result, end.status, where + end.reason)
                    break
