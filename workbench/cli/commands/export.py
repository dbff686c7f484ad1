"""The end of `sweep`: where its rows go, the preview, the export and the validation in AITER."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.core.commands import ExportOptions
from engine.core.events import Exported
from engine.core.model import Problem
from engine.export import writers
from engine.export.report import TableChanged
from engine.session.leaderboard import Leaderboard
from engine.workflows.validate import Trial, validate_table
from workbench.cli.commands.common import tell, tell_some
from workbench.cli.commands.compare import show


def export(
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


def validate(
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
