"""What the rows of all of AITER's tuned tables have in common: a key, a time, an error and a back end."""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from engine.core.errors import MissingOption, UserError
from engine.core.targets import gfx_of
from engine.tables.cells import number, quoted, share, whole
from engine.tables.format import backend_of
from engine.tables.registry import AiterTable, possible_kinds
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.tuned_csv import ERROR_COLUMNS, HEADER, TunedCsv, plain_cell

NOISE_PCT = 3.0  # a table records no spread, so this is the least gain that AITER's own tuner acts on
Key = tuple[str, ...]

_SIZES = ("cu_num", "B", "M", "N", "K", "b", "m", "n", "k", "token", "model_dim", "inter_dim")
_KEYS = (
    *(
        "gfx",
        *_SIZES,
        "expert",
        "topk",
        "bias",
        "act_type",
        "dtype",
        "outdtype",
        "scaleAB",
        "bpreshuffle",
        "q_dtype_a",
        DTYPE_COLUMN,
    ),
    *("q_type", "use_g1u1", "doweight_stage1", "gate_mode", "shared_expert_id", "hidden_pad", "intermediate_pad"),
    *("H", "Hg", "V", "is_varlen", "use_h0", "store_fs", "snapshot_bf16", "state_bf16", "total_chunks"),
    *("max_seq_chunks", "_tag"),
)
_SHAPES = ({"M", "N", "K"}, {"m", "n", "k"}, {"token", "model_dim", "inter_dim"}, {"BV", "H", "V"})


class Grade(IntEnum):
    """How far a row can be trusted."""

    FAILED = 0
    ESTIMATED = 1
    INEXACT = 2
    SOUND = 3


class TunedTable(TunedCsv):
    """Any of the tables that AITER reads, whether or not we have an op for it."""

    def __init__(
        self, path: Path, content: bytes | None = None, listing: bool = False, kind: AiterTable | None = None
    ) -> None:
        """With `listing`, a sweep's list of every result is taken too. `kind` settles a table that does not tell."""
        super().__init__(path, HEADER, content)
        if self.new:
            raise UserError(f"{path}: {'is empty' if path.exists() else 'cannot be read: No such file or directory'}")
        where, columns = f"{path}, line {self.header.number}: not a tuned table", set(self.columns)
        if {"dtype", "kernelId"} <= columns and DTYPE_COLUMN not in columns and not listing:
            raise UserError(f"{path}: AITER reads no table of this op, so there is nothing to check or merge it for")
        if not any(shape <= columns for shape in _SHAPES):
            found = quoted(self.header.text.strip())
            raise UserError(f"{where}: AITER needs a header such as M,N,K,kernelId,us, with commas, but found {found}")
        if not columns & {"us", "kernelName1"}:
            raise UserError(f"{where}: its header has no column us, in AITER's spelling and letter case")
        if "status" in columns and not listing:
            raise UserError(f"{where}: its header is that of a list of every result")
        if twice := next((column for column in self.columns if self.columns.count(column) > 1), None):
            raise UserError(f"{where}: its header has the column {quoted(twice)} twice")
        self.kinds = possible_kinds(self)
        if kind and (kind in self.kinds or not self.rows):
            self.kinds = (kind,)
        if self.kinds[0].instances and "kernelId" not in columns:
            raise UserError(f"{where}: its header has no column kernelId")

    @property
    def kind(self) -> AiterTable:
        if len(self.kinds) > 1:
            names = " or ".join(f"{kind.name}.csv" for kind in self.kinds)
            raise MissingOption(
                f"{self.path}: its op is ambiguous, since it could be AITER's {names}", "op", "pass --op"
            )
        return self.kinds[0]

    @cached_property
    def numbers(self) -> list[int]:
        """Each row's line in the file that it came from."""
        return [line.number for line in self.rows]

    @cached_property
    def us(self) -> list[float]:
        return list(map(number, self.column("us")))

    @cached_property
    def errors(self) -> list[float]:
        """Each row's worst share of wrong outputs. MoE tables write it in per cent."""
        columns = [list(map(share, self.column(name))) for name in ERROR_COLUMNS if name in self.columns]
        return list(map(max, zip([0.0] * len(self.rows), *columns, strict=True)))

    @cached_property
    def ids(self) -> list[int]:
        """Each row's kernel id; negative for a row that should name a kernel and does not."""
        return list(map(whole, self.column("kernelId", "0")))

    @cached_property
    def backends(self) -> list[str]:
        return list(map(backend_of, self.column("libtype"), self.column("kernelName")))

    def grades(self, err_ratio: float | None = None) -> list[Grade]:
        limit = self.kinds[0].err_ratio if err_ratio is None else err_ratio
        failed, estimated, inexact, sound = Grade
        timed = "us" in self.columns

        def grade(kernel_id: int, cell: str, us: float, error: float) -> Grade:
            if kernel_id < 0 or (cell and not 0 < us < math.inf):
                return failed
            return estimated if timed and not cell else inexact if error > limit else sound

        return list(map(grade, self.ids, self.column("us"), self.us, self.errors))

    def keys(self, columns: Sequence[str], absent: Mapping[str, list[str]] | None = None) -> list[Key]:
        """Each row's key, spelled one way. `absent` supplies columns that the table lacks."""

        def cells(name: str) -> list[str]:
            if name in self.columns:
                return list(map(plain_cell, self.column(name)))
            if absent and name in absent:
                return absent[name]
            return self.archs if name == "gfx" else self.column(name, "False" if name == "bpreshuffle" else "")

        return list(zip(*map(cells, columns), strict=True))

    @cached_property
    def archs(self) -> list[str]:
        """Each row's arch, as AITER infers it from the CU count when there is no gfx; empty if unknown."""
        counts = self.column("cu_num")
        known = {cell: gfx_of(whole(cell)) or "" for cell in set(counts)}
        return [known[cell] for cell in counts]

    def unreadable(self) -> dict[int, str]:
        """Why AITER cannot take a row as it stands, by line."""
        width, causes = len(self.columns), {}
        least = max(self.columns.index(name) for name in ("us", "kernelId", "kernelName1") if name in self.columns)
        for name in reversed([name for name in (*_SIZES, "splitK") if name in self.columns]):
            cells = self.column(name)
            if bad := {cell for cell in set(cells) if whole(cell) < (name != "splitK")}:
                rows = ((line, cell) for line, cell in zip(self.rows, cells, strict=True) if cell in bad)
                causes.update({line.number: f"{name} is {quoted(cell)}, which is no count" for line, cell in rows})
        for line in self.rows:
            if not least < len(line.cells) <= width:
                causes[line.number] = f"{len(line.cells)} cells, but the header has {width}"
        return causes

    def require_readable(self) -> None:
        if causes := self.unreadable():
            raise UserError(f"{self.path}, line {min(causes)}: {causes[min(causes)]}")

    def sorted(self) -> bytes:
        """The file in the order of AITER's tuner. Rows of one shape keep their order, since the last one wins."""
        sizes = (map(whole, self.column(name)) for name in ("cu_num", "B", "N", "M", "K"))
        order = sorted(zip(self.column("gfx"), *sizes, self.rows, strict=True))
        return self.edited({old.number: self.ended(new[-1]) for old, new in zip(self.rows, order, strict=True)}, ())


def key_columns(*headers: Sequence[str]) -> list[str]:
    return [name for name in _KEYS if any(name in header for header in headers)]


def require_one_kind(tables: Sequence[TunedTable], kind: AiterTable | None = None) -> AiterTable:
    """The one kind of all these tables, which must be `kind` if that is given."""
    first, *others = [table for table in tables if table.rows] or tables[:1]
    if kind and first.kind != kind:
        raise UserError(f"{first.path}: is of the kind {first.kind.name}, and not {kind.name}")
    for table in others:
        if table.kind != first.kind:
            raise UserError(
                f"{table.path}: is of the kind {table.kind.name}, but {first.path} is of the kind {first.kind.name}"
            )
    return first.kind
