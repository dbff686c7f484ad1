"""The `merge` command: one tuned table from several."""

from argparse import Namespace

from engine.core.garbage import uncollected
from engine.export.merge import merge_files
from engine.export.merge_options import MergeOptions
from workbench.cli.commands.common import shared_options, tell, tell_some


@uncollected()
def run(arguments: Namespace) -> int:
    options, output = shared_options(arguments), arguments.output
    as_given = {name: getattr(arguments, name) for name in ("dtype", "op", "aiter", "over_shipped", "force")}
    how = MergeOptions(options.target, min_gain_pct=arguments.min_gain, preview=arguments.dry_run, **as_given)
    merged = merge_files(arguments.tables, output, how)
    for label, lines in merged.account.items():
        tell_some([f"{label}: {line}" for line in lines], arguments.verbose)
    for note in merged.notes:
        tell(note)
    if merged.passed_over and arguments.over_shipped and not arguments.force:
        tell("If a sweep raced your rows against the shipped ones, and they won, --force keeps them.")
    state = "" if merged.changed and not arguments.dry_run else "; nothing was written"
    tell(f"{output}: {merged.summary}{state}")
    if merged.backup:
        tell(f"The table as it was is in {merged.backup}.")
    return 1 if merged.left_out else 0
