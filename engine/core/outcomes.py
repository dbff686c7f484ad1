"""What a bundle does for each entry of a workload."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from engine.core.model import Source
from engine.core.workload import Audited

Fate = Literal["written", "kept", "held back", "failed", "unsupported"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """An entry's fate. Its two times are of one call, and are either both None or were found alike in one session."""

    audited: Audited
    fate: Fate
    reason: str = ""  # for every fate but `written`
    kernel: str = ""  # the one that is written
    today: str = ""  # the kernel that `before_us` is of
    before_us: float | None = None
    after_us: float | None = None  # `before_us` again, unless the entry is written
    source: Source | None = None  # of those two


def count_fates(outcomes: Iterable[Outcome]) -> dict[Fate, int]:
    """Every fate, in the usual order, with how many have it."""
    counts = Counter(each.fate for each in outcomes)
    return {fate: counts[fate] for fate in get_args(Fate)}


def has_gaps(outcomes: Iterable[Outcome]) -> bool:
    """Whether an entry that could have had a row is left without one."""
    return any(each.fate in ("held back", "failed") for each in outcomes)
