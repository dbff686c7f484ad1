"""How `tune` and `export` end for a workload: each entry's fate, the summary and the validation in AITER."""

import csv
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

from engine.audit.summary import row_of
from engine.bundle.folder import REPORT
from engine.core.commands import ExportOptions, Options
from engine.core.errors import UserError
from engine.core.events import Bundled
from engine.core.outcomes import Outcome, count_fates, has_gaps
from engine.report.gains import gain_of
from engine.workflows.validate import Trial, tree_here
from engine.workflows.validate_bundle import validatable, validate_bundle
from workbench.cli.commands.common import tell, tell_some
from workbench.cli.commands.compare import show

_AS_IN_AUDIT = ("op", "layer", "sizes", "dtype", "calls", "state")


def require_comparable(arguments: Namespace, options: Options) -> None:
    if arguments.compare:
        if arguments.dry_run:
            raise UserError("--compare times a bundle that was written: leave out --dry-run")
        tree_here(options)


def export_options(arguments: Namespace) -> ExportOptions:
    return ExportOptions(preview=arguments.dry_run, force=arguments.force, min_gain_pct=arguments.min_gain or 0.0)


def conclude(bundled: Bundled, arguments: Namespace, trial: Callable[[], Trial]) -> int:
    """Print what the bundle holds, time it in AITER if that was asked for, and return the exit status."""
    if not arguments.compare:
        list_outcomes(bundled.outcomes)
    summarize(bundled, arguments.verbose)
    sound = not arguments.compare or _validate(bundled, trial())
    return int(not sound or has_gaps(bundled.outcomes))


def _validate(bundled: Bundled, trial: Trial) -> bool:
    if not validatable(bundled):
        tell("The bundle has no table, so there is nothing to compare.")
        return True
    comparison, sound = validate_bundle(bundled, trial)
    show(comparison, sys.stdout, "In AITER, the bundle against what it ships")
    return sound


def list_outcomes(outcomes: Sequence[Outcome]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow((*_AS_IN_AUDIT, "fate", "before_us", "after_us", "source", "detail"))
    writer.writerows(map(_row, outcomes))
    sys.stdout.flush()


def count_outcomes(outcomes: Sequence[Outcome]) -> None:
    counts = ", ".join(f"{count:,} {fate}" for fate, count in count_fates(outcomes).items())
    tell(f"Entries: {len(outcomes):,}, of which {counts}.")
    if gain := gain_of(outcomes):
        tell(f"Gain over the {gain.entries:,} that have a time on both sides: {gain}.")


def summarize(bundled: Bundled, verbose: bool) -> None:
    tell_some(bundled.notes, verbose)
    count_outcomes(bundled.outcomes)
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
