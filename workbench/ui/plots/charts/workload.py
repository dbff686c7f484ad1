"""The Workload plot: time by layer, today and with the chosen rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from engine.audit.times import weight
from engine.core.outcomes import Outcome
from engine.core.text import counted
from engine.core.workload import Audited, State
from engine.report.fates import as_chosen
from engine.report.gains import Gain, by_layer, gain_of, time_in_words
from engine.session.leaderboard import Leaderboard
from workbench.ui.plots.chart import Chart, LayerRow, Layers, Segment
from workbench.ui.plots.marks import Mark
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import marked

_UNTUNED, _TUNED, _TODAY, _CHOSEN = "winner", "good", "neutral", "point"  # their colours
_SOURCES = {"trace": "from the trace", "table": "from AITER's tables", "estimate": "estimated"}


@dataclass(frozen=True, eq=False)
class WorkloadFocus:
    """A workload's audit, the results of its ops, and the entry that is selected."""

    name: str
    audited: Sequence[Audited]
    boards: Mapping[str, Leaderboard]
    current: Audited | None


def make(focus: WorkloadFocus) -> Steps[Chart]:
    outcomes = []
    for each in focus.audited:
        outcomes.append(as_chosen(focus.boards.get(each.entry.op), each))
        yield None
    chart: Chart = yield partial(_chart, focus, outcomes)
    return chart


def _chart(focus: WorkloadFocus, outcomes: Sequence[Outcome]) -> Chart:
    """The audit's times and the sweep's each have a column, since they were not taken alike."""
    total, layers = gain_of(outcomes), by_layer(outcomes)
    gains = {key: gain for key, some in layers.items() if (gain := gain_of(some))}
    shares = {key: sum(each.audited.share or 0 for each in some) for key, some in layers.items()}
    longest = max((max(each.before_us, each.after_us) for each in gains.values()), default=0)
    scales = max(shares.values(), default=0) or 1, longest
    rows = [_row(key, layers[key], gains.get(key), *scales) for key in sorted(layers, key=lambda key: -shares[key])]
    if any(each.audited.share and each.audited.source == "estimate" for each in outcomes):  # the whole is an estimate
        for row in rows:
            row.percent = marked(row.percent, bool(row.percent))
    selected = next((at for at, row in enumerate(rows) if any(each is focus.current for each in row.entries)), None)
    titles = "share of today's time", f"{total.source} time of the swept shapes" if total else ""
    chart = Chart(focus.name or "Workload", layers=Layers(rows, titles, selected))
    used = {segment for row in rows for segment in (*row.share, *row.bars)}
    names = {_UNTUNED: "untuned", _TUNED: "tuned", _TODAY: "today", _CHOSEN: "with the chosen rows"}
    for color, name in names.items():
        if filled := {each.measured for each in used if each.color == color}:
            chart.legend[Mark(name, "s", 10, color, any(filled), 1.4)] = name
    if not all(each.measured for each in used):
        chart.legend[Mark("", "s", 10, "dim", False)] = "hollow: estimated"
    chart.summary = _summary(total, outcomes)
    return chart


def _row(key: tuple[str, str], outcomes: Sequence[Outcome], gain: Gain | None, most: float, longest: float) -> LayerRow:
    entries = sorted((each.audited for each in outcomes), key=lambda each: -(each.share or 0))
    parts: dict[tuple[str, bool], float] = {}
    times: dict[str, float] = {}
    for each in entries:
        if each.share and each.source:
            part = _TUNED if each.state in ("tuned", "padded") else _UNTUNED, each.source != "estimate"
            parts[part] = parts.get(part, 0) + each.share
            times[each.source] = times.get(each.source, 0) + weight(each)
    share = [Segment(length / most, *part) for part, length in sorted(parts.items(), reverse=True)]
    said = {source: marked(time_in_words(us), source == "estimate") for source, us in sorted(times.items())}
    states = Counter(each.state for each in entries)
    tip = [" · ".join(dict.fromkeys(key)), ", ".join(f"{count:,} {state}" for state, count in states.most_common())]
    tip += [f"Today: {' + '.join(f'{us} {_SOURCES[source]}' for source, us in said.items())}"] * bool(said)
    row = LayerRow(*key, entries, share, f"{sum(parts.values()):.1%}" if parts else "")
    if gain:
        measured = gain.source == "measured"
        sides = {_TODAY: gain.before_us, _CHOSEN: gain.after_us}
        row.bars = [Segment(us / longest, color, measured) for color, us in sides.items()]
        row.times = " → ".join(marked(time_in_words(us), not measured) for us in sides.values())
        row.gain = marked(f"{gain.ratio:.2f}×", not measured)
        row.gain_color = "good" if gain.ratio >= 1.005 else "error" if gain.ratio < 0.995 else "dim"
        tip.append(f"{counted(gain.entries, 'swept shape')}: {row.times}, {gain}")
    elif longest:
        row.note = _why_no_gain(outcomes, states)
    else:
        row.times = " + ".join(said.values()) or _why_no_gain(outcomes, states)
    row.tip = "\n".join(tip)
    return row


def _why_no_gain(outcomes: Sequence[Outcome], states: Counter[State]) -> str:
    if any(each.fate == "written" for each in outcomes):
        return "today's kernel has no time to compare with"
    if states["untuned"] or states["broken"]:
        return "no row is chosen yet"
    return "no op can tune it" if states["unsupported"] else "tuned already"


def _summary(total: Gain | None, outcomes: Sequence[Outcome]) -> str:
    if total is None:
        counts = any(each.audited.entry.calls is not None for each in outcomes)
        return "" if counts else "The input counts no calls, so each shape counts once."
    before, after = (marked(time_in_words(us), total.source == "estimated") for us in total[:2])
    over = f"With a time on both sides, {total.entries:,} of {counted(len(outcomes), 'shape')}"
    return f"{over}: {f'{before} → {after}, ' * total.weighted}{total}."
