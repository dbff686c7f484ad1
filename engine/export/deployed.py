"""The one table that AITER reads once the user's tables are laid over those that it ships."""

from collections.abc import Sequence
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree
from engine.export.merge import shipped_as_one
from engine.tables.conversion import converted, joint_header
from engine.tables.reader import Reader
from engine.tables.registry import shipped_tables
from engine.tables.table import TunedTable
from engine.tables.tuned_csv import TunedCsv


def users_tables(paths: Sequence[Path]) -> tuple[str, ...]:
    """The text of those of these tables that have rows, in a form that can go to a worker."""
    return tuple(table.content.decode("latin-1") for table in map(TunedCsv, paths) if table.rows)


def deployed_table(reader: Reader, tree: AiterTree, texts: Sequence[str]) -> bytes:
    """Every row of these tables, and the tree's for the keys that they leave. Unlike `merge`, it judges no row."""
    form, kind, name = reader.form, reader.form.aiter, Path(reader.form.file_name)
    assert kind
    files = {path.relative_to(tree.configs): path.read_bytes() for path in shipped_tables(tree.configs, kind)}
    shipped = shipped_as_one(files, reader) or f"{','.join(reader.dialect.header)}\n".encode()
    if not texts:
        return shipped
    tables = [TunedTable(name, each, kind=kind) for each in (*(text.encode("latin-1") for text in texts), shipped)]
    header = joint_header(tables, None, None, reader.dialect.required)
    *own, below = (converted(table, header, None, None, [reader], {}) for table in tables)

    def keys(table: TunedTable) -> list[tuple[int, object]]:
        here = (row for row in reader.rows(table) if row.serves(reader.target))
        return [(row.line, form.row_key(row.problem, reader.dialect)) for row in here]

    taken = {key for table in own for _, key in keys(table)}
    replaced = {line for line, key in keys(below) if key in taken}
    parts = [line for table in own for line in table.rows], [line for line in below.rows if line.number not in replaced]
    first, last = parts if form.first_row_wins else parts[::-1]
    return header.edited({}, map(header.ended, (*first, *last)))
