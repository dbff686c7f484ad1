"""The course of one problem's search: what was tried when, and how the best latency fell."""

from dataclasses import dataclass

from engine.core.model import Problem, Result
from engine.session.leaderboard import Leaderboard

NEAR = 0.02  # how far above the final best a latency may be, and count as having reached it


@dataclass(frozen=True)
class Course:
    """A problem's results in the order found. Each has its latest latency, at the time of its first."""

    tried: list[Result]  # of the op's own kernels
    records: list[Result]  # those that could take the row, and were faster than all before them

    @property
    def near_best(self) -> Result | None:
        """The first result that came near to the best."""
        return next(
            (each for each in self.records if each.ranking_us <= (1 + NEAR) * self.records[-1].ranking_us), None
        )


def found_at(result: Result) -> float:
    """Seconds into the sweep. A result from before such times were recorded was there from the start."""
    return result.found_s or 0.0


def measured(board: Leaderboard, problem: Problem) -> list[Result]:
    """The results that were timed on a GPU and have no fault, fastest first."""
    return [each for each in board.contenders(problem) if each.source == "measured"]


def course_of(board: Leaderboard, problem: Problem) -> Course:
    """It is empty unless a GPU ran the candidates, and the session has the time of at least one."""
    results = [each for each in board.results(problem).values() if not each.candidate.instance.vendor]
    if board.setup.source != "measured" or all(each.found_s is None for each in results):
        return Course([], [])
    sound = {each.candidate for each in measured(board, problem)}
    course = Course(sorted(results, key=found_at), [])
    for result in course.tried:
        if result.candidate in sound and not (course.records and course.records[-1].ranking_us <= result.ranking_us):
            course.records.append(result)
    return course
