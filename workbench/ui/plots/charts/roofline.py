"""The Roofline plot: each shape's chosen kernel against the GPU's rated bandwidth and peak rate."""

from collections import Counter
from dataclasses import replace

from engine.core.model import Problem
from engine.insight.fit import intensity_of, roof_of
from engine.insight.words import percent
from workbench.ui.plots.chart import Axis, Chart, Line, Point
from workbench.ui.plots.charts.base import ESTIMATED, ChartOptions, planned, select, thinned
from workbench.ui.plots.charts.series import series_for
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Mark
from workbench.ui.support.candidates import CandidateView, Kind, leaders, make_view, view_of
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import figure, marked

_MOST_SHAPES, _MOST_COLORS = 500, 8


def make(focus: Focus, options: ChartOptions) -> Steps[Chart]:
    board, palette, target = focus.board, focus.palette, focus.board.setup.target
    everything = yield from planned(focus)
    problems, rows = thinned(everything, _MOST_SHAPES, focus.problem), {}
    for problem in problems:
        if (result := board.row(problem).result) and result.us:
            rows[problem] = make_view(board, result.candidate, None, result)
        yield None
    series = series_for(focus)
    wins = Counter(series.of(each.candidate.instance) for each in rows.values())
    named = [instance for instance, _ in wins.most_common(_MOST_COLORS)]
    palette.assign(named)
    measured = board.setup.source == "measured"
    chart = Chart(target.name or target.gfx, empty_text="No shape has a latency yet.")
    other = Mark("this shape's other instances", "o", 4, "dim", measured)
    for each in leaders(board, focus.problem).values():
        if each.us and not each.trouble:
            chart.points.append(_point(focus, focus.problem, each, other))
    shown = list(rows.items())
    if focus.candidate and (picked := view_of(board, focus.problem, focus.candidate)).us:
        shown.append((focus.problem, picked))
    for problem, each in shown:
        chart.points.append(_point(focus, problem, each, palette.mark(series.of(each.candidate.instance), each.kind)))
        yield None
    if not chart.points:
        return chart
    roof = roof_of(board.op, focus.problem, target)
    xs, ys = [each.x for each in chart.points], [each.y or 0.0 for each in chart.points]
    left, right = min(*xs, roof.ridge / 8) / 1.5, max(*xs, roof.ridge * 4) * 1.5
    low, high = min(*ys, roof.at(left)) / 1.4, max(*ys, roof.tflops)
    left, low, high = (left, low, high * (high / low) ** 0.1) if options.log else (0, 0, high * 1.12)
    chart.x = Axis("operations per byte", options.log, span=(left, right))
    chart.y = Axis(focus.titled("TFLOP/s"), options.log, span=(low, high))
    ridge = roof.ridge, roof.tflops
    chart.lines = [
        Line([(left, roof.at(left)), ridge], "text", label=f"memory, {roof.basis} {roof.gb_s / 1000:.3g} TB/s"),
        Line([ridge, (right, roof.tflops)], "text", label=f"{roof.basis} {roof.tflops:,.0f} TFLOP/s"),
    ]
    kind: Kind = "measured" if measured else "verified"
    chart.legend = {palette.mark(instance, kind): label for instance, label in series.labels(named).items()}
    chart.legend[replace(other, size=5)] = other.label
    if not measured:
        chart.legend[ESTIMATED] = "hollow: estimated"
    if len(problems) < len(everything):
        chart.caveat = f"{len(problems):,} of {len(everything):,} shapes are shown."
    return select(chart, focus)


def _point(focus: Focus, problem: Problem, each: CandidateView, mark: Mark) -> Point:
    op, estimated = focus.board.op, not (each.result and each.result.source == "measured")
    intensity, rate = intensity_of(op, problem), op.work(problem)[0] / (each.us or 1.0) / 1e6
    share = rate / roof_of(op, problem, focus.board.setup.target).at(intensity)
    note = f"{marked(figure(rate), estimated)} TFLOP/s at {figure(intensity)} operations per byte"
    return Point(intensity, rate, mark, problem, each, f"{note}\n{marked(percent(share), estimated)} of the roof")
