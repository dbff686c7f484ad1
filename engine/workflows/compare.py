"""Two sets of timings compared: sessions, tuned tables or lists of every result."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TextIO, get_args

from engine.core.errors import MissingOption, UserError
from engine.core.model import Target
from engine.export.listings import inert_text
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.table import Key
from engine.workflows.timings import TARGET_COLUMNS, Timing, TimingSet, projection, short_dtype

Verdict = Literal["faster", "slower", "undecided"]
_ABSENT = Timing(gap="has no row")


@dataclass(frozen=True)
class Pair:
    """One shape's two timings, and the verdict on them."""

    key: Key
    a: Timing
    b: Timing
    verdict: Verdict  # on B
    reason: str  # why it is undecided

    @property
    def speedup(self) -> float | None:
        return self.a.us / self.b.us if self.a.us and self.b.us else None


@dataclass(frozen=True)
class Comparison:
    """The outcome of comparing two sets of timings."""

    columns: tuple[str, ...]  # of each pair's key
    pairs: tuple[Pair, ...]
    notes: tuple[str, ...]

    @property
    def slower(self) -> int:
        return sum(pair.verdict == "slower" for pair in self.pairs)

    @property
    def summary(self) -> str:
        counts = Counter(pair.verdict for pair in self.pairs)
        lone = sum(_ABSENT in (pair.a, pair.b) for pair in self.pairs)
        told = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in get_args(Verdict))
        return told + (f" ({lone:,} of them in only one of the two)" if lone else "")


def compare(a: TimingSet, b: TimingSet, target: Target | None = None, dtype: str | None = None) -> Comparison:
    """Compare B with A, on the rows for this target and dtype if given.

    Where each set is of one GPU, or of one dtype, and they differ in it, the shapes are matched across it.
    """
    wanted = {"gfx": target.gfx, "cu_num": str(target.cu_num)} if target else {}
    a, b = (_only(timing_set, wanted | ({DTYPE_COLUMN: short_dtype(dtype)} if dtype else {})) for timing_set in (a, b))
    columns, notes = [name for name in a.columns if name in b.columns], [*filter(None, dict.fromkeys((a.note, b.note)))]
    if not set(columns) - {*TARGET_COLUMNS, DTYPE_COLUMN, "dtype"}:
        raise UserError(f"{b.name}: its shapes are not of the same kind as those of {a.name}")
    if a.table and b.table and a.table != b.table:
        notes.append(f"These are different ops: A is like {a.table}.csv, and B like {b.table}.csv.")
    for names in (TARGET_COLUMNS, (DTYPE_COLUMN,)):
        shared = [name for name in names if name in columns]
        left, right = (set(map(projection(timing_set, shared), timing_set.timings)) for timing_set in (a, b))
        if len(left) == len(right) == 1 and left != right:
            columns = [name for name in columns if name not in shared]
            notes.append(f"A is {'/'.join(*left)} and B is {'/'.join(*right)}.")
    first, second = _keyed(a, columns, b), _keyed(b, columns, a)
    pairs = (judge(key, first.get(key, _ABSENT), second.get(key, _ABSENT)) for key in first | second)
    return Comparison(tuple(columns), tuple(pairs), tuple(notes))


def judge(key: Key, a: Timing, b: Timing) -> Pair:
    if a.us is None or b.us is None:
        gaps = (f"{name} {timing.gap}" for name, timing in (("A", a), ("B", b)) if timing.us is None)
        return Pair(key, a, b, "undecided", "; ".join(gaps))
    if a.by_events != b.by_events:
        return Pair(key, a, b, "undecided", "one was timed with events, and the other by the profiler")
    if abs(a.us - b.us) <= max(a.noise_us, b.noise_us):
        return Pair(key, a, b, "undecided", "within noise")
    return Pair(key, a, b, "faster" if b.us < a.us else "slower", "")


def _only(timing_set: TimingSet, wanted: Mapping[str, str]) -> TimingSet:
    cells = {name: cell for name, cell in wanted.items() if name in timing_set.columns}
    if not cells:
        return timing_set
    project, values = projection(timing_set, cells), tuple(cells.values())
    timings = {key: timing for key, timing in timing_set.timings.items() if project(key) == values}
    if not timings:
        raise UserError(f"{timing_set.name}: has no rows for {'/'.join(values)}")
    return replace(timing_set, timings=timings)


def _keyed(timing_set: TimingSet, columns: Sequence[str], other: TimingSet) -> dict[Key, Timing]:
    extra = [name for name in timing_set.columns if name not in other.columns]
    timings = timing_set.timings.items()
    if "_tag" in extra:  # a tagged row is a fallback for the plain one, which is all that the other set has
        timings = {key: timing for key, timing in timings if not key[timing_set.columns.index("_tag")]}.items()
    project = projection(timing_set, columns)
    keyed = {project(key): timing for key, timing in timings}
    if len(keyed) < len(timings):
        cause = f"{timing_set.name}: its rows differ in {', '.join(extra)}, which {other.name} does not record"
        if timing_set.table and other.table and timing_set.table != other.table:
            cause = f"these are tables of different ops, and {cause}"
        if {*extra} & {*TARGET_COLUMNS, DTYPE_COLUMN}:
            raise MissingOption(cause, "GPU or the dtype", "choose with --gpu or --dtype")
        raise UserError(cause)
    return keyed


def write_comparison(stream: TextIO, comparison: Comparison) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow((*comparison.columns, "a_kernel", "b_kernel", "a_us", "b_us", "speedup", "verdict", "reason"))
    inert = cache(inert_text)
    for pair in comparison.pairs:
        timings = (timing and round(timing, 4) for timing in (pair.a.us, pair.b.us, pair.speedup))
        writer.writerow((*map(inert, (*pair.key, pair.a.kernel, pair.b.kernel)), *timings, pair.verdict, pair.reason))
