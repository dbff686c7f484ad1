"""A model's tuned and untuned pair for AITER's `model_configs` folder, and the table for its pull request."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree, locate_tree
from engine.core.commands import DEFAULT_EXPORT, ExportOptions
from engine.core.errors import UserError
from engine.core.files import write_with_backup
from engine.core.model import Problem, Result
from engine.export.csv_table import reader_of
from engine.ops.base import Op
from engine.session.leaderboard import Leaderboard
from engine.tables.public_op import pro_rata_mark
from engine.tables.reader import problem_rows
from engine.tables.registry import shipped_tables
from engine.tables.tuned_csv import TunedCsv
from engine.workflows.retune import open_csv


@dataclass(frozen=True)
class ModelFiles:
    """The paths of one model's tuned and untuned files, and of the tables that AITER merges them with."""

    tuned: Path
    untuned: Path
    siblings: tuple[Path, ...]  # the tables whose keys must be left out

    def export_options(self, export_options: ExportOptions = DEFAULT_EXPORT) -> ExportOptions:
        """The options for exporting to `tuned`."""
        return replace(export_options, beside=self.siblings)


def model_files(op: Op, name: str, tree: AiterTree, elsewhere: Path = Path()) -> ModelFiles:
    """A model's files: in the tree that the user named, else in `elsewhere`. Their folder is created."""
    return _files_under(tree.configs if tree.origin == "option" else elsewhere, op, name, tree)


def model_files_in(op: Op, folder: Path, name: str, in_use: Callable[[], AiterTree]) -> ModelFiles:
    """A model's files under `folder`: a checkout of AITER, or any folder, with siblings from the tree in use."""
    try:
        checkout = locate_tree(folder)
    except UserError:
        return _files_under(folder, op, name, in_use())
    return model_files(op, name, checkout)


def contribute(board: Leaderboard, problems: Sequence[Problem], files: ModelFiles) -> str:
    """Write the untuned file once the tuned one is exported, and return the text for the pull request."""
    write_untuned(board.op, files)
    return pull_request_table(board, problems, files)


def _files_under(parent: Path, op: Op, name: str, tree: AiterTree) -> ModelFiles:
    kind = op.table.aiter
    if kind is None:
        raise UserError(f"AITER keeps no tables of {op.name} for models: choose another op")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name) or "tuned" in name:
        raise UserError(f"{name!r} is no name for a model's files: use letters, digits and ._-, without 'tuned'")
    folder = parent / "model_configs"
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: cannot be created: {error.strerror}") from error
    tuned = folder / f"{kind.name}_{name}.csv"
    siblings = tuple(path for path in shipped_tables(tree.configs, kind) if path.name != tuned.name)
    return ModelFiles(tuned, tuned.with_name(tuned.name.replace("tuned", "untuned")), siblings)


def write_untuned(op: Op, files: ModelFiles) -> None:
    """Add the shape of each tuned row to the untuned file."""
    tuned, needed = open_csv(op, files.tuned), op.schema.columns
    keys = (*needed, *op.schema.optional, op.schema.dtype_column)
    untuned = TunedCsv(files.untuned, ",".join(name for name in tuned.columns if name in keys))
    if not set(needed) <= set(untuned.columns):
        raise UserError(f"{files.untuned}, line {untuned.header.number}: its header does not name {', '.join(needed)}")
    listed = {untuned.format(untuned.named(line)) for line in untuned.rows}
    shapes = dict.fromkeys(untuned.format(cells) for _, cells, _ in problem_rows(op.table, tuned))
    if new := [shape for shape in shapes if shape not in listed]:
        write_with_backup(files.untuned, untuned.edited({}, new))


def pull_request_table(board: Leaderboard, problems: Sequence[Problem], files: ModelFiles) -> str:
    """A Markdown table of the model's rows, each against what AITER runs without it."""
    op, setup, table = board.op, board.setup, open_csv(board.op, files.tuned)
    reader = reader_of(board).for_table(files.tuned, setup)
    rows = {row.problem: row for row in reader.rows(table) if row.serves(setup.target)}
    columns = (*op.sizes, "dtype", "Kernel before", "Kernel after", "µs before", "µs after", "Speed-up")
    lines = [f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
    for problem in problems:
        if problem in rows and (kernel := reader.candidate_for(rows[problem])):
            before, after = _measured(board.baseline(problem)), _measured(board.results(problem).get(kernel))
            mark = pro_rata_mark(op.table, board.baseline(problem))
            times = (f"{us:.2f}{its}" if us else "not measured" for us, its in ((before, mark), (after, "")))
            speedup = f"{before / after:.2f}×{mark}" if before and after else "–"
            cells = (*problem.shape, problem.dtype, board.plans[problem].baseline or "–", kernel, *times, speedup)
            lines.append(f"| {' | '.join(map(str, cells))} |")
    how = "Measured on" if setup.source == "measured" else "Verified on an emulator and not timed, for"
    versions = (f"- {name}: {version}" for name, version in setup.versions.items())
    return "\n".join((*lines, "", f"{how} {setup.target} ({setup.target.cu_num} CUs).", "", *versions, ""))


def _measured(result: Result | None) -> float | None:
    return result.us if result and result.source == "measured" else None
