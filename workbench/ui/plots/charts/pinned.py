"""The Compare tab's default view: a few candidates side by side, with their samples, figures and parameters."""

from collections.abc import Iterator, Sequence

from engine.core.code_facts import occupancy
from engine.core.model import Candidate
from engine.insight.explain import tied
from engine.insight.fit import fit_of
from engine.insight.parameters import columns_of, value_text
from workbench.ui.plots.chart import Axis, Chart, Line, Point, Table, columns_axis
from workbench.ui.plots.charts.base import ESTIMATED, ChartOptions, select, spread_of
from workbench.ui.plots.charts.labels import tile_labels
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Mark
from workbench.ui.support.candidates import CandidateView, view_of
from workbench.ui.support.text import figure, marked

_MOST_SAMPLES = 120
_WIDTH = 0.6  # of a column


def make(focus: Focus, options: ChartOptions) -> Chart:
    board, problem, palette = focus.board, focus.problem, focus.palette
    views = [view_of(board, problem, each) for each in _candidates(focus)]
    palette.assign(each.candidate.instance for each in views)
    labels = tile_labels(board.op, (each.candidate.instance for each in views))
    names = [_short(each.candidate, labels[each.candidate.instance]) for each in views]
    chart = Chart(
        str(problem), columns_axis("", names, 2, slanted=True), Axis(focus.titled("latency (µs)"), options.log)
    )
    chart.empty_text = "To pin an instance, Ctrl-click it in any plot, or click Pin in the inspector."
    for column, each in enumerate(views):
        color = palette.color(each.candidate.instance)
        if each.result and each.us and (samples := each.result.samples[:_MOST_SAMPLES]):
            dot = Mark("sample", "o", 3, color, True, 0.1)
            for index, us in enumerate(samples):
                x = column + _WIDTH * ((index + 0.5) / len(samples) - 0.5)
                chart.points += [Point(x, us, dot, problem, each, f"sample {index + 1}: {figure(us)} µs")] * (us > 0)
            chart.lines.append(Line([(column - _WIDTH / 2, each.us), (column + _WIDTH / 2, each.us)], color))
            chart.legend[Mark("", "o", 4, "neutral", True)] = "samples, in the order taken"
        elif each.us and each.kind in ("pending", "verified"):
            chart.legend[ESTIMATED] = "hollow: estimated"
        mark = palette.mark(each.candidate.instance, each.kind)
        chart.points.append(Point(column, each.us, mark, problem, each, spread=spread_of(each)))
    if views:
        headings = [(name, palette.color(each.candidate.instance)) for name, each in zip(names, views, strict=True)]
        chart.table = Table(headings, [*_figures(focus, views), *_parameters(views)])
        chart.legend[Mark("", "s", 11, "warning_ground", True)] = "differs from the first"
    return select(chart, focus)


def _candidates(focus: Focus) -> list[Candidate]:
    """The row's candidate, then the pinned ones; with none pinned, the runner-up and what AITER runs today."""
    board, row = focus.board, focus.board.row(focus.problem)
    others: Sequence[Candidate | None] = focus.pins
    if not others:
        field = [each.candidate for each in board.contenders(row.result.problem)] if row.result else []
        others = [*[each for each in field if each != row.candidate][:1], board.plans[focus.problem].baseline]
    shown = filter(None, (row.candidate, *others, focus.candidate))
    return list(dict.fromkeys(each for each in shown if not each.instance.vendor))  # a library has no parameters


def _short(candidate: Candidate, label: str) -> str:
    return label + (f" k{candidate.split_k}" if candidate.split_k else "")


def _figures(focus: Focus, views: Sequence[CandidateView]) -> Iterator[tuple[str, list[str], bool]]:
    columns = [dict(_cells(focus, each, views[0])) for each in views]
    for name in dict.fromkeys(name for column in columns for name in column):
        yield name, [column.get(name, "") for column in columns], False


def _cells(focus: Focus, each: CandidateView, first: CandidateView) -> Iterator[tuple[str, str]]:
    board, candidate = focus.board, each.candidate
    roles = {"chosen": board.row(focus.problem).candidate, "baseline": board.plans[focus.problem].baseline}
    names = [role for role, its in roles.items() if its == candidate] + ["pinned"] * (candidate in focus.pins)
    yield "", ", ".join(names)
    yield "µs", each.kind if each.trouble else marked(figure(each.us), each.kind != "measured") if each.us else ""
    gap = ""
    if each is not first and each.ranked_us and first.ranked_us and not each.trouble:
        estimated = {each.kind, first.kind} != {"measured"}
        gap = marked(f"{each.ranked_us / first.ranked_us - 1:+.1%}", estimated)
        gap += " tie" * bool(each.result and first.result and tied(each.result, first.result))
    yield "vs the first", gap
    fit = fit_of(board.op, focus.problem, candidate, board.setup.target)
    yield f"tiles, for {fit.cus} {'CUs' if board.setup.target.amd else 'SMs'}", f"{fit.tiles:,}"
    yield "padding", f"{fit.padding:.0%}"
    if (code := focus.code_of(each)[0]) and code.launched and code.kernels:
        kernel = code.kernels[0]
        yield "VGPRs, spills", f"{kernel.vgprs}, {kernel.vgpr_spills + kernel.sgpr_spills}"
        yield "LDS (KiB)", f"{kernel.lds_bytes / 1024:.3g}"
        if room := occupancy(kernel, code.gfx, board.op.tile(candidate.instance).threads):
            yield "waves per SIMD", f"{room.waves:g}"


def _parameters(views: Sequence[CandidateView]) -> list[tuple[str, list[str], bool]]:
    """A row for each template parameter. Those that differ come first."""
    columns = columns_of([each.candidate for each in views])
    rows = [(name, [*map(value_text, values)], True) for name, values in columns.items()]
    return sorted(rows, key=lambda row: len(set(row[1])) == 1)
