"""The `sweep` command."""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from engine.compiler.aiter_tree import open_tree
from engine.core.commands import ExportOptions, Options
from engine.core.errors import UserError
from engine.core.location import HERE
from engine.core.model import Problem, Result, Status
from engine.core.text import counted
from engine.export.listings import write_all_results, write_results
from engine.insight.explain import verification_summary
from engine.ops import load_op
from engine.search.speedup import public_op_summary
from engine.session.leaderboard import Leaderboard
from engine.session.vendor_win import vendor_win
from engine.shapes.detect_op import OtherOp, other_op
from engine.shapes.read import Shapes
from engine.tables.cells import dtype_option
from engine.workflows.contribute import ModelFiles, contribute, model_files
from engine.workflows.find_gpu import amd_gpu_at
from engine.workflows.resume import earlier_sweep, resumed_options
from engine.workflows.retune import RETUNE, is_tuned_table, start_from, tuned_problems
from engine.workflows.sweep_request import given_options, sweep_request, with_defaults
from engine.workflows.validate import require_validatable, tree_here, trial_here
from workbench.cli.commands.common import shapes_in, sweeping_options, tell, tell_some
from workbench.cli.commands.export import export, validate
from workbench.cli.progress import sweep_headless


def run(arguments: Namespace) -> int:
    _refuse_another_ops_table(arguments)
    arguments.op, earlier = earlier_sweep(arguments.session, arguments.op, bool(arguments.shapes), arguments.dtype)
    options, op = _options(arguments), load_op(arguments.op)
    retuning = arguments.all and arguments.shapes and is_tuned_table(op, arguments.shapes)
    if earlier:
        given = given_options(options, arguments.err_ratio)
        options, shapes = resumed_options(options, earlier.started, given), earlier.shapes
        tell(f"{arguments.session}: going on with the {len(shapes.problems):,} problems that it has reached so far.")
    elif retuning:
        shapes = _own_rows(arguments, options)
    else:
        shapes = shapes_in([arguments.shapes], options, arguments.dtype)
    model = _model(arguments, options)
    table = model.tuned if model else options.table or (arguments.shapes if retuning else None)
    options = replace(options, table=table)
    files = arguments.session, arguments.shapes, arguments.all_results
    request = sweep_request(shapes.problems, options, shapes.calls, *files)
    if arguments.compare and (arguments.dry_run or not table):
        raise UserError("--compare times a table that was written: give -o, without --dry-run")
    if retuning and table and not model and not arguments.dry_run:
        start_from(op, arguments.shapes, table)
    board, stopped, skipped = sweep_headless(request, arguments.session, arguments.verbose, arguments.fewest_kernels)
    if board is None:
        return 1
    swept = [problem for problem in request.problems if problem in board.plans and problem not in skipped]
    rows = [board.row(problem) for problem in swept]
    won = {row.problem: result for row in rows if not row.left_out and (result := vendor_win(board, row.problem))}
    missing = {row.problem: row.blocker for row in rows if row.blocker and not (row.left_out or row.problem in won)}
    served = (won.get(row.problem, row.result) for row in rows if not (row.left_out or row.problem in missing))
    winners = list(filter(None, served))
    export_options = model.export_options(_export_options(arguments)) if model else _export_options(arguments)
    try:
        if arguments.all_results:
            write_all_results(board, swept, arguments.all_results)
        if table:
            done = export(board, swept, table, export_options, arguments)
            missing = dict(done.missing)
    except UserError:  # with no session, this is all that is left of the sweep
        write_results(sys.stdout, board, winners)
        raise
    if model and not arguments.dry_run:
        sys.stdout.write(contribute(board, swept, model))
    elif not arguments.compare:
        write_results(sys.stdout, board, winners)
    for summary in filter(
        None,
        (
            verification_summary(winners),
            _vendor_wins(won, swept),
            public_op_summary(board, swept),
            _failures(board, swept),
        ),
    ):
        tell(summary)
    tell_some([f"{problem}: no row: {reason}" for problem, reason in missing.items()], arguments.verbose)
    if arguments.compare and table and not stopped:
        trial = trial_here(options, board.setup.target, tell)
        return 0 if validate(board, swept, table, export_options, done, trial) and not missing else 1
    return 1 if missing or stopped else 0


def _vendor_wins(won: Mapping[Problem, Result], problems: Sequence[Problem]) -> str:
    if not won:
        return ""
    named = ", ".join(map(str, islice(won, 5))) + f" and {len(won) - 5:,} more" * (len(won) > 5)
    return f"{next(iter(won.values())).candidate} wins {len(won):,} of {counted(len(problems), 'problem')}: {named}."


def _failures(board: Leaderboard, problems: Sequence[Problem]) -> str:
    """A sentence that counts the candidates which failed, at their own problem or in a check; empty if none did."""
    results = [result for problem in problems for result in board.results(problem).values()]
    statuses = ({each.status, *(check.status for check in each.checks)} for each in results)
    counts = Counter(min(bad).value for each in statuses if (bad := each - {Status.OK, Status.UNSUPPORTED}))
    told = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    return told and f"Of {len(results):,} candidates: {told}. -v and -o2 give the reasons."


def _refuse_another_ops_table(arguments: Namespace) -> None:
    path = arguments.shapes
    if arguments.all and not arguments.op and path and path.is_file() and os.access(path, os.R_OK):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if meant := other_op(load_op(Options.op), str(path), file.readline() + file.readline()):
                raise OtherOp(str(path), meant)


def _own_rows(arguments: Namespace, options: Options) -> Shapes:
    op = load_op(options.op)
    dtype = dtype_option(arguments.dtype or op.dtypes[0], op.dtypes)
    here = None if options.target or options.device == "emulator" else amd_gpu_at(options)
    target = options.target or here or op.default_target
    return Shapes(tuned_problems(op, arguments.shapes, target, dtype, options), ())


def _model(arguments: Namespace, options: Options) -> ModelFiles | None:
    if arguments.model is None:
        return None
    if options.table:
        raise UserError("--model names its own files: leave out -o")
    return model_files(load_op(options.op), arguments.model, open_tree(options.aiter, options.ck, tell))


def _export_options(arguments: Namespace) -> ExportOptions:
    export_options = replace(RETUNE if arguments.all else ExportOptions(), sort=arguments.sort, force=arguments.force)
    return export_options if arguments.min_gain is None else replace(export_options, min_gain_pct=arguments.min_gain)


def _options(arguments: Namespace) -> Options:
    options = replace(
        sweeping_options(arguments),
        **{name: getattr(arguments, name) for name in ("instances", "only", "table")},
        skip_tuned=not arguments.all,
    )
    options = with_defaults(options, arguments.err_ratio)
    if arguments.compare:
        require_validatable(load_op(options.op))
    if (arguments.sort or arguments.min_gain) and not load_op(options.op).table.aiter:
        raise UserError(f"--sort and --min_improvement_pct are for AITER's CSV tables, and {options.op} has none")
    if options.location != HERE and (arguments.compare or arguments.model):
        raise UserError(f"--compare and --model use this machine's AITER, so they cannot go with {options.location}")
    if arguments.compare:
        tree_here(options)
    return options
