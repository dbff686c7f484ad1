"""What AITER would run for a call, given some rows, and why."""

from bisect import bisect_left
from collections.abc import Container, Hashable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from engine.core.dialect import Dialect, Trait
from engine.core.model import Candidate, Problem, TableRow
from engine.tables.format import Launch, TableFormat
from engine.tables.gemm_format import GemmFormat
from engine.tables.loading import Loaded
from engine.tables.reader import Reader

_MOST_PADDED = 2**17
_BACKENDS = {"ck": "CK", "cktile": "CK Tile", "asm": "assembly", "flydsl": "FlyDSL", "triton": "Triton"}


class Run(NamedTuple):
    """What AITER runs for one problem."""

    problem: Problem
    candidate: Candidate | None  # None for a kernel that is not built here
    row: TableRow | None  # that gives the kernel; None for AITER's default
    split_row: TableRow | None  # that gives splitK
    launch: Launch
    aiter: str  # its name in messages
    refusal: str = ""  # why the kernel refuses the problem, if that was asked

    @property
    def fails(self) -> bool:
        """Whether the call raises."""
        return bool(self.launch.error or self.refusal)

    @property
    def split_k(self) -> int:
        return self.split_row.choice.split_k if self.split_row else 0

    @property
    def how(self) -> Literal["exact", "padded", "default"]:
        return "default" if self.row is None else "exact" if self.row.problem.sizes == self.problem.sizes else "padded"

    @property
    def line(self) -> int | None:
        """The line of the row that gives the kernel, if that row is in the table being checked."""
        return self.row.line if self.row and not self.row.file else None

    @property
    def kernel(self) -> str:
        launch, instance = self.launch, self.launch.instance
        if launch.error:
            return "nothing"
        backend = _BACKENDS.get(launch.backend, launch.backend)
        if instance and launch.backend not in ("triton", "torch"):
            name = "the decode kernel" if instance.kernel_id is None else f"kernel {instance.label}"
        elif launch.name:
            name = f"{backend}'s {launch.name}"
        else:
            name = f"a kernel that {backend} chooses" if backend else "a kernel that is not built here"
        if self.split_k:
            return f"{name} with splitK {self.split_k}"
        return name + f" with K split {launch.splits} ways" * (launch.splits > 1)

    @property
    def why(self) -> str:
        row, lender, launch = self.row, self.split_row, self.launch
        if launch.error:
            return f"{self.aiter} raises, since {launch.error}"
        if row is None:
            found = "no row that it can use" if launch.note else "no row"
            parts = [f"{found}, so the default heuristic"]
        else:
            padded = _sizes_apart(row.problem, self.problem)
            found = f"padded to {padded}, the row on {row.where}" if padded else f"the exact row on {row.where}"
            parts = [found + f" (tuned for {row.problem.dtype})" * (row.problem.dtype != self.problem.dtype)]
        if lender and not (row and (row.line, row.file) == (lender.line, lender.file)):
            size = _sizes_apart(lender.problem, self.problem) or "this size"
            parts.append(f"splitK comes from {lender.where}, at {size}")
        refused = self.refusal and f"the kernel refuses the shape, as {self.refusal}, so {self.aiter} raises"
        return "; ".join(filter(None, (*parts, launch.note, refused)))

    def __str__(self) -> str:
        return f"{self.problem} {'fails' if self.launch.error else f'runs {self.kernel}'}: {self.why}"


class Lookup:
    """AITER's lookup over the rows of one GPU."""

    def __init__(self, reader: Reader, rows: Iterable[TableRow] = (), loaded: Loaded | None = None) -> None:
        """`loaded` tells what else there is to know of the tables that the rows come from."""
        self.reader, self._form, self._dialect = reader, reader.form, reader.dialect
        self._loaded = loaded or Loaded([])
        self._kernels: dict[Hashable, TableRow] = {}  # by `kernel_key`
        self._keyed: dict[Hashable, TableRow] = {}  # by `row_key`, as Python has them
        self._built: dict[Hashable, TableRow] = {}  # by back end and sizes, as a GEMM's C++ has them
        self.add_below(rows)

    def add_below(self, rows: Iterable[TableRow]) -> None:
        """Add rows for the keys that have none yet, as shipped rows lie below the user's."""
        form, dialect, reader, ordered = self._form, self._dialect, self.reader, list(rows)
        by_shape = isinstance(form, GemmFormat) and Trait.NAME_PER_CALL not in dialect.traits
        skips = Trait.SKIPS_UNKNOWN_KERNELS in dialect.traits
        for row in ordered if form.first_row_wins else reversed(ordered):
            if (row.file, row.line) not in self._loaded.unmatched:
                self._kernels.setdefault(form.kernel_key(row.problem, dialect), row)
                self._keyed.setdefault(form.row_key(row.problem, dialect), row)
            if by_shape and (not skips or reader.is_built(row.choice)):
                self._built.setdefault((reader.module_of(row.choice), row.problem.sizes), row)

    def exact_row(self, problem: Problem) -> TableRow | None:
        return self._for(problem, self._kernels.get(self._form.kernel_key(problem, self._dialect)))

    def find(self, problem: Problem) -> Run:
        if self._loaded.error:
            return self._failure(problem, self._loaded.error)
        if isinstance(self._form, GemmFormat):
            return self._find_gemm(self._form, problem)
        row = next(filter(None, map(self._taken, self._form.lookups(problem, self._dialect))), None)
        if row and self._loaded.row_error:
            return self._failure(problem, self._loaded.row_error)
        cells = self._loaded.cells.get((row.file, row.line)) if row else None
        launch = self._form.launch(self.reader, problem, row, cells)
        candidate = Candidate(launch.instance, row.choice.split_k if row else 0) if launch.instance else None
        return Run(problem, candidate, row, row, launch, self._dialect.aiter)

    def _taken(self, problem: Problem) -> TableRow | None:
        """The problem's exact row, unless AITER passes over it."""
        row = self.exact_row(problem)
        return None if row and self._form.passes_over(row.choice, self._dialect) else row

    def _find_gemm(self, form: GemmFormat, problem: Problem) -> Run:
        dialect = self._dialect
        keys = (form.row_key(each, dialect) for each in form.python_sizes(problem, dialect))
        found = next(filter(None, map(self._keyed.get, keys)), None)
        backend, note = form.route(found.choice, dialect) if found else (form.default_backend, "")
        if found and (why := self._loaded.row_error or form.row_error(found.choice, dialect)):
            return self._failure(problem, f"{why} ({found.where})")
        if found and backend == "flydsl" and (named := self.reader.candidate(found.choice)):  # Python passes the name
            return Run(problem, named, found, None, Launch(backend, found.choice.name, named.instance), dialect.aiter)
        if backend not in dialect.backends or backend == "flydsl":
            return Run(problem, None, found, found, Launch(backend, found.choice.name if found else ""), dialect.aiter)
        if why := self._loaded.build_errors.get(backend, ""):
            return self._failure(problem, f"the op's module does not build: {why}")
        routed = found if found and (not note or not dialect.routes) else None
        if Trait.NAME_PER_CALL in dialect.traits:
            row = routed
        else:
            tried = form.lookups(problem, dialect)
            row = next(filter(None, (self._for(each, self._built.get((backend, each.sizes))) for each in tried)), None)
        lender = routed if backend in dialect.split_k else None
        split_k = lender.choice.split_k if lender else 0
        if row:
            named = self.reader.candidate(row.choice._replace(backend=backend))
            instance = named.instance if named else None
        else:
            default = self.reader.default_kernel(problem) or self.reader.named(form.fallback_name)
            instance = default if backend == "ck" else None
            if backend == "ck" and self.reader.instances and not instance:
                return self._failure(problem, "no row serves the shape, and it has no default kernel for it")
        name = instance.name if instance else row.choice.name if row else ""
        launch = Launch(
            backend, name, instance, 1 << min(split_k, 31), (note and found and f"{note} ({found.where})") or ""
        )
        # A row of another back end is not ours to race, though an AITER that lacks that back end runs its id on CK.
        ours = instance if row is None or row.choice.backend == backend else None
        return Run(problem, Candidate(ours, split_k) if ours else None, row, lender, launch, dialect.aiter)

    def _for(self, problem: Problem, row: TableRow | None) -> TableRow | None:
        """The problem's own reading of a row. A line with no dtype is a row for every dtype."""
        if row and row.problem != problem:
            own = self._keyed.get(self._form.row_key(problem, self._dialect))
            if own and own.problem == problem:
                same_line = (own.line, own.file) == (row.line, row.file)
                return own if same_line or self._form.prefers_own_row(self._dialect) else row
        return row

    def _failure(self, problem: Problem, error: str) -> Run:
        return Run(problem, None, None, None, Launch("", error=error), self._dialect.aiter)

    def captures(self, size: Problem, problem: Problem, new: Container[Hashable] = ()) -> bool:
        """Whether `size` would take its kernel from a row for `problem`. `new` has the `kernel_key`s of new rows."""
        for tried in self._form.lookups(size, self._dialect):
            if tried == problem:
                return True
            if self._taken(tried) or self._form.kernel_key(tried, self._dialect) in new:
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
        found = self._taken(size) or self._form.kernel_key(size, self._dialect) in new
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
        end = bisect_left(_spans(), own, key=lambda span: span.start)
        start = bisect_left(_spans(), True, hi=end, key=lambda span: tries(span.start))
        below = [range(span.start, min(span.stop, own)) for span in _spans()[start:end]]
    above = [range(size, size + 1) for size in (own + 1, 2 * own) if tries(size)] if tries(own + 1) else []
    return [*below, *above]


@cache
def _spans() -> list[range]:
    """The ranges of sizes that AITER treats alike. It pads to these steps, and its defaults change at them."""
    steps = (*range(17), *range(32, 256, 16), *range(256, 1024, 32), *range(1024, 4096, 64), *range(4096, 8192, 128))
    edges = (*steps, *range(8192, _MOST_PADDED + 1, 1024))
    spans = (span for low, high in pairwise(edges) for span in (range(low + 1, high), range(high, high + 1)))
    return [span for span in spans if span]


def _sizes_apart(row: Problem, problem: Problem) -> str:
    return ", ".join(f"{name} = {size}" for name, size in row.sizes if (name, size) not in problem.sizes)
