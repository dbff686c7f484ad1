"""What a bundle does for each entry of a workload."""

from dataclasses import dataclass
from typing import Literal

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
