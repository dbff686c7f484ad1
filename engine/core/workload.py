"""A workload: the problems of a deployment, of any ops, each with its layer and its calls."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from engine.core.model import Problem, Target

State = Literal["tuned", "padded", "untuned", "broken", "unsupported"]
TimeSource = Literal["trace", "table", "estimate", ""]


@dataclass(frozen=True, slots=True)
class Entry:
    """One call that a deployment makes, and so one row of a table. A workload has each once."""

    op: str  # for an entry that is `unsupported`, what its source calls it
    problems: tuple[Problem, ...]  # one, or the parts of a row that run in turn, such as a MoE layer's two stages
    layer: str = ""  # such as qkv_proj; several are joined by commas
    calls: int | None = None  # None if its source does not count them
    traced_us: float | None = None  # the mean time of a call on the card that was traced
    unsupported: str = ""  # why no op of ours can tune it. It then has problems only as far as its sizes are known.
    missed: bool = False  # a server has logged that it found no row for it
    step: int = 0  # for a model's layer, the M of the step that makes its calls; else 0
    chance: float = 1.0  # that a server makes this call, where a model's layer has alternative keys

    @property
    def expected_calls(self) -> float | None:
        """What it weighs in a total. The alternatives of a layer share that layer's calls."""
        return None if self.calls is None else self.calls * self.chance


def layer_calls(entries: Iterable[Entry]) -> int | None:
    """The calls of one layer's entries. A model's are those of one step, whatever its M and whichever key it uses."""
    certain: Counter[int] = Counter()
    alternative: Counter[int] = Counter()
    for each in entries:
        if each.calls is not None and each.chance < 1:
            alternative[each.step] = max(alternative[each.step], each.calls)
        elif each.calls is not None:
            certain[each.step] += each.calls
    if not certain and not alternative:
        return None
    certain.update(alternative)
    return certain.pop(0, 0) + max(certain.values(), default=0)


def joint_chance(entries: Iterable[Entry]) -> float:
    """The chance of one entry that stands for all of these, and has the sum of their calls."""
    counts = [(each.calls or 1, each.chance) for each in entries]
    return sum(calls * chance for calls, chance in counts) / sum(calls for calls, _ in counts)


@dataclass(frozen=True)
class Workload:
    """What was read from a deployment's files."""

    entries: tuple[Entry, ...]
    name: str = ""  # such as `DeepSeek-V3, TP 8`, or a file's name
    target: Target | None = None  # the GPU that the files name
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Audited:
    """What the AITER in use does with an entry today."""

    entry: Entry
    state: State
    kernel: str = ""
    us: float | None = None  # of one call
    source: TimeSource = ""
    share: float | None = None  # of the workload's time, from 0 to 1
    reason: str = ""  # why it is broken or unsupported, or whose row it is padded to
