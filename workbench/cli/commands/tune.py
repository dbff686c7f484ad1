"""The `tune` command: from a deployment's files to a bundle."""

import csv
import sys
from argparse import Namespace

from engine.audit.summary import row_of
from engine.bundle.draft import count_fates
from engine.bundle.folder import REPORT
from engine.bundle.gains import gain_of
from engine.core.commands import ExportBundle, ExportOptions
from engine.core.errors import UserError
from engine.core.events import Bundled
from engine.core.outcomes import Outcome
from engine.shapes.workload import read_workload
from engine.workflows.tune import tune_request, working_session
from engine.workflows.validate import Trial, tree_here, trial_here
from engine.workflows.validate_bundle import validatable, validate_bundle
from workbench.cli.commands.common import sweeping_options, tell, tell_some
from workbench.cli.commands.compare import show
from workbench.cli.progress import tune_headless

_AS_IN_AUDIT = ("op", "layer", "sizes", "dtype", "calls", "state")


def run(arguments: Namespace) -> int:
    options, folder = sweeping_options(arguments), arguments.bundle
    session = working_session(folder, arguments.session)
    if arguments.compare:
        if arguments.dry_run:
            raise UserError("--compare times a bundle that was written: leave out --dry-run")
        tree_here(options)
    workload = read_workload(arguments.files, arguments.op, arguments.dtype, options.target, arguments.tp, arguments.ep)
    for notice in workload.notices:
        tell(notice)
    tune = tune_request(workload, options, arguments.err_ratio, arguments.all)
    export_options = ExportOptions(preview=arguments.dry_run, force=arguments.force, min_gain_pct=arguments.min_gain)
    export = ExportBundle(folder, arguments.allow_estimates, export_options)
    is_spare = not (arguments.session or session.path.exists())  # as long as this run adds nothing to it
    tuned = tune_headless(session, tune, export, arguments.verbose)
    is_spare = not (arguments.session or arguments.dry_run) if tuned.bundled else is_spare and not tuned.audited
    if is_spare and tuned.opened:
        session.path.unlink(missing_ok=True)
    elif tuned.audited and not arguments.session:
        tell(f"The results are in {session.path}, from which the same command goes on.")
    if tuned.bundled:
        if not arguments.compare or tuned.stopped:
            _list(tuned.bundled)
        _summarize(tuned.bundled, arguments.verbose)
    elif tuned.error:
        raise UserError(tuned.error)
    if tuned.stopped or not tuned.bundled:
        tell("Stopped. The same command goes on from here.")
        return 1
    assert tuned.audited
    sound = not arguments.compare or _validate(tuned.bundled, trial_here(options, tuned.audited, tell))
    return int(not sound or any(each.fate in ("held back", "failed") for each in tuned.bundled.outcomes))


def _validate(bundled: Bundled, trial: Trial) -> bool:
    if not validatable(bundled):
        tell("The bundle has no table, so there is nothing to compare.")
        return True
    comparison, sound = validate_bundle(bundled, trial)
    show(comparison, sys.stdout, "In AITER, the bundle against what it ships")
    return sound


def _list(bundled: Bundled) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow((*_AS_IN_AUDIT, "fate", "before_us", "after_us", "source", "detail"))
    writer.writerows(map(_row, bundled.outcomes))
    sys.stdout.flush()


def _summarize(bundled: Bundled, verbose: bool) -> None:
    tell_some(bundled.notes, verbose)
    counts = ", ".join(f"{count:,} {fate}" for fate, count in count_fates(bundled.outcomes).items())
    tell(f"Entries: {len(bundled.outcomes):,}, of which {counts}.")
    if gain := gain_of(bundled.outcomes):
        tell(f"Gain over the {gain.entries:,} that have a time on both sides: {gain}.")
    if bundled.preview:
        tell(f"{bundled.path}: nothing was written. It would hold {', '.join(bundled.files)}.")
        return
    tell(f"{bundled.path / REPORT} has the gain by layer, the reasons, and the steps to deploy and to undo.")
    for text, command in bundled.deploy:
        tell(f"{text}\n    {command}" if command else text)


def _row(outcome: Outcome) -> tuple[object, ...]:
    times = (us and round(us, 4) for us in (outcome.before_us, outcome.after_us))
    known = map(row_of(outcome.audited).get, _AS_IN_AUDIT)
    return *known, outcome.fate, *times, outcome.source, outcome.kernel or outcome.reason
