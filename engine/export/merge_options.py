"""The options and the outcome of a merge, of tables or of Triton configs."""

from dataclasses import dataclass
from pathlib import Path

from engine.core.model import Target
from engine.tables.table import NOISE_PCT


@dataclass(frozen=True)
class MergeOptions:
    """The options of `merge`."""

    target: Target | None = None  # for rows whose header names no GPU
    dtype: str | None = None  # likewise
    op: str | None = None  # for tables that do not tell theirs
    aiter: Path | None = None  # the tree that is deployed, if it is not the installed one
    over_shipped: bool = False  # make the output anew: these rows, and that tree's for the keys that they leave
    min_gain_pct: float = NOISE_PCT
    force: bool = False  # measured rows go in even where they may be slower
    preview: bool = False


@dataclass(frozen=True)
class Merged:
    """What a merge did. It counts against AITER's shipped tables if they take part, else against the first table."""

    rows: int
    added: int
    replaced: tuple[str, ...]  # which row gave way to which
    passed_over: tuple[str, ...]  # rows that gave way to what was there, and why
    left_out: tuple[str, ...]  # rows that would break AITER or mark a failure, and why
    notes: tuple[str, ...]
    changed: bool
    backup: Path | None
    unit: str = "rows"  # of what it counts

    @property
    def summary(self) -> str:
        counts = f"{self.added:,} added, {len(self.replaced):,} replaced, {len(self.passed_over):,} passed over"
        return f"{self.rows:,} {self.unit}: {counts}, {len(self.left_out):,} left out"

    @property
    def account(self) -> dict[str, tuple[str, ...]]:
        return {"replaced": self.replaced, "passed over": self.passed_over, "left out": self.left_out}
