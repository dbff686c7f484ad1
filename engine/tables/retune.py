"""Tuning a table's own rows again, as after an upgrade of ROCm or AITER."""

from pathlib import Path

from engine.commands import Terms
from engine.errors import UserError
from engine.model import Problem, Target
from engine.tables.a8w8_table import DTYPES, A8w8Table
from engine.tables.any_table import NOISE_PCT, AnyTable
from engine.tables.backup import write_with_backup
from engine.tables.lock import locked
from engine.tables.shapes import MOST_SHAPES

RENEWAL = Terms(refresh=True, min_gain_pct=NOISE_PCT)


def is_tuned_table(path: Path) -> bool:
    """Whether this is an a8w8 tuned table, as opposed to a list of shapes."""
    try:
        return not A8w8Table(path).new
    except UserError:
        return False


def start_from(source: Path, table: Path) -> None:
    """Make `table` a copy of `source`, unless it has content of its own."""
    with locked(table.resolve().parent):
        if A8w8Table(table).new:
            write_with_backup(table, A8w8Table(source).content)


def tuned_problems(path: Path, target: Target, dtype: str = "int8") -> tuple[Problem, ...]:
    """The problems of this target's CK rows. `dtype` is for a header with no column for it."""
    AnyTable(path).require_readable()
    entries = [entry for entry in A8w8Table(path).entries if entry.backend == "ck"]
    rows = ((e.shape, DTYPES.get(e.dtype) if e.dtype else dtype) for e in entries if e.serves(target))
    problems = tuple(dict.fromkeys(Problem.of(name, M=m, N=n, K=k) for (m, n, k), name in rows if name))
    if not problems:
        others = ", ".join(sorted({f"{entry.gfx or 'a GPU'} with {entry.cu_num} CUs" for entry in entries}))
        raise UserError(f"{path}: has no rows for {target}{others and ', only for '}{others}")
    if len(problems) > MOST_SHAPES:
        raise UserError(f"{path}: more than {MOST_SHAPES:,} rows for {target}: split them over several sweeps")
    return problems
