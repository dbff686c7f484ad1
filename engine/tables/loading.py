"""What AITER makes of an op's tables before any lookup: the rows that its merge keeps, and what stops it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from engine.core.dialect import Dialect, Trait
from engine.core.model import TableRow
from engine.tables.cells import number, whole
from engine.tables.format import Cells
from engine.tables.reader import Reader
from engine.tables.tuned_csv import TunedCsv, plain_cell, untrimmed

RowId = tuple[str, int]  # a row's `file` and `line`
Tables = Sequence[tuple[TunedCsv, str]]  # in AITER's order, each with its name in messages; '' for the one in hand
_FILLED = ("gfx", "splitK", "ksplit")  # a merge supplies these rightly, where one of the tables has the column
_BUILD_ONLY = ("kernelId", "gfx")


@dataclass
class Loaded:
    """An op's tables as AITER has them after its merge."""

    rows: list[TableRow]  # for one GPU, in AITER's order
    cells: dict[RowId, Cells] = field(default_factory=dict)
    unmatched: set[RowId] = field(default_factory=set)  # rows that the build takes, but that Python never finds
    error: str = ""  # why every call raises
    row_error: str = ""  # why every call that finds a row raises
    build_errors: dict[str, str] = field(default_factory=dict)  # why a back end's module does not build


def load(reader: Reader, tables: Tables, rows: Sequence[TableRow] | None = None) -> Loaded:
    """Merge tables as AITER does. `rows` are those of the tables, if they have been read already."""
    form, dialect, target = reader.form, reader.dialect, reader.target
    cells: dict[RowId, Cells] = {
        (name, line.number): table.named(line) for table, name in tables for line in table.rows
    }
    merging = len(tables) > 1
    columns = {name for table, _ in tables for name in table.columns}
    loaded = Loaded([], cells, error=header_clash(dialect, [table for table, _ in tables]))
    if merging and dialect.merge_key:
        _merge(loaded, dialect, [name for name in dialect.merge_key if name in columns])
    if not form.tolerates_duplicates(dialect):
        key = [name for name in (*dialect.key, *form.key_columns) if name in columns]
        for first, second in _repeats(loaded.cells, key):
            if not (form.drops_equal_rows and cells[first] == cells[second]):
                loaded.error = loaded.error or f"{_spelled(first)} and {_spelled(second)} have the same key"
    if tables:
        _require_columns(loaded, reader, {name for table, _ in tables for name in untrimmed(table.header)})

    order = {row_id: at for at, row_id in enumerate(loaded.cells)}
    for row in (each for table in tables for each in reader.rows(*table)) if rows is None else rows:
        row_id = row.file, row.line
        if row_id not in order or row.cu_num not in (None, target.cu_num):
            continue
        if "gfx" in dialect.key and row.gfx not in (None, target.gfx):
            continue
        own = cells[row_id]
        if merging and "libtype" in columns and "libtype" not in own and "libtype" in dialect.required:
            row = row._replace(choice=row.choice._replace(backend="0"))  # what the merge fills the gap with
        if not _is_found(reader, row, own, columns.issuperset(form.dtype_columns)):
            loaded.unmatched.add(row_id)
        loaded.rows.append(row)
        if why := reader.build_error(row.choice):
            loaded.build_errors.setdefault(reader.module_of(row.choice), f"{row.where}: {why}")
    loaded.rows.sort(key=lambda row: order[row.file, row.line])
    return loaded


def header_clash(dialect: Dialect, tables: Sequence[TunedCsv]) -> str:
    """Why AITER cannot merge these tables; empty if it can."""
    if Trait.MERGE_NEEDS_ONE_HEADER in dialect.traits:
        for table in tables[1:]:
            if untrimmed(table.header) != untrimmed(tables[0].header):
                return f"{tables[0].path.name} and {table.path.name} have different headers, which it cannot merge"
    return ""


def absent_columns(dialect: Dialect, table: TunedCsv, siblings: Sequence[TunedCsv] = ()) -> list[str]:
    """The columns that AITER needs, and that neither the table nor a merge with its siblings supplies."""
    filled = {name for other in siblings for name in other.columns if name in _FILLED}
    return [name for name in dialect.required if name not in table.columns and name not in filled]


def _require_columns(loaded: Loaded, reader: Reader, columns: set[str]) -> None:
    form, dialect = reader.form, reader.dialect
    for name in (name for name in dialect.required if name not in columns):
        why = f"the header has no column {name}"
        if name in _BUILD_ONLY and form.needs_rebuild:
            loaded.build_errors |= dict.fromkeys(dialect.backends if name == "gfx" else ("ck",), why)
        elif name in (*dialect.key, *form.key_columns):
            loaded.error = loaded.error or why
        else:
            loaded.row_error = loaded.row_error or why


def _merge(loaded: Loaded, dialect: Dialect, key: Sequence[str]) -> None:
    if Trait.MERGE_STOPS_ON_DUPLICATES in dialect.traits:
        for first, second in _repeats(loaded.cells, key):
            loaded.error = loaded.error or f"{_spelled(first)} and {_spelled(second)} have the same key in its merge"
        return

    def time(row_id: RowId) -> float:
        return math.inf if math.isnan(us := number(loaded.cells[row_id].get("us", ""))) else us

    loaded.cells = {row_id: loaded.cells[row_id] for row_id in sorted(loaded.cells, key=time)}
    for _, slower in list(_repeats(loaded.cells, key)):
        del loaded.cells[slower]


def _repeats(cells: dict[RowId, Cells], columns: Sequence[str]) -> Iterator[tuple[RowId, RowId]]:
    """Each pair of an earlier row and a later one with the same key."""
    owners: dict[tuple[str, ...], RowId] = {}
    for row_id, row in cells.items():
        key = tuple(plain_cell(row[name]) if name in row else _filled(name, row) for name in columns)
        if (first := owners.setdefault(key, row_id)) != row_id:
            yield first, row_id


def _filled(column: str, row: Cells) -> str:
    if column == "gfx":
        return "gfx950" if whole(row.get("cu_num", "")) == 256 else "gfx942"
    return "" if column == "_tag" else "0"


def _is_found(reader: Reader, row: TableRow, cells: Cells, dtyped: bool) -> bool:
    """Whether AITER's Python finds the row. It compares a key's words letter for letter, which we do not."""
    words = reader.form.key_words(reader.dialect)
    if not words or not dtyped:
        return True
    expected = reader.form.schema.cells(row.problem, reader.target)
    return all(cells.get(name) == expected[name] for name in words)


def _spelled(row_id: RowId) -> str:
    return f"line {row_id[1]}{row_id[0] and ' of '}{row_id[0]}"
