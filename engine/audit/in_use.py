"""The tuned tables that AITER reads for an op, cut down to the lines that bear on some problems."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops.readers import unpredictable
from engine.tables.loading import Tables
from engine.tables.reader import Reader, open_table
from engine.tables.registry import named_tables, shipped_tables
from engine.tables.shipped import is_skipped
from engine.tables.tuned_csv import TunedCsv, plain_cell

_KERNEL_COLUMNS = ("gfx", "cu_num", "libtype", "kernelId", "kernelName")


class Unusable(UserError):
    """The tables that a variable names are absent, or are such that AITER misreads them."""


def tables_in_use(reader: Reader, tree: AiterTree) -> Tables:
    """Those that the op's AITER_CONFIG_ variable names, or else the shipped ones."""
    kind = reader.form.aiter
    assert kind
    named = named_tables(kind)
    paths = [path for path in named if path.exists()] or shipped_tables(tree.configs, kind) * (not named)
    if named and not paths:
        raise Unusable(f"{kind.variable} names {', '.join(map(str, named))}, and there is no such file")
    try:
        tables = [open_table(reader.form, path) for path in paths if not is_skipped(path, reader, tree)]
        for table in tables if named else ():
            if why := unpredictable(table, reader):
                raise UserError(why)
    except UserError as error:
        raise Unusable(str(error)) from None
    names = Counter(path.name for path in paths)
    if len(set(paths)) < len(paths):  # its rows then repeat, so each mention needs a name of its own
        return [(table, f"{table.path.name} (path {at})") for at, table in enumerate(tables, 1)]
    return [(table, table.path.name if names[table.path.name] == 1 else str(table.path)) for table in tables]


def narrowed(tables: Tables, reader: Reader, problems: Collection[Problem]) -> Tables:
    """The tables with far fewer rows, which `load` and `Lookup` judge as they would all, for these problems.

    It keeps the rows of the problems' layers, those that may repeat a key, and a row for each kernel, since a repeated
    key or an unknown kernel anywhere stops the whole op.
    """
    form, dialect = reader.form, reader.dialect
    fixed = [name for name in form.schema.columns if name != form.axis]
    layers = {tuple(str(dict(problem.sizes)[name]) for name in fixed) for problem in problems}
    by_gpu = "cu_num" in dialect.key and "cu_num" in (dialect.merge_key or dialect.key)
    by_gpu &= all("cu_num" in table.columns for table, _ in tables)
    keys = [_cells(table, [*fixed, form.axis, *["cu_num"] * by_gpu]) for table, _ in tables]
    counts, kernels, result = Counter(key for some in keys for key in some), set(), []
    for (table, name), own_keys in zip(tables, keys, strict=True):
        part = copy.copy(table)
        part.rows = []
        named = zip(*map(table.column, _KERNEL_COLUMNS), strict=True)
        for line, key, kernel in zip(table.rows, own_keys, named, strict=True):
            if counts[key] > 1 or key[: len(fixed)] in layers:
                part.rows.append(line)
            elif kernel not in kernels:
                kernels.add(kernel)
                part.rows.append(line)
        result.append((part, name))
    return result


def _cells(table: TunedCsv, columns: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(map(plain_cell, table.column(name)) for name in columns), strict=True))
