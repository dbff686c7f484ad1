"""The `tune` command: from a deployment's files to a bundle."""

from argparse import Namespace
from functools import partial

from engine.core.commands import ExportBundle
from engine.core.errors import UserError
from engine.shapes.workload import read_workload
from engine.workflows.tune import tune_request, working_session
from engine.workflows.validate import trial_here
from workbench.cli.commands import bundle_ending
from workbench.cli.commands.common import sweeping_options, tell
from workbench.cli.progress import tune_headless


def run(arguments: Namespace) -> int:
    options, folder = sweeping_options(arguments), arguments.bundle
    session = working_session(folder, arguments.session)
    bundle_ending.require_comparable(arguments, options)
    workload = read_workload(arguments.files, arguments.op, arguments.dtype, options.target, arguments.tp, arguments.ep)
    for notice in workload.notices:
        tell(notice)
    tune = tune_request(workload, options, arguments.err_ratio, arguments.all)
    export = ExportBundle(folder, arguments.allow_estimates, bundle_ending.export_options(arguments))
    is_spare = not (arguments.session or session.path.exists())  # as long as this run adds nothing to it
    tuned = tune_headless(session, tune, export, arguments.verbose)
    is_spare = not (arguments.session or arguments.dry_run) if tuned.bundled else is_spare and not tuned.audited
    if is_spare and tuned.opened:
        session.path.unlink(missing_ok=True)
    elif tuned.audited and not arguments.session:
        tell(f"The results are in {session.path}, from which the same command goes on.")
    if tuned.error and not tuned.bundled:
        raise UserError(tuned.error)
    if tuned.bundled and not tuned.stopped:
        assert tuned.audited
        return bundle_ending.conclude(tuned.bundled, arguments, partial(trial_here, options, tuned.audited, tell))
    if tuned.bundled:
        bundle_ending.list_outcomes(tuned.bundled.outcomes)
        bundle_ending.summarize(tuned.bundled, arguments.verbose)
    tell("Stopped. The same command goes on from here.")
    return 1
