"""The Across M plot: a line for each instance that wins somewhere, as one size changes and the others stay."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice, pairwise

from engine.core.model import Instance, Problem
from engine.ops.base import Op
from workbench.ui.plots.chart import Axis, Band, Chart, Line, Point, WinnerRange
from workbench.ui.plots.charts.base import ESTIMATED, ChartOptions, planned, select, spread_of, thinned
from workbench.ui.plots.charts.series import ByInstance, series_for
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Mark
from workbench.ui.support.candidates import CandidateView, least_us, view_of
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import marked

_MEASURES = {"slowdown": "slowdown from the best", "latency": "latency (µs)", "rate": "TFLOP/s"}
_MOST_SHAPES, _MOST_WINNERS = 48, 8


def make(focus: Focus, options: ChartOptions) -> Steps[Chart]:
    board, palette, series = focus.board, focus.palette, series_for(focus)
    families = yield from _families(focus)
    size = options.subject if options.subject in families else next(iter(families))
    family = sorted(families[size], key=lambda each: each.shape)
    problems = thinned(family, _MOST_SHAPES, focus.problem)
    xs = [dict(each.sizes)[size] for each in problems]
    fixed = [f"{name}={value}" for name, value in focus.problem.sizes if name != size]
    named = [word for word in fixed if len(fixed) < 4 or word in str(focus.problem).split()]
    chart = Chart(" ".join([*named, focus.problem.dtype]) + ", by tile" * series.by_tile)
    chart.offers, chart.subject = [(name, name) for name in families], size
    if len(problems) < 2:
        chart.empty_text = f"Sweep shapes that differ from this one only in {size}, to see where the winner changes."
        return chart
    chart.empty_text = "None of these shapes has a winner with a latency yet."
    fields, winners = [], []
    for problem in problems:
        field, chosen = series.leaders(problem), board.row(problem).candidate
        if chosen:
            field[series.of(chosen.instance)] = view_of(board, problem, chosen)
        fields.append(field)
        winners.append(series.of(chosen.instance) if chosen else None)
        yield None
    often = {instance for instance, _ in Counter(filter(None, winners)).most_common(_MOST_WINNERS)}
    chosen_too = [series.of(each.instance) for each in (*focus.pins, focus.candidate) if each]
    instances = list(dict.fromkeys([*(each for each in winners if each and each in often), *chosen_too]))
    palette.assign(instances)
    labels = series.labels([*instances, *filter(None, winners)])
    log = xs[0] > 0
    edges = _edges(xs, log)
    chart.x = Axis(size, log, [(x, str(x)) for x in xs], (edges[0], edges[-1]))
    slowdown = options.measure == "slowdown"
    chart.y = Axis(focus.titled(_MEASURES[options.measure]), options.log, suffix="×" * slowdown, from_zero=not slowdown)
    bests = [least_us(field.values()) for field in fields]
    for instance in (*instances, *_runners_up(fields, bests, instances)):
        points = [
            _point(focus, options.measure, instance, x, problem, each, best)
            for x, problem, field, best in zip(xs, problems, fields, bests, strict=True)
            if (each := field.get(instance)) and best and each.us and not each.trouble
        ]
        if instance in instances:
            _add_line(chart, focus, series, instance, labels[instance], points, xs)
        else:
            _add_faint_line(chart, focus, points, xs)
        yield None
    for winner, run in groupby(range(len(xs)), winners.__getitem__):
        if winner:
            at, measured, color = list(run), board.setup.source == "measured", palette.color(winner)
            chart.winner_ranges.append(WinnerRange(edges[at[0]], edges[at[-1] + 1], color, labels[winner], measured))
    here = problems.index(focus.problem)
    chart.bands.append(Band(edges[here], edges[here + 1], "text", 14))
    if board.setup.source == "estimated":
        chart.legend[ESTIMATED] = "hollow: estimated"
    if len(problems) < len(family):
        chart.caveat = f"{len(problems)} of {len(family):,} values of {size} are shown."
    return select(chart, focus)


def _families(focus: Focus) -> Steps[dict[str, list[Problem]]]:
    """For each size, the shapes that differ from the current one in it alone. The most numerous come first."""
    own, op = focus.problem, focus.board.op
    families = {name: [own] for name, _ in own.sizes}
    for index, problem in enumerate((yield from planned(focus))):
        differing = [name for (name, value), size in zip(own.sizes, problem.shape, strict=True) if value != size]
        if len(differing) == 1 and problem.dtype == own.dtype:
            families[differing[0]].append(problem)
        if index % 200 == 199:
            yield None
    usual, parts = usual_size(op), op.schema.part(own)
    order = sorted(families.keys() - parts, key=lambda name: (-len(families[name]), name != usual, name))
    return {name: families[name] for name in order if len(families[name]) > 1 or name == order[0]}


def usual_size(op: Op) -> str:
    """The size that grows with the batch."""
    return op.dynamic_axis or op.sizes[0]


def _runners_up(
    fields: Sequence[Mapping[Instance, CandidateView]], bests: Sequence[float | None], shown: Sequence[Instance]
) -> list[Instance]:
    """The instances that have been run and come nearest to a win, to fill the plot up to its number of lines."""
    nearest: dict[Instance, float] = {}
    for field, best in zip(fields, bests, strict=True):
        for instance, each in field.items():
            if best and each.result and not each.trouble and (us := each.ranked_us):
                nearest[instance] = min(us / best, nearest.get(instance, math.inf))
    ranked = (each for each in sorted(nearest, key=nearest.__getitem__) if each not in shown)
    return list(islice(ranked, max(0, _MOST_WINNERS - len(shown))))


def _edges(xs: Sequence[int], log: bool) -> list[float]:
    """Halfway between neighbours, and a little beyond each end."""
    positions = [math.log(x) if log else x for x in xs]
    margin = (positions[-1] - positions[0]) * 0.04
    edges = [positions[0] - margin, *((low + high) / 2 for low, high in pairwise(positions)), positions[-1] + margin]
    return [math.exp(edge) for edge in edges] if log else edges


def _point(
    focus: Focus, measure: str, instance: Instance, x: int, problem: Problem, each: CandidateView, best: float
) -> Point:
    us, slowdown = each.us or best, (each.ranked_us or best) / best
    y = {"slowdown": slowdown, "latency": us, "rate": focus.board.op.work(problem)[0] / us / 1e6}[measure]
    note = marked(f"{slowdown:.2f}× the best", each.kind != "measured")
    mark = focus.palette.mark(instance, each.kind)
    return Point(x, y, mark, problem, each, note, y * spread_of(each) / us)


def _stretches(points: Sequence[Point], xs: Sequence[int]) -> list[list[tuple[float, float]]]:
    """The parts of a line. It is broken at each size where the instance has no latency."""
    ys = {each.x: each.y for each in points if each.y}
    return [[(x, ys[x]) for x in run] for known, run in groupby(xs, ys.__contains__) if known]


def _add_line(
    chart: Chart,
    focus: Focus,
    series: ByInstance,
    instance: Instance,
    label: str,
    points: Sequence[Point],
    xs: Sequence[int],
) -> None:
    if points:
        measured = focus.board.setup.source == "measured"
        weight = 2.6 if focus.candidate and series.of(focus.candidate.instance) == instance else 1.0
        color = focus.palette.color(instance)
        chart.lines += (Line(corners, color, weight, dashed=not measured) for corners in _stretches(points, xs))
        chart.points += points
        chart.legend[focus.palette.mark(instance, "measured" if measured else "verified")] = label


def _add_faint_line(chart: Chart, focus: Focus, points: Sequence[Point], xs: Sequence[int]) -> None:
    """Add a runner-up's line, beneath the others."""
    measured = focus.board.setup.source == "measured"
    mark = Mark("runners-up", "o", 5, "dim", measured)
    chart.lines[:0] = (Line(corners, "border", 1.0, dashed=not measured) for corners in _stretches(points, xs))
    chart.points[:0] = (replace(each, mark=mark, spread=0.0) for each in points)
    chart.legend[mark] = mark.label
