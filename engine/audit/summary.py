"""An audit as rows of a table, by layer, and in one sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from engine.audit.times import weight
from engine.core.model import Problem
from engine.core.text import counted
from engine.core.workload import Audited, Entry, State, layer_calls
from engine.shapes.workload import group_of

COLUMNS = ("op", "layer", "sizes", "dtype", "calls", "state", "kernel", "us", "share")


def shared_problem(entry: Entry) -> Problem:
    """The entry's dtype, with the sizes that all of its problems have, so a stage is none."""
    first, *others = entry.problems or [Problem((), "")]
    return Problem(tuple(size for size in first.sizes if all(size in each.sizes for each in others)), first.dtype)


def row_of(found: Audited) -> dict[str, str]:
    """The cells under `COLUMNS`."""
    entry, shared = found.entry, shared_problem(found.entry)
    cells = (
        *(entry.op, entry.layer, " ".join(f"{name}={size}" for name, size in shared.sizes), shared.dtype),
        *("" if entry.calls is None else str(entry.calls), found.state, found.kernel),
        *("" if found.us is None else str(round(found.us, 4)), "" if found.share is None else f"{found.share:.6f}"),
    )
    return dict(zip(COLUMNS, cells, strict=True))


@dataclass(frozen=True)
class Group:
    """The entries of one layer that have one op and one dtype."""

    layer: str
    op: str
    dtype: str
    members: Sequence[Audited]

    @property
    def calls(self) -> int | None:
        return layer_calls(each.entry for each in self.members)

    @property
    def us(self) -> float:
        """Of all its calls."""
        return sum(map(weight, self.members))

    @property
    def share(self) -> float:
        return sum(each.share or 0 for each in self.members)

    @property
    def sources(self) -> list[str]:
        return sorted({each.source for each in self.members if each.source}, reverse=True)

    @property
    def by_state(self) -> dict[State, list[Audited]]:
        return by_state(self.members)


def by_state(audited: Sequence[Audited]) -> dict[State, list[Audited]]:
    found = {state: [each for each in audited if each.state == state] for state in get_args(State)}
    return {state: members for state, members in found.items() if members}


def groups(audited: Sequence[Audited]) -> list[Group]:
    """The heaviest first."""
    members: dict[tuple[str, str, str], list[Audited]] = {}
    for each in audited:
        entry = each.entry
        members.setdefault((group_of(entry), entry.op, "".join(p.dtype for p in entry.problems[:1])), []).append(each)
    return sorted((Group(*key, some) for key, some in members.items()), key=lambda group: -group.us)


def disagreement(audited: Sequence[Audited]) -> str:
    """A warning if a server missed rows that the audit finds; else empty."""
    count = sum(each.entry.missed and each.state in ("tuned", "padded") for each in audited)
    cause = "the server ran with another AITER, GPU or table. To audit what it has, pass its --aiter DIR"
    return f"This AITER has rows for {count:,} of the logged misses, so {cause}." if count else ""


def headline(audited: Sequence[Audited]) -> str:
    """Such as `19 problems: 12 tuned (62% of the time), 7 untuned (38%).`"""
    parts: list[str] = []
    for state, members in by_state(audited).items():
        share = sum(each.share or 0 for each in members)
        of_what = " of the time" * (not any("%" in part for part in parts))
        parts.append(f"{len(members):,} {state}" + f" ({share:.0%}{of_what})" * bool(share))
    return f"{counted(len(audited), 'problem')}: {', '.join(parts)}."
