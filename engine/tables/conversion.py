"""Bringing tables of different ages under one header. No column is dropped, and no dtype or target is guessed."""

from collections.abc import Sequence

from engine.core.errors import MissingOption, UserError
from engine.core.model import Target
from engine.core.targets import torch_dtype_name
from engine.tables.reader import Reader
from engine.tables.registry import A8W8
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.table import TunedTable, key_columns
from engine.tables.tuned_csv import HEADER, TunedCsv, csv_line, is_spaced

_TODAY = HEADER.replace("kernelId", "libtype,kernelId").split(",")
_IMPLIED = {  # what a row meant before its table had the column
    **dict.fromkeys(("splitK", "ksplit", "run_1stage", "xbf16", "flat"), "0"),
    **{"bpreshuffle": "False", "_tag": ""},
}


def joint_header(
    tables: Sequence[TunedTable], target: Target | None, dtype: str | None, required: Sequence[str] = ()
) -> TunedCsv:
    """An empty table with all the columns. A `target` adds its own; a `dtype` makes an a8w8 header the latest."""
    first = tables[0]
    columns = max(tables, key=lambda table: len(table.columns)).columns.copy()
    columns += dict.fromkeys(
        name for some in (*(t.columns for t in tables), required) for name in some if name not in columns
    )
    if target and "gfx" not in columns and "cu_num" not in columns:
        columns = ["gfx", "cu_num", *columns]
    if dtype and first.kind == A8W8:
        columns += [name for name in HEADER.split(",") if name not in columns]
    if set(columns) == set(first.columns) and not is_spaced(first.header):
        return TunedCsv(first.path, content=first.ended(first.header).encode("utf-8", "surrogateescape"))
    if set(columns) <= set(_TODAY):
        columns.sort(key=_TODAY.index)
    return TunedCsv(first.path, csv_line(columns), b"")


def converted(
    table: TunedTable,
    header: TunedCsv,
    target: Target | None,
    dtype: str | None,
    readers: Sequence[Reader],
    notes: dict[str, None],
) -> TunedTable:
    """The table under this header, with no spaces that hide a row, and with the names that the readers' AITER knows.

    Its `numbers` are still those of the file. What had to be assumed is added to `notes`.
    """
    table.require_readable()
    supplied = _supplied_cells(table, header.columns, target, dtype)
    if "gfx" in supplied and not (target and target.cu_num == 256) and "256" in table.column("cu_num"):
        told = "256 CUs was taken as gfx950, though gfx1250 has as many: if it is that, pass --arch gfx1250"
        notes[f"{table.path}: {told}."] = None
    renamed = _new_names(table, readers)
    if renamed:
        notes[f"{table.path}: old kernel names were changed to those of {readers[0].dialect.aiter}."] = None
    same = table.columns == header.columns
    if same and not renamed and not any(map(is_spaced, (table.header, *table.rows))):
        return table
    lines = (
        header.ended(line)
        if same and at not in renamed and not is_spaced(line)
        else header.format(
            table.named(line) | {name: cells[at] for name, cells in supplied.items()} | renamed.get(at, {})
        )
        for at, line in enumerate(table.rows)
    )
    made = TunedTable(table.path, header.edited({}, lines), kind=table.kind)
    made.numbers = table.numbers
    return made


def _new_names(table: TunedTable, readers: Sequence[Reader]) -> dict[int, dict[str, str]]:
    """The new kernel names by row, for an AITER that finds classic CK kernels by a name which has changed."""
    if not readers or "ck" not in readers[0].dialect.by_name:
        return {}
    names = table.column("kernelName")
    known = {name: instance.name for name in set(names) if (instance := readers[0].named(name))}
    return {at: {"kernelName": known[name]} for at, name in enumerate(names) if known.get(name, name) != name}


def _supplied_cells(
    table: TunedTable, columns: Sequence[str], target: Target | None, dtype: str | None
) -> dict[str, list[str]]:
    """For each of these columns that the table lacks and that may not stay empty, a cell for each row."""
    absent = [name for name in columns if name not in table.columns]
    cells = {name: table.column(name, _IMPLIED[name]) for name in absent if name in _IMPLIED}
    if "libtype" in absent:
        cells["libtype"] = table.backends
    if not table.rows:
        return cells

    def ask(what: str, option: str, row: int = 0) -> MissingOption:
        cause = f"{table.path}, line {table.rows[row].number}: the row does not tell its {what}"
        return MissingOption(cause, "dtype" if what == "dtype" else "GPU", f"pass {option}")

    if "cu_num" in absent:
        if target is None:
            raise ask("GPU", "--gpu, or --arch and --cu-num")
        cells["cu_num"] = table.column("cu_num", str(target.cu_num))
    archs = table.column("gfx") if "gfx" in table.columns else table.archs
    if target and "gfx" not in table.columns:
        counts = zip(table.keys(["cu_num"], cells), archs, strict=True)
        archs = [target.gfx if count in (str(target.cu_num), "") else gfx for (count,), gfx in counts]
    if "" in archs and ("gfx" in absent or (DTYPE_COLUMN in absent and dtype == "fp8")):
        raise ask("arch", "--arch and --cu-num", archs.index(""))
    if "gfx" in absent:
        cells["gfx"] = archs
    if DTYPE_COLUMN in absent:
        if not dtype:
            raise ask("dtype", "--dtype int8 or --dtype fp8")
        names = {gfx: torch_dtype_name(dtype, Target(gfx, 0)) for gfx in set(archs)}
        cells[DTYPE_COLUMN] = [names[gfx] for gfx in archs]
    if unknown := [name for name in key_columns(absent) if name not in cells]:
        raise UserError(
            f"{table.path}, line {table.header.number}: add the column {unknown[0]}, which is part of the key"
        )
    return cells
