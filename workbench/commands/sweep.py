import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from engine.board import Board
from engine.commands import Options
from engine.errors import UserError
from engine.files import require_writable
from engine.model import Problem
from engine.ops import load_op
from engine.tables.all_results import write_all_results, write_results
from workbench.commands.common import problems_in, shared_options, tell
from workbench.headless import sweep_headless

_LISTED = 5


def run(arguments: Namespace) -> int:
    options = _options(arguments)
    problems = problems_in([arguments.shapes], options, arguments.dtype)
    _check_files(arguments, options)
    board, stopped = sweep_headless(problems, options, arguments.session, arguments.verbose)
    if board is None:
        return 1
    swept = [problem for problem in problems if problem in board.plans]
    rows = [board.row(problem) for problem in swept]
    missing = {row.problem: row.blocker for row in rows if row.blocker and not row.left_out}
    if arguments.all_results:
        write_all_results(board, swept, arguments.all_results)
    if options.table:
        missing = _export(board, swept, options.table, arguments.allow_estimates, arguments.verbose)
    write_results(sys.stdout, board, [row.result for row in rows if row.result and not (row.blocker or row.left_out)])
    for problem, reason in missing.items():
        tell(f"{problem}: no row: {reason}")
    return 1 if missing or stopped else 0


def _options(arguments: Namespace) -> Options:
    as_given = ("device", "instances", "split_k", "err_ratio", "warmup", "iters", "table")
    options = replace(
        shared_options(arguments),
        **{name: getattr(arguments, name) for name in as_given},
        top=0 if arguments.top is None and arguments.instances else arguments.top,
        bias=not arguments.no_bias,
        timeout_s=arguments.timeout,
        skip_tuned=not arguments.all,
    )
    if options.split_k and not load_op(options.op).has_split_k:
        raise UserError(f"{options.op} has no split-K to try: leave out -k")
    return options


def _check_files(arguments: Namespace, options: Options) -> None:
    roles = {"-i": arguments.shapes, "-o": options.table, "-o2": arguments.all_results, "--session": arguments.session}
    for (role, path), (other, second) in combinations(roles.items(), 2):
        if path and second and path.resolve() == second.resolve() and (role, other) != ("-i", "-o"):
            raise UserError(f"{path}: {role} and {other} name the same file")
    if options.table:
        load_op(options.op).check_table(options.table)
    for path in filter(None, (arguments.all_results, arguments.session)):
        require_writable(path)


def _export(
    board: Board, problems: Sequence[Problem], path: Path, allow_estimates: bool, verbose: bool
) -> dict[Problem, str]:
    done = board.op.export(board, problems, path, allow_estimates)
    tell(
        f"{path}: {len(done.written)} problems written, {len(done.kept)} kept as they were, {len(done.missing)} missing"
    )
    kept = [f"{problem}: kept: {reason}" for problem, reason in done.kept]
    for line in [*(kept if verbose or len(kept) <= _LISTED else ["-v says why each was kept."]), *done.notes]:
        tell(line)
    return dict(done.missing)
