"""A bundle's report: one HTML file with no script, which loads nothing."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timezone

from engine.audit.summary import row_of
from engine.bundle.deploying import Step, deploy_steps, undo_steps
from engine.bundle.draft import Draft, count_fates
from engine.bundle.gains import Gain, by_layer, gain_of, time_in_words
from engine.bundle.markup import Markup, table, tag
from engine.core.outcomes import Outcome
from engine.core.paths import ASSETS
from engine.core.text import counted
from engine.insight.explain import verification_summary
from engine.shapes.workload import group_of

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_NONE = "–"


def report_html(draft: Draft) -> str:
    audit, name = draft.audit, draft.audit.workload.name or "Workload"
    style = Markup((ASSETS / "bundle/report.css").read_text(encoding="utf-8"))
    device = "measured on the GPU" if audit.device == "gpu" else "emulated: outputs are checked, times are estimates"
    today = datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC")
    about = tag("p", f"{audit.about} · {device} · {today}")
    header = tag("header", tag("p", "CK Workbench tuning report", kind="eyebrow"), tag("h1", name), about)
    sections = {
        "Gain by layer": _layers(draft.outcomes),
        "Not written, and why": _unwritten(draft.outcomes),
        "Deploy": _steps(deploy_steps(draft)),
        "Undo": _steps(undo_steps(draft)),
        "Every entry": _entries(draft.outcomes),
        "What it was swept on": _setups(draft),
        "Notes": _listed([*audit.workload.notices, *draft.notes]),
    }
    body = [tag("section", tag("h2", title), *content) for title, content in sections.items() if content]
    head = tag("head", _HEAD, tag("title", f"{name}: tuning report"), tag("style", style))
    page = tag("html", head, tag("body", tag("main", header, _summary(draft), *body)), lang="en")
    return f"<!doctype html>\n{page}\n"


def _summary(draft: Draft) -> Markup:
    outcomes, gain = draft.outcomes, gain_of(draft.outcomes)
    counts = [
        tag("div", tag("b", f"{count:,}"), tag("span", fate), kind=f"count {_kind(fate) if count else 'none'}")
        for fate, count in count_fates(outcomes).items()
    ]
    if gain:
        over = f", on {gain.entries:,} of {len(outcomes):,} entries" * (gain.entries < len(outcomes))
        figure = tag("b", _ratio(gain.ratio, gain.source == "estimated")), tag("span", f"{gain.source} speed-up{over}")
    else:
        figure = tag("b", _NONE), tag("span", "no gain is claimed")
    tiles = tag("div", tag("div", *figure, kind=f"count gain {gain.source if gain else 'none'}"), *counts, kind="tiles")
    warnings = (tag("p", each, kind="warning") for each in _warnings(draft))
    return tag("section", tiles, tag("p", _basis(outcomes, gain)), *warnings)


def _basis(outcomes: Sequence[Outcome], gain: Gain | None) -> str:
    if gain is None:
        return "No entry has a time for both today's kernel and its new one, so there is nothing to compare."
    over = f"It covers the entries with a time on both sides, written or not: {gain.entries:,} of {len(outcomes):,}"
    if not gain.weighted:
        return f"{over}. The input counts no calls, so the speed-up is their geometric mean."
    times = f"{_time(gain.before_us)} today and {_time(gain.after_us)} with this bundle"
    rest = " The other entries, and all that is not in the workload, take no part." * (gain.entries < len(outcomes))
    return f"{over}. Weighted by calls, they take {times}.{rest}"


def _warnings(draft: Draft) -> Iterator[str]:
    audit = draft.audit
    yield from audit.notices
    if audit.device != "gpu":
        yield "Nothing here was timed. Every figure marked ≈ is an estimate: measure on the GPU before you rely on it."
    if any(each.entry.traced_us for each in audit.audited):
        yield "The trace gives the shapes and their calls. Its times are not the baseline: both sides are this sweep's."


def _layers(outcomes: Sequence[Outcome]) -> list[Markup]:
    layers = by_layer(outcomes)
    gains = {key: gain for key, some in layers.items() if (gain := gain_of(some))}
    longest, rows = max((max(each.before_us, each.after_us) for each in gains.values()), default=0), []
    for (layer, op), gain in sorted(gains.items(), key=lambda item: -item[1].before_us):
        times, estimated = (gain.before_us, gain.after_us), gain.source == "estimated"
        widths = (f"width:{100 * us / longest:.1f}%" for us in times)
        bars = tag("div", *(tag("i", style=width) for width in widths), kind=f"bars {gain.source}")
        written = f"{sum(each.fate == 'written' for each in layers[layer, op]):,} of {len(layers[layer, op]):,}"
        shown = (_time(us, estimated) for us in times)
        rows.append((tag("b", layer), op, bars, written, *shown, tag("b", _ratio(gain.ratio, estimated))))
    key = tag("span", tag("i"), "today", tag("i"), "with the bundle", kind="key")
    header = "layer", "op", key, "written", "today", "after", "gain"
    return [table(header, rows, "layers")] if rows else []


def _unwritten(outcomes: Sequence[Outcome]) -> list[Markup]:
    """Entries that are held back, failed or unsupported. Those of one op with one reason share a row."""
    groups: dict[tuple[str, str, str], list[Outcome]] = {}
    for fate in ("failed", "held back", "unsupported"):
        for each in (each for each in outcomes if each.fate == fate):
            groups.setdefault((fate, each.audited.entry.op, each.reason), []).append(each)
    rows = [
        (_badge(fate), op, _sizes(some[0]) if len(some) == 1 else f"{len(some):,} entries", why)
        for (fate, op, why), some in groups.items()
    ]
    return [table(("", "op", "entries", "why"), rows, "reasons")] if rows else []


def _entries(outcomes: Sequence[Outcome]) -> list[Markup]:
    def row(each: Outcome) -> tuple[str, ...]:
        entry, estimated = each.audited.entry, each.source == "estimated"
        today = each.today or each.audited.kernel
        said = f"{each.kernel}{today and ', in place of '}{today}" if each.fate == "written" else each.reason
        figures: tuple[str, ...] = (_NONE,) * 3
        if each.before_us and each.after_us:
            gain = _ratio(each.before_us / each.after_us, estimated) if each.fate == "written" else _NONE
            figures = _time(each.before_us, estimated), _time(each.after_us, estimated), gain
        what = tag("div", tag("b", group_of(entry)), tag("small", entry.op))
        calls = _NONE if entry.calls is None else f"{entry.calls:,}"
        outcome = tag("div", _badge(each.fate), tag("small", said))
        cells = row_of(each.audited)
        sizes = tag("div", cells["sizes"], tag("small", " · ".join(filter(None, (cells["dtype"], cells["state"])))))
        return what, sizes, outcome, calls, *figures

    heaviest_first = sorted(outcomes, key=lambda each: -(each.audited.share or 0))
    header = "layer", "problem", "outcome", "calls", "a call today", "after", "gain"
    return [table(header, map(row, heaviest_first), "entries")]


def _setups(draft: Draft) -> list[Markup]:
    rows = []
    for op, board in draft.boards.items():
        setup, results = board.setup, [each for problem in board.plans for each in board.results(problem).values()]
        cards = ", ".join(sorted({each.gpu for each in results} - {""}))
        where = f"{setup.target}{cards and ', GPU '}{cards}" if setup.device == "gpu" else f"emulated {setup.target}"
        space = "a wide search" if board.started.settings.get("space") == "wide" else "the fixed list"
        tried = f"{counted(len(results), 'candidate')} from {space}, errRatio at most {setup.err_ratio:g}."
        changes = draft.exports[op].done.changes if op in draft.exports else ()
        written = (board.results(each.problem).get(each.candidate) for each in changes if each.candidate)
        versions = " · ".join(f"{name} {version}" for name, version in setup.versions.items())
        checked = verification_summary([each for each in written if each])
        rows.append((tag("b", op), tag("div", where, tag("small", versions)), tag("div", tried, tag("small", checked))))
    return [table(("op", "device and versions", "tried and verified"), rows, "setups")] if rows else []


def _steps(steps: Sequence[Step]) -> list[Markup]:
    items = [tag("li", text, tag("pre", command) if command else "") for text, command in steps]
    return [tag("ol", *items)] if len(steps) > 1 else [tag("p", each.text) for each in steps]


def _listed(lines: Sequence[str]) -> list[Markup]:
    return [tag("ul", *(tag("li", each) for each in lines), kind="notes")] if lines else []


def _sizes(outcome: Outcome) -> str:
    return "{sizes} {dtype}".format_map(row_of(outcome.audited)).strip() or _NONE


def _badge(fate: str) -> Markup:
    return tag("span", fate, kind=f"badge {_kind(fate)}")


def _kind(fate: str) -> str:
    return fate.replace(" ", "-")


def _ratio(ratio: float, estimated: bool) -> str:
    return f"{'≈ ' * estimated}{ratio:.2f}×"


def _time(us: float, estimated: bool = False) -> str:
    return f"{'≈ ' * estimated}{time_in_words(us)}"
