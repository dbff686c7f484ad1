"""The Search plot: the best latency so far against time, for the current shape, and which parameters mattered."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

from engine.core.model import Candidate, Problem, Result
from engine.core.text import counted
from engine.insight.course import NEAR, Course, course_of, found_at, measured
from engine.insight.explain import margin
from engine.insight.importance import HOPELESS, LEAST_RESULTS, Influence, influences
from engine.insight.parameters import value_of, value_text
from engine.session.leaderboard import Leaderboard
from workbench.ui.plots import marks
from workbench.ui.plots.chart import Axis, Bar, Bars, Chart, Line, Point
from workbench.ui.plots.charts.base import ChartOptions, select, winner_mark
from workbench.ui.plots.charts.instances import levels
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Mark
from workbench.ui.support.candidates import make_view
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import duration, figure

TRIED = Mark("tried", "o", 5, "neutral", True, 0.1, alpha=120)
RECORD = Mark("best so far", "o", 8, "point", True)
SLOWER = replace(TRIED, label="slower", symbol="t1", size=7)
_TROUBLES = {
    "failed": replace(marks.KINDS["failed"], size=9),
    "unsupported": replace(marks.KINDS["unsupported"], size=6),
}
_SHOWN = 3.0  # times the best latency; slower candidates are drawn at the top, so that the steps stay readable
_MOST_VALUES = 8
_TIME = "time"
_AXES: list[tuple[str, object]] = [("By time", _TIME), ("By candidate", "number")]
_METHOD = (
    "Each bar is the share of the variation in log latency that a parameter explains, beyond those above it. "
    f"A candidate over {HOPELESS:g}× the best counts as {HOPELESS:g}×. In bold is the winner's value."
)


def make(focus: Focus, options: ChartOptions) -> Steps[Chart]:
    board, problem = focus.board, focus.problem
    chart = Chart(str(problem), empty_text=_why_empty(board, problem))
    if board.setup.source == "measured":
        chart.bars = yield from _bars(board, problem)
    course = course_of(board, problem)
    if not course.tried:
        return chart
    chart.levels = levels(board, problem)
    best = [each.ranking_us for each in course.records]
    needed = [*best, *(level.y for level in chart.levels)]
    ceiling = max(_SHOWN * best[-1], 1.15 * max(needed)) if best else None
    chart.offers, chart.subject = _AXES, options.subject or _TIME
    by_time = chart.subject == _TIME
    xs = {each.candidate: found_at(each) if by_time else at for at, each in enumerate(course.tried, 1)}
    chart.points = _points(focus, course, xs, ceiling)
    end = max(xs.values())
    steps = pairwise([*(xs[each.candidate] for each in course.records), end])
    corners = [(at, us) for step, us in zip(steps, best, strict=True) for at in step]
    chart.lines = [Line(corners, "point", 2.0, shaded=True)] if best else []
    span = max(end, 1.0 if by_time else 16)
    chart.x = Axis("seconds of sweeping" if by_time else "candidates tried", span=(-0.02 * span, 1.03 * span))
    chart.y = Axis("latency (µs)", options.log, from_zero=False)
    counts = Counter(point.mark for point in chart.points)
    chart.legend = {mark: mark.label for mark in (*(m for m in counts if m.symbol == "star"), RECORD) if counts[mark]}
    chart.legend[TRIED] = f"tried ({len(course.tried)})"
    if counts[SLOWER]:
        chart.legend[SLOWER] = SLOWER.label
    chart.legend |= {mark: f"{mark.label} ({counts[mark]})" for mark in _TROUBLES.values() if counts[mark]}
    chart.summary = " ".join(_summary(board, problem, course))
    if by_time and (older := sum(each.found_s is None for each in course.tried)):
        chart.caveat = f"Drawn at 0 s: {counted(older, 'result')} from before the session recorded times."
    return select(chart, focus)


def _why_empty(board: Leaderboard, problem: Problem) -> str:
    if board.setup.source == "estimated":
        return "The emulator times nothing, so there is no search to plot. Sweep on a GPU to see one."
    if all(each.instance.vendor for each in board.results(problem)):
        return "No candidate of this shape has been run yet."
    return "This session does not say when each result was found. A new sweep records that."


def _points(focus: Focus, course: Course, xs: Mapping[Candidate, float], ceiling: float | None) -> list[Point]:
    """A point for each result. Those that matter most come last, to be found first by the pointer."""
    board, problem = focus.board, focus.problem
    row, records, points = board.row(problem), {each.candidate for each in course.records}, []
    estimates = {each.candidate: each for each in board.plans[problem].estimates}
    for number, result in enumerate(course.tried, 1):
        view = make_view(board, result.candidate, estimates.get(result.candidate), result)
        us, mark = view.ranked_us, RECORD if result.candidate in records else TRIED
        if view.trouble:
            us, mark = None, _TROUBLES[view.kind]
        elif us and ceiling and us > ceiling:
            us, mark = ceiling, SLOWER
        if result.candidate == row.candidate and not view.trouble:
            mark = winner_mark(focus, row, measured=True)
        note = "" if result.found_s is None else f"number {number}, after {duration(result.found_s)}"
        points.append(Point(xs[result.candidate], us, mark, problem, view, note))
    return sorted(points, key=lambda each: each.mark.size)


def _summary(board: Leaderboard, problem: Problem, course: Course) -> Iterator[str]:
    if not (near := course.near_best):
        return
    best, vendor = course.records[-1], board.op.vendor_baseline(problem)
    others = {board.aiter: board.baseline(problem), str(vendor): board.vendor(problem)}
    others = {name: other for name, other in others.items() if other and other.us}
    if not others and len(course.records) > 1:
        others = {"the first": course.records[0]}
    gains = (
        f"what {name} runs" if its is best else f"{margin(best, its)} {name}" for name, its in others.items() if its
    )
    yield f"{', '.join([f'Best: {figure(best.ranking_us)} µs', *gains])}."
    if near.found_s is not None:
        yield f"Within {NEAR:.0%} of it after {duration(near.found_s)}."


def _bars(board: Leaderboard, problem: Problem) -> Steps[Bars]:
    results, chosen = measured(board, problem), board.row(problem).result
    winner = chosen if chosen and chosen.us else next(iter(results), None)
    backend = winner and winner.candidate.instance.backend  # each has parameters of its own
    results = [each for each in results if each.candidate.instance.backend == backend]
    bars = Bars("Which parameters mattered", tip=_METHOD)
    if not winner or len(results) < LEAST_RESULTS:
        return replace(bars, note=f"That takes {LEAST_RESULTS} timed candidates, and this shape has {len(results)}.")
    found = yield partial(influences, results)
    explained = sum(each.share for each in found)
    return replace(bars, rows=[_bar(each, winner) for each in found], note=f"{explained:.0%} explained")


def _bar(influence: Influence, winner: Result) -> Bar:
    name = influence.name
    values = [f"{value_text(value)}: {figure(us)} µs" for value, us in influence.best_us.items()]
    lines = [f"{name} explains {influence.share:.0%} of the variation.", "The best with each value:"]
    lines += [*values[:_MOST_VALUES], *["…"] * (len(values) > _MOST_VALUES)]
    if influence.twins:
        lines.append(f"It changed only in step with {', '.join(influence.twins)}.")
    value = value_text(value_of(winner.candidate, name))
    return Bar(name + f" +{len(influence.twins)}" * bool(influence.twins), value, influence.share, "\n".join(lines))
