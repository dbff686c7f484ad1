"""The Instances plot: the latency of each instance, for the current shape."""

import math
from collections import Counter
from dataclasses import replace

from engine.core.model import Problem, Status
from engine.core.ties import tie_band
from engine.insight.parameters import splits_of
from engine.session.leaderboard import Leaderboard
from engine.tables.public_op import pro_rata_mark
from workbench.ui.plots import marks
from workbench.ui.plots.chart import Axis, Band, Chart, Level, Point, columns_axis
from workbench.ui.plots.charts.base import ChartOptions, select, spread_of, winner_mark
from workbench.ui.plots.charts.labels import tile_label, tile_labels
from workbench.ui.plots.charts.series import is_wide
from workbench.ui.plots.focus import Focus
from workbench.ui.support.candidates import by_instance, view_of
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import figure, latency, marked

_ASIDE = 0.5  # of a column: on top of a hollow mark, a published figure would make it look filled
_REACH = 1.25  # times the slowest point


def make(focus: Focus, options: ChartOptions) -> Steps[Chart]:
    """The fastest instances, plus the row's own, the selected one and the pinned ones."""
    board, problem, palette = focus.board, focus.problem, focus.palette
    everything, row, plan = by_instance(board, problem), board.row(problem), board.plans[problem]
    yield None
    notable = [each.instance for each in (row.candidate, *focus.pins) if each]
    wanted = {*list(everything)[: options.columns], *notable, focus.candidate and focus.candidate.instance}
    instances = [instance for instance in everything if instance in wanted]
    wide = is_wide(focus)  # its instances with one tile differ in too many ways for a word to tell
    labels = [tile_label(board.op, each) for each in instances] if wide else tile_labels(board.op, instances).values()
    x = columns_axis("", list(labels), slanted=True)
    chart = Chart(str(problem), x, Axis(focus.titled("latency (µs)"), options.log))
    chart.levels = levels(board, problem)
    refused = f"No instance supports this shape. {plan.caveat}"
    chart.empty_text = refused if plan.search == "none" else "The search has not reached this shape yet."
    for column, instance in enumerate(instances):
        if focus.candidate and instance == focus.candidate.instance:
            chart.bands.append(Band(column - 0.5, column + 0.5, "point", 26))
        for each in everything[instance]:
            mark = palette.mark(instance, each.kind)
            if each.candidate == row.candidate and not each.trouble:
                mark = winner_mark(focus, row, each.kind == "measured")
                chart.legend[mark] = mark.label
            elif splits_of(each.candidate) > 1 and not each.trouble:
                mark = replace(mark, symbol=marks.SPLIT_K.symbol)
            chart.points.append(Point(column, each.us, mark, problem, each, spread=spread_of(each)))
            if each.estimate and (us := each.estimate.published_us):
                note = f"AMD published {figure(us)} µs"
                chart.points.append(Point(column + _ASIDE, us, marks.PUBLISHED, problem, each, note))
    if wide:  # its leaders are close together, and a far line would flatten them
        reach = _REACH * max((point.y for point in chart.points if point.y), default=math.inf)
        chart.levels = [replace(level, in_view=level.y <= reach) for level in chart.levels]
    views = [each for column in everything.values() for each in column]
    timed = [each.result for each in views if each.kind == "measured" and each.result and each.us]
    if timed and (best := min(timed, key=lambda result: result.us or 0.0)).us:
        chart.bands.append(Band(best.us, best.us + tie_band(best), "tie", upright=False))
    counts = Counter(each.kind for each in views)  # beyond the last column too
    chart.legend |= {mark: f"{mark.label} ({counts[kind]})" for kind, mark in marks.KINDS.items() if counts[kind]}
    extras = {
        marks.SPLIT_K: any(point.mark.symbol == marks.SPLIT_K.symbol for point in chart.points),
        marks.PUBLISHED: any(point.mark is marks.PUBLISHED for point in chart.points),
        marks.TIE_BAND: bool(timed),
    }
    chart.legend |= {mark: mark.label for mark, used in extras.items() if used}
    if plan.caveat and any(point.view and point.view.kind in ("pending", "verified") for point in chart.points):
        chart.caveat = f"Estimates: {plan.caveat}"
    return select(chart, focus)


def levels(board: Leaderboard, problem: Problem) -> list[Level]:
    """The reference lines: what AITER runs today, the vendor's library, and another back end's row."""
    found, plan = [], board.plans[problem]
    if plan.baseline and (today := view_of(board, problem, plan.baseline)).us:
        us = marked(f"{figure(today.us)} µs", not (today.result and today.result.source == "measured"))
        us += pro_rata_mark(board.op.table, today.result)
        found.append(Level(today.us, f"{board.aiter} ({tile_label(board.op, plan.baseline.instance)}): {us}"))
    for candidate, result in board.results(problem).items():
        is_library = candidate.instance.vendor and not candidate.instance.is_public_op
        if is_library and result.status is Status.OK and result.us:
            found.append(Level(result.us, f"{candidate.instance.vendor}: {latency(result)}", "good", (1, 2)))
    if (rival := board.untimed_rival(problem)) and rival.us > 0:
        found.append(
            Level(rival.us, f"{rival.backend}, as published: {figure(rival.us)} µs", "published", (8, 3, 1, 3))
        )
    return found
