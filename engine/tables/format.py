"""How an op's problems and results are written in its tuned table, and how AITER finds a row there."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from engine.core.dialect import Dialect
from engine.core.model import SPLIT_KS, Candidate, Instance, KernelChoice, Problem, Result, TableRow, Target
from engine.tables.cells import number, whole
from engine.tables.registry import AiterTable, table_named
from engine.tables.schema import DTYPE_COLUMN, ShapeSchema
from engine.tables.triton_dialect import TritonFamily

if TYPE_CHECKING:
    from engine.compiler.aiter_tree import AiterTree
    from engine.tables.reader import Reader

Cells = Mapping[str, str]
NO_NAME = ("", "nan", "NaN", "None", "null", "NULL", "NA", "N/A")  # pandas makes a float of each
_OPTIONAL = ("us", "tflops", "bw", "errRatio", "_tag")  # no AITER needs these to run


class Launch(NamedTuple):
    """The kernel that AITER starts for a call."""

    backend: str  # empty if that is not known
    name: str = ""  # empty if the back end chooses by itself
    instance: Instance | None = None  # if it is built here
    splits: int = 1  # of K, in a kernel of CK's
    note: str = ""  # why it is not the kernel that a row names
    error: str = ""  # why AITER raises instead


class Counted(Protocol):
    """An op, as far as a table needs it: to turn a time into TFLOPS and bandwidth."""

    def work(self, problem: Problem) -> tuple[int, int]:
        """The problem's operations and bytes."""


def backend_of(libtype: str, kernel_name: str) -> str:
    """A row's back end. In a table with no libtype, a mangled kernel name means assembly."""
    return libtype or ("asm" if kernel_name.startswith("_ZN") else "ck")


def recorded_us(cell: str) -> float | None:
    """A row's time. It is None if empty (an estimate), and -1, the tuner's mark of failure, if not a number."""
    return None if not cell else -1 if math.isnan(us := number(cell)) else us


class TableFormat:
    """An op's table, in which a row is one problem's kernel. An op whose table differs has a subclass.

    An instance's back end is `ck` unless its parameters have a `libtype`.
    """

    backends: tuple[str, ...] = ("ck", "cktile")  # those that the op builds
    axis = "M"  # the size that AITER pads when it has no row
    first_row_wins = False  # of rows with one key
    drops_equal_rows = True  # before it looks for keys that repeat
    needs_rebuild = True  # of AITER's module, before a changed table takes effect
    dtype_columns: tuple[str, ...] = (DTYPE_COLUMN,)  # that a problem's dtype is spread over

    def __init__(self, name: str, header: str, schema: ShapeSchema) -> None:
        """`name` is the file's, with no suffix. `header` is that of the latest AITER that we know."""
        self.name, self.header, self.schema = name, header, schema

    @property
    def aiter(self) -> AiterTable | None:
        """The kind of table that this is to AITER; None if AITER does not read it."""
        return table_named(self.name)

    @property
    def file_name(self) -> str:
        """What an export is called by default."""
        return f"{self.name}.csv"

    def config_folder(self, table: Path) -> Path | None:
        """The folder of the Triton configs that this table's rows rely on; None if no row can rely on any."""
        return None

    @cached_property
    def latest(self) -> Dialect:
        return self.dialect_of(self.header.split(","))

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        """The rules that go with this header. They are for when there is no AITER tree to ask."""
        backends = self.backends if "libtype" in columns or "libtype" not in self.header else ("ck",)
        return Dialect(
            "the AITER that reads this header",
            tuple(columns),
            required=tuple(name for name in columns if name in self.header.split(",") and name not in _OPTIONAL),
            key=tuple(name for name in ("gfx", "cu_num", DTYPE_COLUMN) if name in columns),
            backends=backends,
            by_name=tuple(each for each in backends if each != "ck"),
            split_k=backends if "splitK" in columns else (),
        )

    def dialect_in(self, tree: AiterTree, header: tuple[str, ...]) -> Dialect:
        """The rules in this tree's source. `header` is that of the table which it ships."""
        return self.dialect_of(header)

    @property
    def key_columns(self) -> Sequence[str]:
        """The columns that are part of a row's key in every version of AITER."""
        return self.schema.columns

    def key_words(self, dialect: Dialect) -> Sequence[str]:
        """The columns of the problem's key that AITER compares as text."""
        return [DTYPE_COLUMN] if DTYPE_COLUMN in dialect.key else []

    def tolerates_duplicates(self, dialect: Dialect) -> bool:
        """Whether AITER's lookup works on a table that repeats a key."""
        return False

    def ignores(self, row: Cells, dialect: Dialect) -> bool:
        """Whether AITER leaves this row out of its lookup."""
        return False

    def passes_over(self, choice: KernelChoice, dialect: Dialect) -> bool:
        """Whether AITER, having found a row with this kernel, goes on to the next size."""
        return False

    def prefers_own_row(self, dialect: Dialect) -> bool:
        """Whether, of the rows with one `kernel_key`, it takes the problem's own before the one that wins."""
        return False

    def launch(self, reader: Reader, problem: Problem, row: TableRow | None, cells: Cells | None) -> Launch:
        """What AITER starts when it has found this row, or none. A row that a session kept has no `cells`."""
        if row is None:
            default = reader.default_kernel(problem)
            return Launch(default.backend, default.name, default) if default else Launch("")
        if named := reader.candidate(row.choice):
            return Launch(row.choice.backend, named.instance.name, named.instance, 1 << named.split_k)
        return Launch(row.choice.backend, row.choice.name)

    def faults(self, reader: Reader, problem: Problem, row: Cells) -> Sequence[tuple[str, str]]:
        """The rule and the message of each finding that only this op's rows can have."""
        return ()

    def parts(self, problem: Problem) -> Sequence[Problem]:
        """The problems that make up this one's row."""
        return (problem,)

    def lookups(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        """The problems whose rows AITER tries for this one's kernel, in order."""
        return (problem,)

    def kernel_key(self, problem: Problem, dialect: Dialect) -> Hashable:
        """A key that is equal for problems which AITER does not tell apart when it picks a kernel."""
        return problem

    def row_key(self, problem: Problem, dialect: Dialect) -> Hashable:
        """A key that is equal for problems which may have only one row between them."""
        return problem

    def read(self, row: Cells, problem: Problem, dialect: Dialect) -> KernelChoice:
        name = row.get("kernelName", "")
        backend = backend_of(row.get("libtype", ""), name)
        ignored = backend in self.backends and backend not in dialect.split_k
        split_k = 0 if ignored else max(0, whole(row.get("splitK", "")))
        if backend in self.backends:  # an exponent, so an absurd one must never be raised to
            split_k = min(split_k, SPLIT_KS[-1])
        return KernelChoice(backend, name, whole(row.get("kernelId", "")), split_k, recorded_us(row.get("us", "")))

    def libtype(self, instance: Instance) -> str:
        return instance.backend

    def kernel_name(self, instance: Instance, columns: Sequence[str]) -> str:
        """The instance's name in the AITER whose table has these columns."""
        return instance.name

    def names(self, instance: Instance) -> set[str]:
        """Every name that a version of AITER has had for the instance."""
        return {instance.name, self.kernel_name(instance, ()), self.kernel_name(instance, self.latest.header)}

    def name_for(self, instance: Instance, problem: Problem, target: Target, dialect: Dialect) -> str:
        """The name in full, as a row has it."""
        return instance.name if instance.backend in dialect.by_name else self.kernel_name(instance, dialect.header)

    def export_error(self, candidate: Candidate, dialect: Dialect) -> str:
        """Why no row could make this AITER run the candidate; empty if one could."""
        backend = candidate.instance.backend
        if backend not in dialect.backends:
            return f"{dialect.aiter} has no {backend} kernels for this op"
        if candidate.split_k and backend not in dialect.split_k:
            return f"{dialect.aiter} ignores splitK for this op"
        return ""

    def runs_together(self, problem: Problem, candidates: Sequence[Candidate], dialect: Dialect) -> bool:
        """Whether AITER heeds a row that gives its `parts` these candidates."""
        return True

    def row(
        self, op: Counted, target: Target, results: Sequence[Result], dialect: Dialect, timed: bool
    ) -> dict[str, str]:
        """The cells for the results of `parts`. Unless `timed`, the speeds stay empty."""
        (result,) = results
        name = self.name_for(result.candidate.instance, result.problem, target, dialect)
        return {**self.listed(op, target, result, result.us if timed else None), "kernelName": name}

    @property
    def listing_columns(self) -> Sequence[str]:
        """The columns of `listed` that a list of every result shows."""
        return self.header.split(",")

    def listed(self, op: Counted, target: Target, result: Result, us: float | None) -> dict[str, str]:
        """One result, rounded as AITER's tuner rounds. With no `us`, the speeds stay empty."""
        instance = result.candidate.instance
        operations, traffic = op.work(result.problem)
        return {
            "gfx": target.gfx,
            "cu_num": str(target.cu_num),
            **self.schema.cells(result.problem, target),
            "libtype": self.libtype(instance),
            "kernelId": "" if instance.kernel_id is None else str(instance.kernel_id),
            "splitK": str(result.candidate.split_k),
            "us": str(round(us, 4)) if us else "",
            "kernelName": self.kernel_name(instance, self.listing_columns),
            "tflops": str(round(operations / us / 1e6, 2)) if us else "",
            "bw": str(round(traffic / us / 1e3, 2)) if us else "",
            "errRatio": str(round(result.err_ratio or 0.0, 4)),
        }


class ByNameFormat(TableFormat):
    """A table that goes by kernel names, for an op whose ids are only positions in one CK's lists."""

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        return replace(super().dialect_of(columns), by_name=self.backends)


class JsonFormat(TableFormat):
    """The format of a Triton op. AITER reads its configs from JSON, so the columns serve only to list results."""

    def __init__(self, family: TritonFamily, listed_like: str, header: str, schema: ShapeSchema) -> None:
        super().__init__(listed_like, header, schema)
        self.family = family

    @property
    def aiter(self) -> AiterTable | None:
        return None

    @property
    def file_name(self) -> str:
        return f"{self.family.config_name}.json"

    def libtype(self, instance: Instance) -> str:
        return "triton"
