"""How the report writes its figures, and chooses what to show of too many. An estimate is marked ≈."""

from collections.abc import Sequence
from typing import TypeVar

from engine.report.gains import time_in_words

T = TypeVar("T")
NONE = "–"


def ratio_text(ratio: float | None, estimated: bool) -> str:
    return f"{'≈ ' * estimated}{ratio:.2f}×" if ratio else NONE


def time_text(us: float | None, estimated: bool) -> str:
    return f"{'≈ ' * estimated}{time_in_words(us)}" if us else NONE


def evenly(items: Sequence[T], most: int) -> Sequence[T]:
    """At most `most` of the items, evenly spaced from the first to the last."""
    if len(items) <= most:
        return items
    return [items[round(at * (len(items) - 1) / (most - 1))] for at in range(most)]
