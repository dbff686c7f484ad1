"""The helpers that several charts share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from engine.core.model import Problem
from engine.session.leaderboard import ChosenRow, Leaderboard
from workbench.ui.plots import marks
from workbench.ui.plots.chart import Chart, Point
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Mark
from workbench.ui.support.candidates import CandidateView
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import candidate_title, shortened, spread, stem

if TYPE_CHECKING:
    from engine.workflows.compare import Comparison
    from engine.workflows.timings import TimingSet

T = TypeVar("T")
PINNED, TODAY, OPEN = "pinned", "today", "open"  # subjects of the Compare tab
ESTIMATED = Mark("estimated", "o", 9, "neutral", False, 2.0)


@dataclass(frozen=True, eq=False)
class LoadedTimings:
    """A file's timings to compare the window's results with, or a finished comparison of two files."""

    name: str
    other: TimingSet | Comparison


@dataclass(frozen=True)
class ChartOptions:
    """The state of the plot panel's controls."""

    log: bool
    columns: int | None
    subject: Any  # one of the chart's `offers`, or None for its own choice
    measure: str
    rows: int  # how many fit
    first_row: int | None  # None brings the current shape into view
    loaded: Sequence[LoadedTimings]


Maker = Callable[[Focus, ChartOptions], Steps[Chart]]


def planned(focus: Focus) -> Steps[list[Problem]]:
    """The listed shapes that have been swept."""
    listed = tuple(focus.problems)
    found: list[Problem] = []
    for start in range(0, len(listed), 2000):
        found += filter(focus.board.plans.__contains__, listed[start : start + 2000])
        yield None
    return found or [focus.problem]


def thinned(items: Sequence[T], most: int, keep: T) -> list[T]:
    """About `most` evenly spaced items, including the last one and `keep`."""
    step, last = -(-len(items) // most), len(items) - 1
    kept = {*range(0, last, step), last, *([items.index(keep)] if keep in items else [])}
    return [items[index] for index in sorted(kept)]


def shape_labels(problems: Sequence[Problem]) -> tuple[str, list[str]]:
    """The names of the sizes, and a label for each shape. Of many sizes, only those in which the shapes differ."""
    columns = list(zip(*(problem.shape for problem in problems), strict=True))
    varied = [at for at, column in enumerate(columns) if len(columns) <= 4 or len(set(column)) > 1] or range(3)
    dtypes = len({problem.dtype for problem in problems}) > 1
    sizes = [name for name, _ in problems[0].sizes]
    twins: dict[object, list[int]] = {}
    for at in varied:
        twins.setdefault((stem(sizes[at]), columns[at]), []).append(at)
    varied = [first for first, *_ in twins.values()]
    names = shortened("×".join(stem(sizes[first]) if more else sizes[first] for first, *more in twins.values()), 40)
    return names, ["×".join(str(each.shape[at]) for at in varied) + f" {each.dtype}" * dtypes for each in problems]


def winner_mark(focus: Focus, row: ChosenRow, measured: bool) -> Mark:
    role = "your choice" if row.by_hand else "shared winner" if row.shared else "winner"
    return marks.star(role, measured, focus.palette.color(row.candidate.instance) if row.candidate else "neutral")


def spread_of(view: CandidateView) -> float:
    return (spread(view.result) or 0.0) if view.result and view.us else 0.0


def select(chart: Chart, focus: Focus) -> Chart:
    wanted = focus.problem, focus.candidate
    found = (each for each in chart.points if (each.problem, each.candidate) == wanted)
    chart.selected = max(found, key=lambda each: (each.mark is not marks.PUBLISHED, each.mark.size), default=None)
    return chart


def describe(board: Leaderboard | None, point: Point) -> str:
    """A point's tooltip."""
    lines = [str(point.problem or "")]
    if board and (each := point.view):
        lines += [candidate_title(each.candidate), board.op.summary(each.candidate.instance)]
        if point.mark is not marks.PUBLISHED:
            lines += [each.latency if each.us else "", each.verdict]
    return "\n".join(filter(None, [*lines, point.note]))
