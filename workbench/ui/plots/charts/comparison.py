"""The Compare tab: pinned instances, or two sets of timings with a verdict for each shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

from engine.core.model import Problem
from engine.ops.base import Op
from engine.tables.table import Key
from engine.workflows import timings as sides
from engine.workflows.compare import Comparison, Pair, compare
from engine.workflows.timings import Timing, TimingSet
from workbench.ui.plots.chart import Axis, Band, Chart, Level, Line, Point, columns_axis
from workbench.ui.plots.charts import pinned
from workbench.ui.plots.charts.base import (
    OPEN,
    PINNED,
    TODAY,
    ChartOptions,
    LoadedTimings,
    planned,
    shape_labels,
    thinned,
)
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Mark
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import figure, marked

_MOST_SHAPES = 400
_VERDICTS = {
    "faster": Mark("faster", "t1", 11, "good", True),
    "slower": Mark("slower", "t", 11, "error", True),
    "undecided": Mark("within noise", "o", 7, "neutral", True),
}
_GUESSED = Mark("both estimated", "o", 9, "neutral", False, 2.0)
_NO_FIGURES = Mark("not both measured", "o", 6, "dim", False)


def read(path: Path, op: Op | None) -> list[LoadedTimings]:
    """A file's timings, split by GPU."""
    parts = sides.by_gpu(sides.read_timing_set(path, op))
    return [LoadedTimings(f"{path.name} ({gpu})" if len(parts) > 1 else path.name, side) for gpu, side in parts.items()]


def make(focus: Focus, options: ChartOptions) -> Steps[Chart]:
    problems = yield from planned(focus)
    present = {problem.dtype for problem in problems}
    pairs = combinations([dtype for dtype in focus.board.op.dtypes if dtype in present], 2)
    offers: list[tuple[str, object]] = [
        ("Pinned instances", PINNED),
        *([(f"Against {focus.board.aiter}", TODAY)] if focus.board.plans[focus.problem].baseline else []),
        *((f"{b} against {a}", (a, b)) for a, b in pairs),
        *(
            (each.name if isinstance(each.other, Comparison) else f"Against {each.name}", each)
            for each in options.loaded
        ),
        ("Against a file…", OPEN),
    ]
    subject = options.subject if any(options.subject == value != OPEN for _, value in offers) else PINNED
    chart = (
        pinned.make(focus, options) if subject == PINNED else (yield from _shapes(focus, options, subject, problems))
    )
    chart.offers, chart.subject = offers, subject
    return chart


def _shapes(focus: Focus, options: ChartOptions, subject: object, problems: list[Problem]) -> Steps[Chart]:
    if isinstance(subject, LoadedTimings) and isinstance(subject.other, Comparison):
        return (yield from of_files(subject, options))
    board, keys = focus.board, {}
    own: dict[Key, Timing] = {}
    today: dict[Key, Timing] = {}
    for problem in problems:
        keys[key := sides.board_key(board, problem)] = problem
        own[key] = sides.row_timing(board, problem)
        if subject == TODAY:
            today[key] = sides.baseline_timing(board, problem)
        yield None
    b = TimingSet("These results", sides.board_columns(board), own)
    if isinstance(subject, LoadedTimings) and isinstance(subject.other, TimingSet):
        a = replace(subject.other, name=subject.name)
    elif isinstance(subject, tuple):
        a, b = (TimingSet(name, b.columns, {k: v for k, v in own.items() if keys[k].dtype == name}) for name in subject)
    else:
        a = TimingSet(focus.board.aiter, b.columns, today)

    def job() -> Chart:
        comparison = compare(a, b)
        project = sides.projection(b, comparison.columns)
        known = {project(key): keys[key] for key in b.timings}
        if isinstance(subject, tuple) and focus.problem.dtype in subject:
            shared = known.keys() & map(project, a.timings)
            known = {project(key): each for key, each in keys.items() if each.dtype == focus.problem.dtype}
            known = {key: each for key, each in known.items() if key in shared}
        pairs = {known[pair.key]: pair for pair in comparison.pairs if pair.key in known}
        shown = [problem for problem in problems if problem in pairs]
        if not shown:
            return Chart(empty_text=f"Sweep the same shapes in both {a.name} and {b.name} to compare them.")
        sizes, labels = shape_labels(shown)
        entries = [(pairs[each], label, each) for each, label in zip(shown, labels, strict=True)]
        return _chart(entries, sizes, (a.name, b.name), comparison.notes, options.log, focus.problem)

    chart: Chart = yield job
    return chart


def of_files(subject: object, options: ChartOptions) -> Steps[Chart]:
    """The chart of two files. It needs no results in the window, and the shapes need not be the window's."""
    if not (isinstance(subject, LoadedTimings) and isinstance(subject.other, Comparison)):
        return Chart()
    chart: Chart = yield partial(_verdicts, subject.other, options.log)
    chart.title = subject.name
    return chart


def _verdicts(comparison: Comparison, log: bool) -> Chart:
    varied = [at for at in range(len(comparison.columns)) if len({pair.key[at] for pair in comparison.pairs}) > 1]
    varied = varied or list(range(len(comparison.columns)))
    sizes = " ".join(comparison.columns[at] for at in varied)
    entries = [(pair, " ".join(pair.key[at] for at in varied), None) for pair in comparison.pairs]
    if not entries:
        return Chart(empty_text="Both are empty.")
    return _chart(entries, sizes, ("A", "B"), comparison.notes, log, None)


def _chart(
    entries: Sequence[tuple[Pair, str, Problem | None]],
    sizes: str,
    names: tuple[str, str],
    notes: Sequence[str],
    log: bool,
    current: Problem | None,
) -> Chart:
    """A thinned chart still counts every shape in its legend."""
    here = next((at for at, (_, _, problem) in enumerate(entries) if problem and problem == current), 0)
    shown = [entries[at] for at in thinned(range(len(entries)), _MOST_SHAPES, here)]
    x = columns_axis(sizes, [label for _, label, _ in shown], 4)
    chart = Chart(f"{names[1]} (B) against {names[0]} (A)", x, Axis("speed-up of B", log, suffix="×", from_zero=False))
    chart.levels.append(Level(1.0, "", "dim"))
    for column, (pair, label, problem) in enumerate(shown):
        figures = (f"{name}: {_words(side)}" for name, side in zip(names, (pair.a, pair.b), strict=True))
        verdict = f"{pair.speedup:.2f}×, {pair.verdict}" if pair.speedup else pair.verdict
        note = "\n".join([*([] if problem else [label]), *figures, f"{verdict}{pair.reason and ': '}{pair.reason}"])
        point = Point(column, pair.speedup or _guess(pair), _mark(pair), problem, note=note)
        chart.points.append(point)
        if pair.speedup and pair.b.us:
            point.spread = pair.speedup * max(pair.a.noise_us, pair.b.noise_us) / pair.b.us
        if point.y:
            chart.lines.append(Line([(column, 1.0), (column, point.y)], "border", 1.0))
        if problem and problem == current:
            chart.selected = point
            chart.bands.append(Band(column - 0.5, column + 0.5, "point", 26))
    counts = Counter(_mark(pair) for pair, _, _ in entries)
    marks = (*_VERDICTS.values(), _GUESSED, _NO_FIGURES)
    chart.legend = {mark: f"{mark.label} ({counts[mark]:,})" for mark in marks if counts[mark]}
    gaps = Counter(pair.reason for pair, _, _ in entries if not pair.speedup)
    said = [*notes, *(f"{number:,} undecided: {reason}." for reason, number in gaps.most_common(1))]
    chart.caveat = " ".join(
        said + [f"{len(shown)} of {len(entries):,} shapes are shown."] * (len(shown) < len(entries))
    )
    return chart


def _mark(pair: Pair) -> Mark:
    return _VERDICTS[pair.verdict] if pair.speedup else _GUESSED if _guess(pair) else _NO_FIGURES


def _guess(pair: Pair) -> float | None:
    """The estimated speed-up. An estimate is only ever compared with another estimate."""
    return pair.a.estimated_us / pair.b.estimated_us if pair.a.estimated_us and pair.b.estimated_us else None


def _words(side: Timing) -> str:
    if not (us := side.us or side.estimated_us):
        return side.gap
    return marked(f"{figure(us)} µs{side.kernel and ', kernel '}{side.kernel}", estimated=not side.us)
