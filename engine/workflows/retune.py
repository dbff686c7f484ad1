"""Tuning a table's own rows again, as after an upgrade of ROCm or AITER."""

import shutil
from pathlib import Path

from engine.compiler.aiter_tree import locate_tree
from engine.core.commands import ExportOptions, Options
from engine.core.errors import UserError
from engine.core.files import locked, write_with_backup
from engine.core.location import HERE
from engine.core.model import Problem, Target
from engine.ops.base import Op
from engine.shapes.read import MOST_SHAPES
from engine.tables.format import JsonFormat
from engine.tables.reader import open_table, read_rows
from engine.tables.table import NOISE_PCT, TunedTable
from engine.tables.tuned_csv import TunedCsv

RETUNE = ExportOptions(refresh=True, min_gain_pct=NOISE_PCT)


def open_csv(op: Op, path: Path) -> TunedCsv:
    """Open an op's tuned CSV, which may be absent. Any other file raises `UserError`."""
    if isinstance(op.table, JsonFormat):
        raise UserError(f"{op.name} has no tuned CSV: choose another op")
    return open_table(op.table, path)


def is_tuned_table(op: Op, path: Path) -> bool:
    """Whether the file is a tuned table, and not a list of shapes."""
    try:
        return not open_csv(op, path).new
    except UserError:
        return False


def start_from(op: Op, source: Path, table: Path) -> None:
    """Make `table` a copy of `source`, unless it has content of its own."""
    with locked(table.resolve().parent):
        if open_csv(op, table).new:
            write_with_backup(table, open_csv(op, source).content)
            theirs, ours = map(op.table.config_folder, (source, table))
            if theirs and ours and theirs.parent == source.parent and theirs.is_dir() and not ours.exists():
                shutil.copytree(theirs, ours)  # its triton rows mean nothing without them


def tuned_problems(
    op: Op, path: Path, target: Target, dtype: str = "", options: Options | None = None
) -> tuple[Problem, ...]:
    """The problems of this target's rows of kernels that the op has. `dtype` is for a header with no column for it.

    With `options`, the rows of a further back end that their AITER lacks are left out too, if that AITER is here.
    """
    backends = set(op.table.backends)
    if options and options.location == HERE and op.backends:
        tree = locate_tree(options.aiter)
        backends -= {name for name, backend in op.backends.items() if not backend.is_in(tree, target)}
    if op.table.aiter:
        TunedTable(path).require_readable()
    rows = read_rows(op.table, op.table.latest, open_csv(op, path), dtype=dtype or op.dtypes[0])
    foreign = {row.line for row in rows if row.choice.backend not in backends}
    rows = [row for row in rows if row.line not in foreign]
    problems = tuple(dict.fromkeys(row.problem for row in rows if row.serves(target)))
    if not problems:
        others = ", ".join(sorted({f"{row.gfx or 'a GPU'} with {row.cu_num} CUs" for row in rows}))
        raise UserError(f"{path}: has no rows for {target}{others and ', only for '}{others}")
    if len(problems) > MOST_SHAPES:
        raise UserError(f"{path}: more than {MOST_SHAPES:,} rows for {target}: split them over several sweeps")
    return problems
