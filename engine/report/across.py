"""The report's plots across M: the speed-up of all rows, and the latency of each family of shapes."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.core.text import counted
from engine.report.figures import evenly, ratio_text, time_text
from engine.report.markup import Markup, aside, tag
from engine.report.rows import Row
from engine.report.svg import Plot, Scale, legend

_HUES, _MOST_FAMILIES, _MOST_POINTS, _MOST_LONE = 8, 12, 40, 300
_FEWEST_SIZES = 4  # for single points to be worth a plot


class _Point(NamedTuple):
    """A row that has a time, at its value of the size that grows with the batch."""

    m: int
    us: float
    row: Row

    @property
    def tip(self) -> str:
        row = self.row
        gain = f", {ratio_text(row.ratio, row.estimated)}" if row.ratio else ""
        return f"{row.sizes}: {time_text(self.us, row.estimated)}{gain}"


class _Family(NamedTuple):
    """The rows that differ only in that size."""

    name: str
    detail: str
    axis: str
    points: list[_Point]


def plots_across(rows: Sequence[Row]) -> tuple[str, list[Markup]]:
    """The section's title and content. Families come in the order of their first rows."""
    families = _families(rows)
    axis = " or ".join(sorted({each.axis for each in families}))
    lines = [each for each in families if len(each.points) > 1]
    content = _speed_up(families, lines[:_HUES], axis)
    shown = lines[:_MOST_FAMILIES]
    if shown:
        key = legend([("before", "baseline"), ("hue0", "chosen kernel")])
        in_fours = len(shown) % 3 > 0 and len(shown) % 4 in (0, 3)
        cards = (_latency(each, 250 if in_fours else 340) for each in shown)
        content += [tag("h3", "Latency", key), tag("div", *cards, kind="cards" + " fours" * in_fours)]
    if len(shown) < len(lines):
        content.append(aside(f"Latency is plotted for the first {len(shown)} of {len(lines):,} families of shapes."))
    if any(len(each.points) > _MOST_POINTS for each in shown):
        content.append(aside(f"A line has at most {_MOST_POINTS} of its sizes, evenly chosen."))
    return f"Across {axis}", content


def _families(rows: Sequence[Row]) -> list[_Family]:
    families: dict[tuple[object, ...], _Family] = {}
    several_ops = len({row.entry.op for row in rows}) > 1
    for row in rows:
        if not (row.board and (us := row.us) and (axis := row.board.op.dynamic_axis)):
            continue
        first = row.entry.problems[0]
        key = row.entry.op, first.resized(**{axis: 0})
        if key not in families:
            fixed = " ".join([*(each for each in row.sizes.split() if not each.startswith(f"{axis}=")), row.dtype])
            name, *details = filter(None, (row.entry.layer, fixed, row.entry.op * several_ops))
            families[key] = _Family(name, " · ".join(details), axis, [])
        families[key].points.append(_Point(dict(first.sizes)[axis], us, row))
    for family in families.values():
        family.points.sort(key=lambda point: point.m)
    return list(families.values())


def _speed_up(families: Sequence[_Family], lines: Sequence[_Family], axis: str) -> list[Markup]:
    def compared(family: _Family) -> list[tuple[float, float, str]]:
        return [(each.m, each.row.ratio, each.tip) for each in family.points if each.row.ratio]

    drawn = [(each, evenly(points, _MOST_POINTS)) for each in lines if len(points := compared(each)) > 1]
    named = {id(each) for each, _ in drawn}
    others = [(point, _fill(each)) for each in families if id(each) not in named for point in compared(each)]
    lone = evenly(sorted(others, key=lambda each: each[0][1]), _MOST_LONE)
    everything = [*(point for _, points in drawn for point in points), *(point for point, _ in lone)]
    if not drawn and len({m for m, _, _ in everything}) < _FEWEST_SIZES:
        return []
    estimated = any(_fill(each) for each in families)
    x, y = Scale(m for m, _, _ in everything), Scale([1.0, *(ratio for _, ratio, _ in everything)], log_from=2.5)
    plot = Plot((1080, 290), x, y, axis, "speed-up over the baseline" + " (≈ estimated)" * estimated, "×")
    plot.level(1.0, "baseline", "before")
    for fill in ("", " hollow"):
        plot.dots((point for point, its in lone if its == fill), ("other" if drawn else "hue0") + fill)
    for hue, (family, some) in enumerate(drawn):
        plot.line((point[:2] for point in some), f"hue{hue}{_fill(family)}")
        plot.dots(some, f"hue{hue}{_fill(family)}", 3.5)
    names = [each.name for each, _ in drawn]
    if len(set(names)) < len(names):
        names = [f"{each.name} ({each.detail})" for each, _ in drawn]
    key = [(f"hue{hue}", name) for hue, name in enumerate(names)]
    key += [("other", "other shapes")] * bool(lone and drawn)
    thinned = f"{len(lone)} of {counted(len(others), 'single point')} are drawn, with the best and the worst."
    wide = tag("div", plot.svg(), kind="scroll wide")
    return [tag("figure", wide, legend(key)), *[aside(thinned)] * (len(lone) < len(others))]


def _latency(family: _Family, width: int) -> Markup:
    points, fill = evenly(family.points, _MOST_POINTS), _fill(family)
    before = [(each.m, us, "") for each in points if (us := each.row.outcome.before_us)]
    after = [(each.m, each.us, each.tip) for each in points]
    y = Scale((us for _, us, _ in (*before, *after)), from_zero=True)
    plot = Plot((width, 180), Scale(each.m for each in points), y, family.axis, "≈ µs, estimated" if fill else "µs")
    for kind, some in (("before", before), ("hue0", after)):
        plot.line((each[:2] for each in some), kind + fill)
        plot.dots(some, kind + fill)
    return tag("figure", tag("figcaption", tag("b", family.name), tag("small", family.detail)), plot.svg())


def _fill(family: _Family) -> str:
    return " hollow" * family.points[0].row.estimated
