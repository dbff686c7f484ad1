"""How `sweep` and `export` end for one op: the preview, the export, the summary and the validation in AITER."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from engine.compiler.aiter_tree import open_tree
from engine.core.commands import ExportOptions, Options
from engine.core.errors import UserError
from engine.core.events import Exported
from engine.core.location import HERE
from engine.core.model import Problem, Result
from engine.core.text import counted
from engine.export import writers
from engine.export.listings import write_all_results, write_results
from engine.export.report import TableChanged
from engine.insight.explain import verification_summary
from engine.insight.failures import failures_of
from engine.ops import load_op
from engine.search.speedup import public_op_summary
from engine.session.leaderboard import Leaderboard
from engine.session.vendor_win import vendor_win
from engine.workflows.contribute import ModelFiles, contribute, model_files
from engine.workflows.retune import RETUNE
from engine.workflows.validate import Trial, require_patched, require_validatable, tree_here, trial_here, validate_table
from workbench.cli.commands.common import tell, tell_some
from workbench.cli.commands.compare import show


def require_usable(arguments: Namespace, options: Options) -> None:
    """Refuse export options that do not go with this op or this machine."""
    if arguments.compare:
        require_validatable(load_op(options.op))
    if (arguments.sort or arguments.min_gain) and not load_op(options.op).table.aiter:
        raise UserError(f"--sort and --min_improvement_pct are for AITER's CSV tables, and {options.op} has none")
    if options.location != HERE and (arguments.compare or arguments.model):
        raise UserError(f"--compare and --model use this machine's AITER, so they cannot go with {options.location}")
    if arguments.compare:
        tree_here(options)


def require_comparable(arguments: Namespace, table: Path | None) -> None:
    if arguments.compare and (arguments.dry_run or not table):
        raise UserError("--compare times a table that was written: give -o, without --dry-run")


def require_patch_applied(arguments: Namespace, options: Options) -> None:
    """With --compare, refuse a table whose patch AITER lacks now, and not after the sweep."""
    if arguments.compare and options.table:
        op = load_op(options.op)
        require_patched(op, options.table, tree_here(options), options.target or op.default_target)


def model_of(arguments: Namespace, options: Options) -> ModelFiles | None:
    if arguments.model is None:
        return None
    if options.table:
        raise UserError("--model names its own files: leave out -o")
    return model_files(load_op(options.op), arguments.model, open_tree(options.aiter, options.ck, tell))


def conclude(
    board: Leaderboard,
    swept: Sequence[Problem],
    table: Path | None,
    model: ModelFiles | None,
    options: Options,
    arguments: Namespace,
    stopped: bool = False,
) -> int:
    """Write what was asked for, print the winners and the summary, and return the exit status."""
    rows = [board.row(problem) for problem in swept]
    won = {row.problem: result for row in rows if not row.left_out and (result := vendor_win(board, row.problem))}
    missing = {row.problem: row.blocker for row in rows if row.blocker and not (row.left_out or row.problem in won)}
    served = (won.get(row.problem, row.result) for row in rows if not (row.left_out or row.problem in missing))
    winners = list(filter(None, served))
    export_options = model.export_options(_export_options(arguments)) if model else _export_options(arguments)
    if options.location == HERE:
        export_options = replace(export_options, aiter=options.aiter)
    try:
        if arguments.all_results:
            write_all_results(board, swept, arguments.all_results)
        if table:
            done = _export(board, swept, table, export_options, arguments)
            missing = dict(done.missing)
    except UserError:  # with no session, this is all that is left of the sweep
        write_results(sys.stdout, board, winners)
        raise
    if model and not arguments.dry_run:
        sys.stdout.write(contribute(board, swept, model))
    elif not arguments.compare:
        write_results(sys.stdout, board, winners)
    summaries = verification_summary(winners), _vendor_wins(won, swept), public_op_summary(board, swept)
    for summary in filter(None, (*summaries, _failures(board, swept))):
        tell(summary)
    tell_some([f"{problem}: no row: {reason}" for problem, reason in missing.items()], arguments.verbose)
    if arguments.compare and table and not stopped:
        trial = trial_here(options, board.setup.target, tell)
        return 0 if _validate(board, swept, table, export_options, done, trial) and not missing else 1
    return 1 if missing or stopped else 0


def _export_options(arguments: Namespace) -> ExportOptions:
    export_options = replace(RETUNE if arguments.all else ExportOptions(), sort=arguments.sort, force=arguments.force)
    return export_options if arguments.min_gain is None else replace(export_options, min_gain_pct=arguments.min_gain)


def _vendor_wins(won: Mapping[Problem, Result], problems: Sequence[Problem]) -> str:
    if not won:
        return ""
    named = ", ".join(map(str, islice(won, 5))) + f" and {len(won) - 5:,} more" * (len(won) > 5)
    return f"{next(iter(won.values())).candidate} wins {len(won):,} of {counted(len(problems), 'problem')}: {named}."


def _failures(board: Leaderboard, problems: Sequence[Problem]) -> str:
    """A sentence that counts the candidates which failed; empty if none did."""
    counts = Counter(each.status.value for each in failures_of(board, problems))
    told = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    tried = sum(len(board.results(problem)) for problem in problems)
    return told and f"Of {tried:,} candidates: {told}. -o2 gives the reasons."


def _export(
    board: Leaderboard, problems: Sequence[Problem], path: Path, export_options: ExportOptions, arguments: Namespace
) -> Exported:
    while True:
        plan = writers.export(board, problems, path, arguments.allow_estimates, replace(export_options, preview=True))
        _preview(plan, path, arguments.verbose)
        try:
            if not arguments.dry_run:
                plan = writers.export(
                    board, problems, path, arguments.allow_estimates, replace(export_options, shown=plan)
                )
            break
        except TableChanged:
            tell(f"{path} changed after that preview.")
    findings = [each for each in plan.findings if each.rule != "estimated"]  # a closing note sums those up
    tell_some([f"{path}:{each.line}: {each.rule}: {each.message}" for each in findings], arguments.verbose)
    if arguments.dry_run:
        tell(f"{path}: nothing was written.")
        return plan
    tell(
        f"{path}: {len(plan.written)} problems written, {len(plan.kept)} kept as they were, {len(plan.missing)} missing"
    )
    for line in (*(f"What was there before is in {backup}." for backup in plan.backups), *plan.notes):
        tell(line)
    return plan


def _preview(plan: Exported, path: Path, verbose: bool) -> None:
    added = [
        f"  add {c.problem}: {c.after}{c.displaces and ', in place of '}{c.displaces}"
        f"{c.captures and '; captures '}{c.captures}"
        for c in plan.changes
        if not c.before
    ]
    replaced, retimed = (
        [f"  {verb} {c.problem}: {c.before} → {c.after}" for c in plan.changes if c.before and c.retimed == same]
        for verb, same in (("replace", False), ("retime", True))
    )
    again = f", {len(retimed)} given a new time" * bool(retimed)
    tell(f"{path}: {len(added)} to be added, {len(replaced)} replaced{again} and {len(plan.kept)} kept")
    for lines in (added, replaced, retimed, [f"  {problem}: kept: {reason}" for problem, reason in plan.kept]):
        tell_some(lines, verbose)


def _validate(
    board: Leaderboard,
    problems: Sequence[Problem],
    path: Path,
    export_options: ExportOptions,
    done: Exported,
    trial: Trial,
) -> bool:
    """Time AITER with the table as it was and as it is, and say whether nothing got worse."""
    if not done.files:
        tell("The table is unchanged, so there is nothing to compare.")
        return True
    former = next((each for each in done.backups if each.name.startswith(path.resolve().name)), None)
    comparison, sound = validate_table(board.op, path, former, problems, trial, export_options.beside)
    show(comparison, sys.stdout, "In AITER, after against before")
    return sound
