"""The gain of a bundle over some of its entries."""

from collections.abc import Iterable
from typing import NamedTuple

from engine.core.model import Source
from engine.core.outcomes import Outcome
from engine.search.speedup import Speedup, TotalSpeedup
from engine.shapes.workload import group_of


class Gain(NamedTuple):
    """The time of all the calls of some entries, before and after. An entry with no count stands for one call."""

    before_us: float
    after_us: float
    ratio: float
    entries: int
    weighted: bool  # by calls; else none has a count, and `ratio` is the geometric mean
    source: Source

    def __str__(self) -> str:
        basis = "weighted by calls" if self.weighted else "as a geometric mean, since the input counts no calls"
        return f"{self.ratio:.2f}× {self.source}, {basis}"


def gain_of(outcomes: Iterable[Outcome]) -> Gain | None:
    """Over the outcomes that have times, written or not. If any is measured, the estimated ones take no part."""
    timed = [each for each in outcomes if each.source]
    source: Source = "measured" if any(each.source == "measured" for each in timed) else "estimated"
    total, before, after = TotalSpeedup(), 0.0, 0.0
    for each in timed:
        if each.source == source and each.before_us and each.after_us:
            calls = each.audited.entry.expected_calls
            total.add(Speedup(each.before_us, each.after_us), calls)
            weight = 1 if calls is None else calls
            before, after = before + weight * each.before_us, after + weight * each.after_us
    return Gain(before, after, total.ratio, total.rows, total.weighted, source) if total.ratio else None


def by_layer(outcomes: Iterable[Outcome]) -> dict[tuple[str, str], list[Outcome]]:
    """The outcomes of each layer and op."""
    layers: dict[tuple[str, str], list[Outcome]] = {}
    for each in outcomes:
        layers.setdefault((group_of(each.audited.entry), each.audited.entry.op), []).append(each)
    return layers


def time_in_words(us: float) -> str:
    value, unit = (us / 1e6, "s") if us >= 1e6 else (us / 1e3, "ms") if us >= 1e3 else (us, "µs")
    return f"{value:,.2f} {unit}"
