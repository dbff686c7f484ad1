import os
import sys
from argparse import Namespace
from dataclasses import replace
from itertools import combinations

from engine.aiter import locate_tree, open_tree
from engine.commands import Options, Terms, usual_err_ratio
from engine.errors import UserError
from engine.export.writers import require_exportable
from engine.files import require_writable
from engine.insight.verification import verification_summary
from engine.ops import load_op
from engine.place import HERE
from engine.production.trial import require_aiter
from engine.tables.all_results import require_listing, write_all_results, write_results
from engine.tables.cells import dtype_option
from engine.tables.contribution import ModelFiles, contribute, model_files
from engine.tables.other_op import OtherOp, other_op
from engine.tables.retune import RENEWAL, is_tuned_table, start_from, tuned_problems
from engine.tables.shapes import Shapes
from workbench.commands.common import amd_gpu_at, shapes_in, shared_options, tell, tell_some
from workbench.commands.export import export, prove
from workbench.headless import sweep_headless
from workbench.resuming import resumed


def run(arguments: Namespace) -> int:
    _refuse_another_ops_table(arguments)
    earlier = resumed(arguments)
    options = _options(arguments)
    renewing = arguments.all and arguments.shapes and is_tuned_table(load_op(options.op), arguments.shapes)
    if earlier:
        options, shapes = earlier.filling(options, arguments), earlier.shapes
        tell(f"{arguments.session}: going on with the {len(shapes.problems):,} problems that it has reached so far.")
    elif renewing:
        shapes = _own_rows(arguments, options)
    else:
        shapes = shapes_in([arguments.shapes], options, arguments.dtype)
    problems = shapes.problems
    model = _model(arguments, options)
    options = replace(
        options, table=model.tuned if model else options.table or (arguments.shapes if renewing else None)
    )
    _check_files(arguments, options)
    if renewing and options.table and not model and not arguments.dry_run:
        start_from(load_op(options.op), arguments.shapes, options.table)
    board, stopped, skipped = sweep_headless(
        problems, options, arguments.session, arguments.verbose, shapes.calls, arguments.fewest_kernels
    )
    if board is None:
        return 1
    swept = [problem for problem in problems if problem in board.plans and problem not in skipped]
    rows = [board.row(problem) for problem in swept]
    missing = {row.problem: row.blocker for row in rows if row.blocker and not row.left_out}
    winners = [row.result for row in rows if row.result and not (row.blocker or row.left_out)]
    terms = model.terms(_terms(arguments)) if model else _terms(arguments)
    try:
        if arguments.all_results:
            write_all_results(board, swept, arguments.all_results)
        if options.table:
            done = export(board, swept, options.table, terms, arguments)
            missing = dict(done.missing)
    except UserError:  # with no session, this is all that is left of the sweep
        write_results(sys.stdout, board, winners)
        raise
    if model and not arguments.dry_run:
        sys.stdout.write(contribute(board, swept, model))
    elif not arguments.compare:
        write_results(sys.stdout, board, winners)
    if summary := verification_summary(winners):
        tell(summary)
    tell_some([f"{problem}: no row: {reason}" for problem, reason in missing.items()], arguments.verbose)
    if arguments.compare and options.table and not stopped:
        tree = locate_tree(options.aiter, options.ck)
        return 0 if prove(board, swept, options.table, terms, done, tree) and not missing else 1
    return 1 if missing or stopped else 0


def _refuse_another_ops_table(arguments: Namespace) -> None:
    if (
        arguments.all
        and not arguments.op
        and (path := arguments.shapes)
        and path.is_file()
        and os.access(path, os.R_OK)
    ):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if meant := other_op(load_op(Options.op), str(path), file.readline() + file.readline()):
                raise OtherOp(str(path), meant)


def _own_rows(arguments: Namespace, options: Options) -> Shapes:
    op = load_op(options.op)
    dtype = dtype_option(arguments.dtype or op.dtypes[0], op.dtypes)
    here = None if options.target or options.device == "emulator" else amd_gpu_at(options)
    return Shapes(tuned_problems(op, arguments.shapes, options.target or here or op.default_target, dtype), ())


def _model(arguments: Namespace, options: Options) -> ModelFiles | None:
    if arguments.model is None:
        return None
    if options.table:
        raise UserError("--model names its own files: leave out -o")
    return model_files(load_op(options.op), arguments.model, open_tree(options.aiter, options.ck, tell))


def _terms(arguments: Namespace) -> Terms:
    terms = replace(RENEWAL if arguments.all else Terms(), sort=arguments.sort, force=arguments.force)
    return terms if arguments.min_gain is None else replace(terms, min_gain_pct=arguments.min_gain)


def _options(arguments: Namespace) -> Options:
    as_given = ("device", "instances", "only", "warmup", "iters", "table", "force")
    options = replace(
        shared_options(arguments),
        **{name: getattr(arguments, name) for name in as_given},
        top=0 if arguments.top is None and arguments.instances else arguments.top,
        err_ratio=usual_err_ratio(arguments.op) if arguments.err_ratio is None else arguments.err_ratio,
        split_k=arguments.split_k or load_op(arguments.op).split_k_by_default,
        bias=not arguments.no_bias,
        timeout_s=arguments.timeout,
        skip_tuned=not arguments.all,
    )
    if options.split_k and not load_op(options.op).has_split_k:
        raise UserError(f"{options.op} has no split-K to try: leave out -k")
    if options.op != "a8w8" and arguments.compare:
        raise UserError(f"--compare is for a8w8, and not for {options.op}")
    if (arguments.sort or arguments.min_gain) and not load_op(options.op).table.aiter:
        raise UserError(f"--sort and --min_improvement_pct are for AITER's CSV tables, and {options.op} has none")
    if options.place != HERE and (arguments.compare or arguments.model):
        raise UserError(f"--compare and --model use this machine's AITER, so they cannot go with {options.place}")
    if arguments.compare:
        require_aiter(locate_tree(options.aiter, options.ck))
    return options


def _check_files(arguments: Namespace, options: Options) -> None:
    roles = {"-i": arguments.shapes, "-o": options.table, "-o2": arguments.all_results, "--session": arguments.session}
    for (role, path), (other, second) in combinations(roles.items(), 2):
        if path and second and path.resolve() == second.resolve() and (role, other) != ("-i", "-o"):
            raise UserError(f"{path}: {role} and {other} name the same file")
    if options.table:
        require_exportable(load_op(options.op), options.table)
    if arguments.compare and (arguments.dry_run or not options.table):
        raise UserError("--compare times a table that was written: give -o, without --dry-run")
    if arguments.all_results:
        require_listing(arguments.all_results)
    if arguments.session:
        require_writable(arguments.session)
