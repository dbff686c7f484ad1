"""Exporting any op's results. The format of its table decides how they are written."""

from collections.abc import Sequence
from pathlib import Path

from engine.core.commands import DEFAULT_EXPORT, ExportOptions
from engine.core.events import Exported
from engine.core.files import require_writable
from engine.core.model import Problem
from engine.export.bf16_reach import config_folder
from engine.export.bf16_table import export_bf16
from engine.export.csv_table import export_csv
from engine.export.triton_json import export_config
from engine.ops.base import Op
from engine.ops.bf16.table import Bf16Format
from engine.session.leaderboard import Leaderboard
from engine.tables import triton_config
from engine.tables.format import JsonFormat
from engine.tables.reader import open_table


def require_exportable(op: Op, path: Path) -> None:
    """Raise `UserError` if an export to `path` could not succeed."""
    if isinstance(op.table, JsonFormat):
        triton_config.check_config(path)
    else:
        require_writable(path)
        open_table(op.table, path)
    if isinstance(op.table, Bf16Format):
        triton_config.check_config(config_folder(path))


def export(
    board: Leaderboard,
    problems: Sequence[Problem],
    path: Path,
    allow_estimates: bool,
    export_options: ExportOptions = DEFAULT_EXPORT,
) -> Exported:
    """Write the rows that the session has chosen for these problems into the table at `path`."""
    if isinstance(board.op.table, Bf16Format):
        return export_bf16(board, problems, path, allow_estimates, export_options)
    write = export_config if isinstance(board.op.table, JsonFormat) else export_csv
    return write(board, problems, path, allow_estimates, export_options)
