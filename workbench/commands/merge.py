from argparse import Namespace

from engine.tables.merge import deployed_tree, merge_files
from workbench.commands.common import shared_options, tell, tell_some, uncollected


@uncollected()
def run(arguments: Namespace) -> int:
    options, output = shared_options(arguments), arguments.output
    over = deployed_tree(options.aiter) if arguments.over_shipped else None
    merged = merge_files(
        arguments.tables, output, options.target, arguments.dtype, arguments.min_gain, over, arguments.dry_run
    )
    for label, lines in merged.account.items():
        tell_some([f"{label}: {line}" for line in lines], arguments.verbose)
    state = "" if merged.changed and not arguments.dry_run else "; nothing was written"
    tell(f"{output}: {merged.summary}{state}")
    if merged.backup:
        tell(f"The table as it was is in {merged.backup}.")
    return 1 if merged.left_out else 0
