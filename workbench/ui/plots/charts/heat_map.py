"""The Heat map plot: instances by shapes, coloured by slowdown from each shape's best."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace

from engine.core.model import Instance
from engine.insight.words import part_name
from workbench.ui.plots import marks
from workbench.ui.plots.chart import CELL, Axis, Chart, Point
from workbench.ui.plots.charts.base import ChartOptions, planned, select, shape_labels
from workbench.ui.plots.charts.series import ByInstance, series_for
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Mark
from workbench.ui.support.candidates import CandidateView, least_us
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import marked, shortened

_STEPS = (1.02, 1.05, 1.1, 1.25, 1.5, 2.0)  # the slowdowns at which the colour changes
_MOST_CELLS = 2400
_LONGEST = 30  # characters in a shape's label
_FAILED = replace(marks.KINDS["failed"], size=8)
_REFUSED = replace(marks.KINDS["unsupported"], size=5)


def make(focus: Focus, options: ChartOptions) -> Steps[Chart]:
    board, colors, series = focus.board, focus.colors, series_for(focus)
    everything = yield from planned(focus)
    if part := part_name(board.op, focus.problem):  # the parts of a row have no instance in common
        sizes_of_part = {each for each in focus.problem.sizes if each[0] in board.op.schema.part(focus.problem)}
        everything = [each for each in everything if sizes_of_part.issubset(each.sizes)] or [focus.problem]
    width = options.columns or len(
        {series.of(each.candidate.instance) for each in board.plans[focus.problem].estimates}
    )
    count = min(len(everything), options.rows, max(4, _MOST_CELLS // max(1, width)))
    here = everything.index(focus.problem) if focus.problem in everything else 0
    first = here - count // 2 if options.first_row is None else options.first_row
    first = max(0, min(first, len(everything) - count))
    problems, fields, winners = everything[first : first + count], [], []
    for problem in problems:
        fields.append(series.leaders(problem))
        winners.append(board.row(problem).candidate)
        yield None
    wanted = [series.of(each.instance) for each in (*winners, *focus.pins, focus.candidate) if each]
    instances = _columns(series, fields, wanted, options.columns)
    sizes, labels = shape_labels(problems)
    labels = [
        f"{'▸ ' * (problem == focus.problem)}{shortened(label, _LONGEST)}"
        for problem, label in zip(problems, labels, strict=True)
    ]
    ticks = [*enumerate(series.labels(instances).values())]
    x = Axis(ticks=ticks, span=(-0.5, max(len(instances), 8) - 0.5), slanted=True)
    y = Axis(
        sizes,
        ticks=[(-row, label) for row, label in enumerate(labels)],
        span=(0.5 - max(count, options.rows // 3 * (count == len(everything))), 0.5),
    )
    title = "Slowdown" + " by tile" * series.by_tile + f" in {part}" * bool(part)
    chart = Chart(title, x, y, scroll=(first, count, len(everything)))
    chart.empty_text = "No shape here has a result yet."
    measured = board.setup.source == "measured"
    cells = {
        kind: [Mark("", CELL, 0, color, kind == "measured", rim) for color in colors.heat]
        for kind, rim in (("measured", 0), ("verified", 4), ("pending", 2))
    }
    star = Mark("the row's choice", "star", 11, "panel" if measured else "text", measured, 0.8)
    over = []
    for row, (problem, field, winner) in enumerate(zip(problems, fields, winners, strict=True)):
        best = least_us(field.values())
        for column, instance in enumerate(instances):
            if (each := field.get(instance)) is None:
                continue
            point = Point(column, -row, Mark("", CELL, 0, "stripe", True), problem, each)
            chart.points.append(point)
            if each.trouble:
                over.append(replace(point, mark=_FAILED if each.kind == "failed" else _REFUSED))
            elif each.ranked_us and best:
                slowdown = each.ranked_us / best
                point.mark = cells[each.kind][bisect_left(_STEPS, slowdown)]
                point.text = marked(f"{slowdown:.{2 if slowdown < 10 else 0}f}", not measured)
                point.note = f"{point.text}× the best"
            if winner and series.of(winner.instance) == instance and not each.trouble:
                point.text = ""
                over.append(replace(point, mark=star if point.mark.color in colors.heat[:4] else _on_pale(star)))
        yield None
    chart.points += over
    names = [*(f"≤{step:g}" for step in _STEPS), f">{_STEPS[-1]:g}×"]
    chart.legend = {Mark(name, "s", 11, color, True): name for name, color in zip(names, colors.heat, strict=True)}
    chart.legend[_on_pale(star)] = "chosen"
    used = {point.mark for point in over}
    chart.legend |= {mark: mark.label for mark in (_FAILED, _REFUSED) if mark in used}
    if not measured:
        chart.legend[Mark("", "s", 11, "neutral", False, 2.0)] = "hollow: estimated"
    return select(chart, focus)


def _on_pale(star: Mark) -> Mark:
    return replace(star, color="text")


def _columns(
    series: ByInstance, fields: Sequence[Mapping[Instance, CandidateView]], wanted: Sequence[Instance], most: int | None
) -> list[Instance]:
    """The `wanted` instances and those that come nearest to a win, ordered by tile size."""
    nearest: dict[Instance, float] = {}
    for field in fields:
        best = least_us(field.values())
        for instance, each in field.items():
            slowdown = us / best if best and not each.trouble and (us := each.ranked_us) else math.inf
            nearest[instance] = min(slowdown, nearest.get(instance, math.inf))
    shown = dict.fromkeys(wanted)
    for instance in sorted(nearest, key=nearest.__getitem__):
        if most is None or len(shown) < most:
            shown[instance] = None
    return sorted(shown, key=series.order)
