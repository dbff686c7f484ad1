"""The list of shapes to sweep, as plain data."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations
from pathlib import Path

from engine.core.errors import UserError
from engine.core.model import Problem, Target
from engine.ops.base import Op
from engine.shapes.read import MOST_SHAPES, Shapes, read_shapes
from workbench.ui.shapes.line import Line
from workbench.ui.support.text import stem

Entry = tuple[Problem, int | None]  # with its count of calls; a shape that names no dtype has an empty one


@dataclass(eq=False)
class ShapeList:
    """Shapes with their call counts. Each change returns a new list, so a long one can be made in the background."""

    op: Op
    dtype: str  # for the entries that name none
    examples: bool = False
    notices: Sequence[str] = ()  # about the change that made it
    entries: dict[Problem, int | None] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    rows: dict[Problem, int] = field(default_factory=dict)
    lines: list[Line] = field(default_factory=list)  # of the table, where a MoE layer's stages share one
    places: dict[Line, int] = field(default_factory=dict)
    calls: dict[Problem, int] = field(default_factory=dict)
    unnamed: int = 0  # entries that follow the selector
    _varying: set[int] = field(default_factory=set)
    _unequal: set[tuple[int, int]] = field(default_factory=set)  # of the pairs of sizes with one stem

    def of(self, entries: Iterable[Entry], notices: Sequence[str] = ()) -> ShapeList:
        """Another list for the same op and dtype. Of two counts for one entry, the later holds."""
        unique: dict[Problem, int | None] = {}
        for entry, calls in entries:
            unique[entry] = unique.get(entry) if calls is None else calls
        if len(unique) > MOST_SHAPES:
            raise UserError(f"That would make more than {MOST_SHAPES:,} shapes: split them over several sweeps.")
        made = ShapeList(self.op, self.dtype, notices=notices)
        made.extend(unique.items())
        return made

    def of_files(self, paths: Sequence[Path], target: Target | None) -> ShapeList:
        entries, shapes = read_entries(lambda dtype: read_shapes(paths, self.op, dtype, target), self.op)
        return self.of(entries, [brief(notice, paths) for notice in shapes.notices])

    def plus(self, entries: Iterable[Entry]) -> ShapeList:
        return self.of(entry for some in (self.entries.items(), entries) for entry in some)

    def without(self, lines: Container[Line]) -> ShapeList:
        return self.of(each for each in self.entries.items() if Line.of(self.op, self.resolve(each[0])) not in lines)

    def retargeted(self, op: Op, dtype: str) -> ShapeList:
        """The shapes that this op, which has the same sizes, can take."""
        if (op, dtype) == (self.op, self.dtype):
            return self
        fitting = (each for each in self.entries.items() if op is self.op or each[0].dtype in ("", *op.dtypes))
        made = ShapeList(op, dtype).of(fitting)
        made.examples = self.examples
        return made

    def extend(self, entries: Iterable[Entry]) -> None:
        """Add entries to this very list, which is safe only while no other thread reads it."""
        for entry, calls in entries:
            if entry in self.entries:
                continue
            self.entries[entry] = calls
            self.unnamed += not entry.dtype
            problem = self.resolve(entry)
            if self.rows.setdefault(problem, len(self.problems)) == len(self.problems):
                self.problems.append(problem)
                if self.places.setdefault(line := Line.of(self.op, problem), len(self.lines)) == len(self.lines):
                    self.lines.append(line)
            if calls is not None:
                self.calls[problem] = self.calls.get(problem, 0) + calls
            if len(problem.sizes) > len(self.op.schema.columns):
                first = self.problems[0].sizes
                self._varying.update(at for at, size in enumerate(problem.sizes) if size != first[at])
                shape = problem.shape
                self._unequal.update(pair for pair in _same_stem(self.op.sizes) if shape[pair[0]] != shape[pair[1]])

    def resolve(self, entry: Problem) -> Problem:
        return entry if entry.dtype else Problem(entry.sizes, self.dtype)

    @property
    def constant(self) -> list[int]:
        """The indices of the sizes that need no column: a file may omit them, and every row has the same value."""
        needed = self.op.schema.columns
        return [at for at, name in enumerate(self.op.sizes) if name not in needed and at not in self._varying]

    @property
    def folded(self) -> list[int]:
        """The indices of the hidden sizes: the constant ones, and those that always equal another."""
        return sorted({*self.constant, *(second for _, second in self._equal_pairs())})

    def title(self, at: int) -> str:
        """A size's heading. One that stands for several equal sizes takes their stem, such as `pad`."""
        name = self.op.sizes[at]
        related = {pair for pair in _same_stem(self.op.sizes) if at in pair and self._varying.issuperset(pair)}
        return stem(name) if related and related <= self._equal_pairs() else name

    def _equal_pairs(self) -> set[tuple[int, int]]:
        return {pair for pair in _same_stem(self.op.sizes) if self._varying.issuperset(pair)} - self._unequal


@cache
def _same_stem(sizes: tuple[str, ...]) -> list[tuple[int, int]]:
    return [(a, b) for a, b in combinations(range(len(sizes)), 2) if stem(sizes[a]) == stem(sizes[b])]


def uncounted(problems: Iterable[Problem]) -> Iterable[Entry]:
    return ((problem, None) for problem in problems)


def read_entries(read: Callable[[str], Shapes], op: Op) -> tuple[list[Entry], Shapes]:
    """Read under two default dtypes: the shapes that come out differently are those that name none."""
    first = read(op.dtypes[0])
    if len(op.dtypes) == 1:
        return [(Problem(each.sizes, ""), first.calls.get(each)) for each in first.problems], first
    last = read(op.dtypes[-1])
    entries = [*_entries(first, last), *_entries(last, first)]
    return entries, replace(first, notices=tuple(notice for notice in first.notices if notice in last.notices))


def brief(notice: str, paths: Sequence[Path]) -> str:
    """The notice with only the file's name instead of its path."""
    return next((path.name + notice[len(str(path)) :] for path in paths if notice.startswith(f"{path}:")), notice)


def _entries(shapes: Shapes, other: Shapes) -> Iterable[Entry]:
    named = set(other.problems)
    for problem in shapes.problems:
        calls, others = shapes.calls.get(problem), other.calls.get(problem)
        if problem not in named:
            yield Problem(problem.sizes, ""), calls
        elif calls is None or calls == others:
            yield problem, calls
        elif calls > (others or 0):  # the same shape is also on a row that names no dtype
            yield from ((problem, others), (Problem(problem.sizes, ""), calls - (others or 0)))
