"""The inspector's Summary and Samples tabs."""

import statistics
from collections.abc import Iterator
from functools import partial

from engine.core.model import Result, Status
from engine.core.ties import standard_error, tie_band
from engine.insight.explain import explain
from engine.insight.fit import roof_of
from engine.insight.words import percent
from workbench.ui.inspector import drawings
from workbench.ui.plots.focus import Focus
from workbench.ui.support.candidates import CandidateView
from workbench.ui.support.rich_text import RichText, heading, meter, paragraph, table
from workbench.ui.support.text import candidate_title, figure, marked, rates

_TONES = {"measured": "good", "verified": "good", "failed": "error"}
_MOST_SAMPLES = 1000


def summary(page: RichText, focus: Focus, view: CandidateView) -> Iterator[str]:
    board, result = focus.board, view.result
    names = candidate_title(view.candidate), board.op.summary(view.candidate.instance)
    yield paragraph(" · ".join(dict.fromkeys(names)), "dim")
    if view.us:
        yield paragraph(view.latency, style="font-size: x-large; font-weight: bold; margin-bottom: 0")
    yield paragraph(view.verdict, _TONES.get(view.kind, "dim"))
    if result and result.status is Status.OK:
        yield paragraph(result.reason, "warning")
    if result and (lines := result.error_map.split()):
        yield heading("Where the output is wrong")
        yield page.picture("errors", max(24, min(140, 8 * len(lines))), partial(drawings.error_map, lines))
        legend = "Rows run down and columns across. Orange is wrong, blue is right, and blank was not compared."
        yield paragraph(legend, "dim")
    if result and (rate := rates(board.op, result)):
        roof, estimated = roof_of(board.op, focus.problem, board.setup.target), result.source == "estimated"
        rows = []
        for name, unit, value, most in zip(
            ("Compute", "Memory"), ("TFLOP/s", "GB/s"), rate, (roof.tflops, roof.gb_s), strict=True
        ):
            said = marked(f"{figure(value)} {unit}, {percent(value / most)} of {roof.basis}", estimated)
            rows.append((name, said, value / most))
        yield table(each[:2] for each in rows) if estimated else "".join(meter(*each) for each in rows)
    if result and not view.trouble:
        code, _ = focus.code_of(view)
        yield heading(
            "Why it was chosen" if view.candidate == board.row(focus.problem).candidate else "How it compares"
        )
        yield from map(paragraph, explain(board, result, code))
    yield table(_facts(focus, view))


def _facts(focus: Focus, view: CandidateView) -> Iterator[tuple[str, str]]:
    result, estimate, winner = view.result, view.estimate, focus.board.row(focus.problem).result
    if result and result.rank_us and result.us and abs(result.rank_us / result.us - 1) > 0.005:
        yield "Ranks as", f"{figure(result.rank_us)} µs, relative to the winner's run"
    if view.ranked_us and winner and winner.us and winner is not result:
        estimated = not (result and result.source == "measured")
        yield "vs the chosen", marked(f"{view.ranked_us / winner.ranking_us - 1:+.1%}", estimated)
    if estimate and estimate.published_us:
        yield "AMD published", f"{figure(estimate.published_us)} µs"
    if result is None:
        return
    if result.err_ratio is not None:
        yield "errRatio", f"{result.err_ratio:.4f}"
    if result.gpu:
        yield "Run on", result.gpu
    if result.verified:
        yield "Checked", result.verified
    for check in result.checks:
        yield "Also run at", f"{check.case}: {check.status.value}" + (f", {figure(check.us)} µs" if check.us else "")


def samples(page: RichText, focus: Focus, view: CandidateView) -> Iterator[str]:
    result = view.result
    if not (result and result.us and result.samples):
        emulated = focus.board.setup.source == "estimated"
        yield paragraph(
            "The emulator times nothing, so there are no samples." if emulated else "No samples were recorded.", "dim"
        )
        return
    values, color = result.samples, focus.palette.color(view.candidate.instance)
    yield paragraph("Latency (µs), in the order taken", "dim")
    shown = values[:: -(-len(values) // _MOST_SAMPLES)]
    yield page.picture("samples", 130, partial(drawings.samples, shown, result.us, color))
    yield table(_statistics(result, result.us))
    if len(values) < 5:
        yield paragraph("Timing stops early for a candidate that is clearly slower.", "dim")


def _statistics(result: Result, us: float) -> Iterator[tuple[str, str]]:
    values = result.samples
    yield "Samples", f"{len(values):,}"
    yield "Reported", f"{figure(us)} µs"
    if len(values) > 1:
        yield "Median", f"{figure(statistics.median(values))} µs"
        yield "Range", f"{figure(min(values))} to {figure(max(values))} µs"
        yield "Spread", f"± {figure(result.spread_us or 0.0)} µs"
        yield "Standard error", f"± {standard_error(result):.2g} µs"
        yield "Tie band", f"{tie_band(result):.2g} µs"
