"""What AITER would run for a call, given some rows, and why."""

from collections.abc import Container, Hashable, Iterable, Iterator
from functools import cache
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from engine.dialect import Dialect
from engine.model import Candidate, Problem, TableRow
from engine.tables.format import TableFormat
from engine.tables.reader import Reader

_MOST_PADDED = 2**17


class Run(NamedTuple):
    """What AITER runs for one problem."""

    problem: Problem
    candidate: Candidate | None  # None for a kernel that is not built here
    row: TableRow | None  # that gives the kernel; None for AITER's default
    split_row: TableRow | None  # that gives splitK

    @property
    def split_k(self) -> int:
        return self.split_row.choice.split_k if self.split_row else 0

    @property
    def how(self) -> Literal["exact", "padded", "default"]:
        return "default" if self.row is None else "exact" if self.row.problem.sizes == self.problem.sizes else "padded"

    @property
    def line(self) -> int | None:
        """Of the row that gives the kernel, if that is in the table in hand."""
        return self.row.line if self.row and not self.row.file else None

    @property
    def kernel(self) -> str:
        if self.candidate:
            instance = self.candidate.instance
            name = "the decode kernel" if instance.kernel_id is None else f"kernel {instance.label}"
        else:
            name = (
                f"{self.row.choice.backend}'s {self.row.choice.name}" if self.row else "a kernel that is not built here"
            )
        return name + (f" with splitK {self.split_k}" if self.split_k else "")

    @property
    def why(self) -> str:
        row, lender = self.row, self.split_row
        lent = ""
        if lender and not (row and (row.line, row.file) == (lender.line, lender.file)):
            lent = f"; splitK comes from {lender.place}, at {_sizes_apart(lender.problem, self.problem) or 'this size'}"
        if row is None:
            return f"no row, so the default heuristic{lent}"
        padded = _sizes_apart(row.problem, self.problem)
        found = f"padded to {padded}, the row on {row.place}" if padded else f"the exact row on {row.place}"
        return found + (f" (tuned for {row.problem.dtype})" if row.problem.dtype != self.problem.dtype else "") + lent

    def __str__(self) -> str:
        return f"{self.problem} runs {self.kernel}: {self.why}"


class Lookup:
    """AITER's lookup over the rows of one GPU."""

    def __init__(self, reader: Reader, rows: Iterable[TableRow] = ()) -> None:
        self.reader, self._form, self._dialect = reader, reader.form, reader.dialect
        self._kernels: dict[Hashable, TableRow] = {}
        self._splits: dict[Hashable, TableRow] = {}
        self.add_below(rows)

    def add_below(self, rows: Iterable[TableRow]) -> None:
        """Add rows for the keys that have none yet, as shipped rows lie below the user's."""
        form, dialect, ordered = self._form, self._dialect, list(rows)
        for row in ordered if form.first_row_wins else reversed(ordered):
            if (key := form.kernel_key(row.problem, dialect)) is not None:
                self._kernels.setdefault(key, row)
                self._splits.setdefault(form.row_key(row.problem, dialect), row)

    def exact_row(self, problem: Problem) -> TableRow | None:
        row = self._kernels.get(self._form.kernel_key(problem, self._dialect))
        if row and row.problem != problem:  # a line with no dtype is a row for each
            twin = self._splits.get(self._form.row_key(problem, self._dialect))
            if twin and (twin.line, twin.file) == (row.line, row.file) and twin.problem == problem:
                return twin
        return row

    def find(self, problem: Problem) -> Run:
        row = next(filter(None, map(self.exact_row, self._form.lookups(problem, self._dialect))), None)
        keys = self._form.split_k_keys(problem, self._dialect)
        split_row = row if keys is None else next(filter(None, map(self._splits.get, keys)), None)
        if row:
            named = self.reader.candidate(row.choice)
            instance = named.instance if named else None
        else:
            instance = self.reader.default_kernel(problem)
        split_k = split_row.choice.split_k if split_row else 0
        return Run(problem, Candidate(instance, split_k) if instance else None, row, split_row)

    def captures(self, size: Problem, problem: Problem, new: Container[Hashable] = ()) -> bool:
        """Whether `size` would take its kernel from a row for `problem`. `new` has the `kernel_key`s of new rows."""
        for tried in self._form.lookups(size, self._dialect):
            if tried == problem:
                return True
            if self.exact_row(tried) or self._form.kernel_key(tried, self._dialect) in new:
                break
        return False

    def captured(self, problem: Problem, new: Container[Hashable] = ()) -> Iterator[Problem]:
        """The other sizes that would take their kernel from a row for `problem`, smallest first.

        These are the ends of each range in which AITER's padding and its default kernel stay the same.
        """
        for span in served_spans(self._form, self._dialect, problem):
            sizes = (problem.resized(**{self._form.axis: each}) for each in span)
            size = next((each for each in sizes if not self._has_own_row(each, new)), None)
            if size and self.captures(size, problem, new):
                yield size

    def _has_own_row(self, size: Problem, new: Container[Hashable]) -> bool:
        found = self.exact_row(size) or self._form.kernel_key(size, self._dialect) in new
        return bool(found) and size in self._form.lookups(size, self._dialect)


def served_spans(form: TableFormat, dialect: Dialect, problem: Problem) -> list[range]:
    """The other sizes for which AITER may try the problem's row, in ranges that it treats alike."""
    own = dict(problem.sizes).get(form.axis)
    if own is None:
        return []

    def tries(size: int) -> bool:
        return problem in form.lookups(problem.resized(**{form.axis: size}), dialect)

    below = []
    if own > 1 and tries(own - 1):
        spans = (range(span.start, min(span.stop, own)) for span in reversed(_spans()) if span.start < own)
        below = list(takewhile(lambda span: tries(span.start), spans))
    above = [range(size, size + 1) for size in (own + 1, 2 * own) if tries(size)] if tries(own + 1) else []
    return [*reversed(below), *above]


@cache
def _spans() -> list[range]:
    """AITER pads to these steps, and its defaults change at a step or just after one."""
    steps = (*range(17), *range(32, 256, 16), *range(256, 1024, 32), *range(1024, 4096, 64), *range(4096, 8192, 128))
    edges = (*steps, *range(8192, _MOST_PADDED + 1, 1024))
    spans = (span for low, high in pairwise(edges) for span in (range(low + 1, high), range(high, high + 1)))
    return [span for span in spans if span]


def _sizes_apart(row: Problem, problem: Problem) -> str:
    return ", ".join(f"{name} = {size}" for name, size in row.sizes if (name, size) not in problem.sizes)
