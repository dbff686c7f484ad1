"""The `export` command: a saved session's table, list of candidates or bundle."""

from argparse import Namespace
from contextlib import closing

from engine.bundle.draft import draft_bundle
from engine.core.commands import ExportBundle, Options
from engine.core.errors import UserError
from engine.core.garbage import uncollected
from engine.core.outcomes import has_gaps
from engine.session.leaderboard import Leaderboard
from engine.workflows.export import SavedSession, board_of, use_fewest_kernels
from engine.workflows.sweep_request import require_outputs
from engine.workflows.validate import trial_here
from workbench.cli.commands import bundle_ending, ending
from workbench.cli.commands.common import chosen_op, tell

_FOR_ONE_OP = {
    "all_results": "-o2",
    "model": "--model",
    "fewest_kernels": "--fewest-kernels",
    "sort": "--sort",
    "all": "--all",
}


@uncollected()
def run(arguments: Namespace) -> int:
    if (arguments.aiter or arguments.ck) and not (arguments.compare or arguments.model):
        raise UserError("rows are for the AITER that the session was swept with: --aiter is for --compare and --model")
    with closing(SavedSession(arguments.session, arguments.setup)) as session:
        boards, op = session.boards, chosen_op(arguments, session.boards)
        if boards.audit and not op and (arguments.table or not arguments.all_results):
            return _workload(session, arguments)
        return _one_op(board_of(boards, op), arguments)


def _one_op(board: Leaderboard, arguments: Namespace) -> int:
    setup = board.setup
    options = Options(setup.op, target=setup.target, aiter=arguments.aiter, ck=arguments.ck, table=arguments.table)
    ending.require_usable(arguments, options)
    model = ending.model_of(arguments, options)
    table = model.tuned if model else options.table
    ending.require_comparable(arguments, table)
    require_outputs(board.op, table, arguments.all_results, arguments.session)
    how = "measured" if setup.source == "measured" else "checked on the emulator, with estimated latencies"
    tell(f"{arguments.session}: {setup.op} for {setup.target}, {how}.")
    if arguments.fewest_kernels:
        tell(str(use_fewest_kernels(board)))
    return ending.conclude(board, list(board.plans), table, model, options, arguments)


def _workload(session: SavedSession, arguments: Namespace) -> int:
    audit, options = session.boards.audit, Options(aiter=arguments.aiter, ck=arguments.ck)
    assert audit
    if given := [flag for name, flag in _FOR_ONE_OP.items() if getattr(arguments, name)]:
        cause = f"{arguments.session} holds a workload, and {given[0]} is for one op"
        raise UserError(f"{cause}: give --op ({', '.join(session.boards)}), or leave it out")
    ending.require_comparable(arguments, arguments.table)
    bundle_ending.require_comparable(arguments, options)
    tell(f"{arguments.session}: {audit.workload.name} on {audit.about}.")
    export_options = bundle_ending.export_options(arguments)
    if arguments.table is None:
        outcomes = draft_bundle(session.boards, arguments.allow_estimates, export_options).outcomes
        bundle_ending.list_outcomes(outcomes)
        bundle_ending.count_outcomes(outcomes)
        tell("Nothing was written: -o DIR writes the bundle.")
        return int(has_gaps(outcomes))
    bundled = session.bundle(ExportBundle(arguments.table, arguments.allow_estimates, export_options))
    return bundle_ending.conclude(bundled, arguments, lambda: trial_here(options, audit.target, tell))
