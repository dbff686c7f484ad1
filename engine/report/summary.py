"""The top of the report: the gain, how many rows ended how, and what a reader must know to trust them."""

from collections import Counter
from collections.abc import Sequence

from engine.core.text import first_few
from engine.core.trust import by_events, was_disturbed
from engine.report.figures import NONE, ratio_text, time_text
from engine.report.gains import Gain, gain_of
from engine.report.markup import Markup, tag
from engine.report.rows import Row


def summary(rows: Sequence[Row], verdicts: Sequence[str], of_workload: bool, notices: Sequence[str]) -> list[Markup]:
    gain, counts = gain_of(row.outcome for row in rows), Counter(row.verdict for row in rows)
    noun = "entries" if of_workload else "problems"
    tiles = [
        _tile(f"{counts[each]:,}", each, each.replace(" ", "-") if counts[each] else "none")
        for at, each in enumerate(verdicts)
        if counts[each] or at < 3 or of_workload
    ]
    if gain:
        over = f", on {gain.entries:,} of {len(rows):,} {noun}" * (gain.entries < len(rows))
        figure = ratio_text(gain.ratio, gain.source == "estimated")
        first = _tile(figure, f"{gain.source} speed-up{over}", f"gain {gain.source}")
    else:
        first = _tile(NONE, "no gain is claimed", "gain none")
    basis = _of_workload(rows, gain) if of_workload else _of_sweep(rows, gain)
    warnings = (tag("p", each, kind="warning") for each in (*notices, *_warnings(rows)))
    return [tag("div", first, *tiles, kind="tiles"), tag("p", basis), *warnings]


def _tile(figure: str, words: str, kind: str) -> Markup:
    return tag("div", tag("b", figure), tag("span", words), kind=f"count {kind}")


def _of_workload(rows: Sequence[Row], gain: Gain | None) -> str:
    if gain is None:
        return "No entry has a time for both today's kernel and its new one, so there is nothing to compare."
    over = f"It covers the entries with a time on both sides, written or not: {gain.entries:,} of {len(rows):,}"
    rest = " The other entries, and all that is not in the workload, take no part." * (gain.entries < len(rows))
    return f"{over}. {_weighting(gain, 'with the bundle')}{rest}"


def _of_sweep(rows: Sequence[Row], gain: Gain | None) -> str:
    if gain is None:
        return "No problem has a time for both its baseline and its winner, so there is nothing to compare."
    compared = [row for row in rows if row.outcome.source == gain.source]
    names = (
        "what AITER runs today" if row.board and row.board.setup.target.amd else row.outcome.today for row in compared
    )
    ratios = sorted(row.ratio or 0 for row in compared)
    ends = dict.fromkeys(ratio_text(each, gain.source == "estimated") for each in (ratios[0], ratios[-1]))
    told = f"The winners run at {' to '.join(ends)} the speed of {first_few(list(dict.fromkeys(names)), 3)}."
    return f"{told} {_weighting(gain, 'with the winners')}"


def _weighting(gain: Gain, after: str) -> str:
    if not gain.weighted:
        return "The input counts no calls, so the speed-up is their geometric mean."
    before_us, after_us = (time_text(us, gain.source == "estimated") for us in (gain.before_us, gain.after_us))
    return f"Weighted by calls, they take {before_us} today and {after_us} {after}."


def _warnings(rows: Sequence[Row]) -> list[str]:
    boards = {row.entry.op: row.board for row in rows if row.board}
    estimated = [op for op, board in boards.items() if board.setup.source == "estimated"]
    untimed = "Nothing here" if len(estimated) == len(boards) else f"Nothing of {', '.join(estimated)}"
    marks = "Every figure marked ≈, and every hollow mark, is an estimate: measure on the GPU before you rely on it."
    disturbed = sum(any(map(was_disturbed, row.winners)) for row in rows)
    events = any(by_events(board.setup) for board in boards.values())
    traced = any(row.entry.traced_us for row in rows)
    applying = {
        f"{untimed} was timed. {marks}": estimated,
        f"Winners that were timed on a shared or slowed GPU, for which no gain is claimed: {disturbed:,}.": disturbed,
        "Some times were taken with events, and read longer than the profiler's in AITER's tables.": events,
        "The trace gives the shapes and calls. Its times are not the baseline: both sides are the sweep's.": traced,
    }
    return [text for text, applies in applying.items() if applies]
