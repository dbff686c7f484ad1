"""What every chart is made from, and the parts that several share."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from engine.board import Board
from engine.events import Inspected
from engine.model import Candidate, Problem
from workbench.ui.plots import marks
from workbench.ui.plots.chart import Chart, Point
from workbench.ui.plots.marks import Mark, Palette
from workbench.ui.support import theme
from workbench.ui.support.candidates import Standing
from workbench.ui.support.rich_text import shortened
from workbench.ui.support.text import candidate_title, spread, stem

if TYPE_CHECKING:
    from workbench.ui.plots.charts.comparison import Versus

T = TypeVar("T")
# A chart in the making. It yields None where the window may take a turn, or a job whose outcome is to be sent back.
Steps = Generator[Callable[[], Any] | None, Any, T]
PINNED, TODAY, OPEN = "pinned", "today", "open"  # subjects of the Compare tab
ESTIMATED = Mark("estimated", "o", 9, "neutral", False, 2.0)


@dataclass(frozen=True)
class Focus:
    """The selection, with all that it points into."""

    board: Board
    problem: Problem
    candidate: Candidate | None
    pins: tuple[Candidate, ...]
    palette: Palette
    colors: theme.Colors
    problems: Sequence[Problem] = field(compare=False)  # the shapes list; the board may not have them all
    code: Callable[[str], Inspected | None] = field(compare=False)

    def titled(self, quantity: str) -> str:
        """An axis says so when nothing on it was measured."""
        return f"estimated {quantity}" if self.board.setup.source == "estimated" else quantity


@dataclass(frozen=True)
class Settings:
    """The state of the controls."""

    log: bool
    columns: int | None
    subject: Any  # one of the chart's `offers`, or None for its own choice
    measure: str
    rows: int  # how many fit
    first_row: int | None  # None brings the current shape into view
    loaded: Sequence[Versus]


Maker = Callable[[Focus, Settings], Steps[Chart]]


def planned(focus: Focus) -> Steps[list[Problem]]:
    listed = tuple(focus.problems)
    found: list[Problem] = []
    for start in range(0, len(listed), 2000):
        found += filter(focus.board.plans.__contains__, listed[start : start + 2000])
        yield None
    return found or [focus.problem]


def thinned(items: Sequence[T], most: int, keep: T) -> list[T]:
    """Evenly spaced, with the last one and `keep`."""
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


def spread_of(standing: Standing) -> float:
    return (spread(standing.result) or 0.0) if standing.result and standing.us else 0.0


def select(chart: Chart, focus: Focus) -> Chart:
    wanted = focus.problem, focus.candidate
    found = (each for each in chart.points if (each.problem, each.candidate) == wanted)
    chart.selected = max(found, key=lambda each: (each.mark is not marks.PUBLISHED, each.mark.size), default=None)
    return chart


def describe(board: Board | None, point: Point) -> str:
    """What hovering over a point tells."""
    lines = [str(point.problem or "")]
    if board and (each := point.standing):
        lines += [candidate_title(each.candidate), board.op.summary(each.candidate.instance)]
        if point.mark is not marks.PUBLISHED:
            lines += [each.latency if each.us else "", each.verdict]
    return "\n".join(filter(None, [*lines, point.note]))
