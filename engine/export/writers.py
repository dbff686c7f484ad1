"""Exporting any op's results. The format of its table decides how they are written, and what a sweep reads first."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from engine.core.commands import DEFAULT_EXPORT, ExportOptions
from engine.core.dialect import Dialect
from engine.core.events import Exported
from engine.core.files import require_writable
from engine.core.model import Incumbent, Instance, Problem, Setup
from engine.export.bf16_reach import read_for_sweep
from engine.export.bf16_table import export_bf16
from engine.export.contest import Contest
from engine.export.csv_table import export_csv
from engine.export.existing import ExistingTable
from engine.export.instance_patch import InstancePatch
from engine.export.triton_json import export_config
from engine.ops import load_op
from engine.ops.base import Op
from engine.ops.bf16.table import Bf16Format
from engine.session.leaderboard import Leaderboard
from engine.tables import triton_config
from engine.tables.format import JsonFormat
from engine.tables.lookup import Lookup
from engine.tables.reader import open_table

Standing = tuple[Mapping[Problem, Incumbent], Contest | None]


class _Writer(NamedTuple):
    """All that differs between the formats of tables."""

    require: Callable[[Op, Path], None]
    read: Callable[[Path | None, Setup, Dialect | None, Sequence[Instance], Sequence[Problem]], Standing]
    write: Callable[[Leaderboard, Sequence[Problem], Path, bool, ExportOptions], Exported]


def require_exportable(op: Op, path: Path) -> None:
    """Raise `UserError` if an export to `path` could not succeed."""
    _writer(op).require(op, path)


def read_standing(
    path: Path | None, setup: Setup, dialect: Dialect | None, instances: Sequence[Instance], problems: Sequence[Problem]
) -> Standing:
    """What the user's table holds for these problems, and what each row would have to beat."""
    return _writer(load_op(setup.op)).read(path, setup, dialect, instances, problems)


def export(
    board: Leaderboard,
    problems: Sequence[Problem],
    path: Path,
    allow_estimates: bool,
    export_options: ExportOptions = DEFAULT_EXPORT,
) -> Exported:
    """Write the rows that the session has chosen for these problems into the table at `path`."""
    return _writer(board.op).write(board, problems, path, allow_estimates, export_options)


def _writer(op: Op) -> _Writer:
    if isinstance(op.table, JsonFormat):
        return _Writer(lambda _, path: triton_config.check_config(path), _read_configs, export_config)
    if isinstance(op.table, Bf16Format):
        return _Writer(_require_csv, read_for_sweep, export_bf16)
    return _Writer(_require_csv, _read_csv, export_csv)


def _require_csv(op: Op, path: Path) -> None:
    require_writable(path)
    open_table(op.table, path)
    if folder := op.table.config_folder(path):
        triton_config.check_config(folder)


def _read_csv(
    path: Path | None, setup: Setup, dialect: Dialect | None, instances: Sequence[Instance], problems: Sequence[Problem]
) -> Standing:
    op = load_op(setup.op)
    reader = op.reader(dialect or op.table.latest, setup.target, instances)
    reader = InstancePatch(op.tile_rules, reader, path).reader() if path else reader
    existing = ExistingTable(reader, path, setup.err_ratio) if path else None
    contest = Contest(existing.lookup if existing else Lookup(reader), problems) if dialect and op.table.aiter else None
    return existing.incumbents(problems) if existing else {}, contest


def _read_configs(
    path: Path | None, setup: Setup, _: Dialect | None, instances: Sequence[Instance], problems: Sequence[Problem]
) -> Standing:
    form = load_op(setup.op).table
    assert isinstance(form, JsonFormat)
    return triton_config.config_incumbents(path, setup, form.family, instances, problems) if path else {}, None
