"""The report's tables. A long one shows its first rows, folds the next ones away, and says what it leaves out."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from engine.core.model import Status
from engine.core.text import counted
from engine.insight.explain import verification_summary
from engine.insight.failures import Failure, failures_of
from engine.report.figures import NONE, ratio_text, time_text
from engine.report.gains import by_layer, gain_of
from engine.report.markup import Markup, aside, badge, table, tag, with_detail
from engine.report.rows import Row
from engine.report.svg import bars, legend
from engine.session.leaderboard import Leaderboard
from engine.shapes.workload import group_of

T = TypeVar("T")
_OPEN, _MOST_ROWS, _MOST_GROUPS = 30, 500, 60
_EVERY_CANDIDATE = "ck-workbench export SESSION -o2 FILE lists every candidate."
_GAPS = ("failed", "no winner", "held back", "unsupported")
_FIGURES = re.compile(r"\d[\d.,]*")


def layers(rows: Sequence[Row], after: str) -> list[Markup]:
    """The time of each layer's calls, today and `after`."""
    groups = by_layer(row.outcome for row in rows)
    gains = {key: gain for key, some in groups.items() if (gain := gain_of(some))}
    longest = max((max(each.before_us, each.after_us) for each in gains.values()), default=0)

    def cells(key: tuple[str, str]) -> tuple[str, ...]:
        gain, (layer, op) = gains[key], key
        estimated = gain.source == "estimated"
        drawn = bars(gain.before_us / longest, gain.after_us / longest, estimated)
        times = (time_text(us, estimated) for us in (gain.before_us, gain.after_us))
        changed = f"{sum(each.fate == 'written' for each in groups[key]):,} of {len(groups[key]):,}"
        return with_detail(tag("b", layer), op), drawn, changed, *times, _gain(gain.ratio, estimated)

    header = "layer", legend([("before", "today"), ("hue0", after)]), "new rows", "today", "after", "gain"
    heaviest_first = sorted(gains, key=lambda key: -gains[key].before_us)
    content = _folded(header, heaviest_first[:_MOST_GROUPS], cells, "layers")
    if len(gains) > _MOST_GROUPS:
        content.append(aside(f"The {len(gains) - _MOST_GROUPS:,} lightest layers are left out here."))
    if gains:
        undrawn = f" Layers that have none are not drawn: {len(groups) - len(gains):,}." * (len(gains) < len(groups))
        content.append(aside(f"A layer's time sums its calls at every size that has a time on both sides.{undrawn}"))
    return content


def winners(rows: Sequence[Row], of_workload: bool) -> list[Markup]:
    """A row for each problem. Of too many, those that became slower stay, and then the first."""
    counts_calls = any(row.entry.calls is not None for row in rows)
    named = of_workload or len({row.entry.op for row in rows}) > 1
    baselines = {row.outcome.today for row in rows} - {""}
    sole = baselines.pop() if len(baselines) == 1 and not of_workload else ""  # it is named once, above

    def cells(row: Row) -> Iterable[str]:
        outcome, entry, is_new = row.outcome, row.entry, row.outcome.fate == "written"
        if named:
            yield with_detail(tag("b", group_of(entry)), entry.op)
            yield with_detail(row.sizes, " · ".join(filter(None, (row.dtype, outcome.audited.state * of_workload))))
        else:
            yield f"{row.sizes} {row.dtype}"
        differs = is_new and not row.is_baseline and outcome.today not in ("", sole)
        against = f"{'in place of' if of_workload else 'against'} {outcome.today}" * differs
        same = "AITER runs it already" * (is_new and row.is_baseline)
        yield with_detail(outcome.kernel or outcome.today, against or same, row.note)
        yield badge(row.verdict)
        if counts_calls:
            yield NONE if entry.calls is None else f"{entry.calls:,}"
        yield from (time_text(us, row.estimated) for us in (outcome.before_us, row.us))
        yield _gain(row.ratio if is_new else None, row.estimated)

    times = ("a call today", "after") if of_workload else ("baseline", "winner")
    header = (*["layer"] * named, "problem", "kernel", "", *["calls"] * counts_calls, *times, "gain")
    kept = set(sorted(range(len(rows)), key=lambda at: rows[at].verdict != "slower")[:_MOST_ROWS])
    shown = [row for at, row in enumerate(rows) if at in kept]
    content = [aside(f"The baseline is {sole}.")] * bool(sole) + _folded(
        header, shown, cells, "winners" + " named" * named
    )
    if len(shown) < len(rows):
        which = "the new ones first, and the heaviest" if of_workload else "any that are slower, and then the first"
        said = f"Of {len(rows):,} rows, {len(shown)} are listed: {which}. The summary counts them all"
        content.append(aside(f"{said}, and ck-workbench export SESSION prints them."))
    return content


def gaps(rows: Sequence[Row]) -> list[Markup]:
    """The problems that are left with no row. Those of one op with one reason, but for its figures, are one line."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in sorted((row for row in rows if row.verdict in _GAPS), key=lambda row: _GAPS.index(row.verdict)):
        groups.setdefault((row.verdict, row.entry.op, _FIGURES.sub("", row.note)), []).append(row)

    def cells(some: Sequence[Row]) -> tuple[str, ...]:
        first, example = some[0], f"{some[0].sizes} {some[0].dtype}".strip()
        which = with_detail(example or NONE, f"and {len(some) - 1:,} more like it" * (len(some) > 1))
        return badge(first.verdict), first.entry.op, which, first.note

    return _reasons(("", "op", "problem", "why"), list(groups.values()), cells)


def failures(boards: Iterable[Leaderboard]) -> list[Markup]:
    """The candidates that failed, grouped as in `gaps`, the commonest first."""
    groups: dict[tuple[str, ...], list[tuple[str, Failure]]] = {}
    for board in boards:
        for each in failures_of(board, board.plans):
            key = board.op.name, each.status, _FIGURES.sub("", each.reason[:200])
            groups.setdefault(key, []).append((board.op.name, each))

    def cells(some: Sequence[tuple[str, Failure]]) -> tuple[str, ...]:
        op, (result, status, reason) = some[0]
        more = f"and {len(some) - 1:,} more like it" * (len(some) > 1)
        which = with_detail(f"kernel {result.candidate} on {result.problem}", more)
        return tag("span", status.value, kind="badge failed"), op, which, reason

    return _reasons(("", "op", "candidate", "why"), sorted(groups.values(), key=len, reverse=True), cells)


def setups(boards: Iterable[Leaderboard], rows: Sequence[Row]) -> list[Markup]:
    """For each op: the device, the versions, what was tried, and how the winners were verified."""
    cards = []
    for board in boards:
        setup, settings = board.setup, board.started.settings
        results = [each for problem in board.plans for each in board.results(problem).values()]
        on_gpu, numbers = setup.device == "gpu", ", ".join(sorted({each.gpu for each in results} - {""}))
        space = "a wide search" if settings.get("space") == "wide" else "the fixed list"
        refused = sum(each.status is Status.UNSUPPORTED for each in results)
        tried = f"{counted(len(results), 'candidate')} on {counted(len(board.plans), 'problem')}, from {space}"
        chosen = [each for row in rows if row.board is board and row.outcome.fate == "written" for each in row.winners]
        timing = f"{settings.get('warmup')} warm-up calls, and up to {settings.get('iters')} samples of a candidate"
        if any(each.rank_us for each in results):
            timing += ". Where clocks fell under load, a time is the winner's, scaled by how far it was behind"
        units = f"{setup.target.cu_num} {'CUs' if setup.target.amd else 'SMs'}"
        facts = {
            "device": f"{setup.target}, {units}{numbers and ', GPU '}{numbers}"
            if on_gpu
            else f"emulated {setup.target}",
            **setup.versions,
            "last swept": board.started.began.replace("T", " ").replace("+00:00", " UTC"),
            "tried": tried + f"; {refused:,} unsupported" * bool(refused),
            "timing": timing * ("iters" in settings) if on_gpu else "none: the times are estimates",
            "errRatio": f"at most {setup.err_ratio:g}",
            "output": verification_summary(chosen),
        }
        listed = (
            tag(name, text) for fact in facts.items() if fact[1] for name, text in zip(("dt", "dd"), fact, strict=True)
        )
        cards.append(tag("div", tag("h3", setup.op), tag("dl", *listed)))
    return [tag("div", *cards, kind="setups")] if cards else []


def _reasons(header: Sequence[str], groups: Sequence[T], cells: Callable[[T], Iterable[str]]) -> list[Markup]:
    rest = f"{counted(len(groups) - _MOST_GROUPS, 'further reason')} left out. {_EVERY_CANDIDATE}"
    return [*_folded(header, groups[:_MOST_GROUPS], cells, "reasons"), *[aside(rest)] * (len(groups) > _MOST_GROUPS)]


def _folded(header: Sequence[str], items: Sequence[T], cells: Callable[[T], Iterable[str]], kind: str) -> list[Markup]:
    shown = _OPEN if len(items) > 1.5 * _OPEN else len(items)
    content = [table(header, map(cells, items[:shown]), kind)] if items else []
    if rest := items[shown:]:
        more = tag("summary", counted(len(rest), "more row"))
        content.append(tag("details", more, table(header, map(cells, rest), kind)))
    return content


def _gain(ratio: float | None, estimated: bool) -> str:
    tone = "even" if not ratio or abs(ratio - 1) < 0.005 else "up" if ratio > 1 else "down"
    return tag("b", ratio_text(ratio, estimated), kind=tone)
