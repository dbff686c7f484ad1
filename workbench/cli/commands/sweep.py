"""The `sweep` command."""

import os
from argparse import Namespace
from dataclasses import replace

from engine.core.commands import Options
from engine.ops import load_op
from engine.shapes.detect_op import OtherOp, other_op
from engine.shapes.read import Shapes
from engine.tables.cells import dtype_option
from engine.workflows.find_gpu import amd_gpu_at
from engine.workflows.resume import earlier_sweep, resumed_options
from engine.workflows.retune import is_tuned_table, start_from, tuned_problems
from engine.workflows.sweep_request import given_options, sweep_request, with_defaults
from workbench.cli.commands import ending
from workbench.cli.commands.common import shapes_in, sweeping_options, tell
from workbench.cli.progress import sweep_headless


def run(arguments: Namespace) -> int:
    _refuse_another_ops_table(arguments)
    arguments.op, earlier = earlier_sweep(
        arguments.session, arguments.op, bool(arguments.shapes), arguments.dtype, arguments.device, arguments.setup
    )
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
    model = ending.model_of(arguments, options)
    table = model.tuned if model else options.table or (arguments.shapes if retuning else None)
    options = replace(options, table=table)
    ending.require_patch_applied(arguments, options)
    files = arguments.session, arguments.shapes, arguments.all_results
    request = sweep_request(shapes.problems, options, shapes.calls, *files)
    ending.require_comparable(arguments, table)
    if retuning and table and not model and not arguments.dry_run:
        start_from(op, arguments.shapes, table)
    board, stopped, skipped = sweep_headless(request, arguments.session, arguments.verbose, arguments.fewest_kernels)
    if board is None:
        return 1
    swept = [problem for problem in request.problems if problem in board.plans and problem not in skipped]
    return ending.conclude(board, swept, table, model, options, arguments, stopped)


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


def _options(arguments: Namespace) -> Options:
    options = replace(
        sweeping_options(arguments),
        **{name: getattr(arguments, name) for name in ("instances", "only", "table")},
        skip_tuned=not arguments.all,
    )
    options = with_defaults(options, arguments.err_ratio)
    ending.require_usable(arguments, options)
    return options
