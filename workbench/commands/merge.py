from argparse import Namespace

from engine.aiter import locate_tree
from engine.errors import UserError
from engine.tables.merge import merge_files
from workbench.commands.common import shared_options, tell, tell_some, uncollected


@uncollected()
def run(arguments: Namespace) -> int:
    options, output = shared_options(arguments), arguments.output
    over = locate_tree(options.aiter, options.ck) if arguments.over_shipped else None
    if over and over.origin == "kit":
        raise UserError("--over-shipped takes the tables of the AITER that you deploy: install it, or pass --aiter DIR")
    merged = merge_files(
        arguments.tables, output, options.target, arguments.dtype, arguments.min_gain, over, arguments.dry_run
    )
    for label, lines in (("replaced", merged.replaced), ("kept", merged.passed_over), ("left out", merged.left_out)):
        tell_some([f"{label}: {line}" for line in lines], arguments.verbose)
    state = "" if merged.changed and not arguments.dry_run else "; nothing was written"
    counts = f"{merged.added:,} added, {len(merged.replaced):,} replaced, {len(merged.left_out):,} left out"
    tell(f"{output}: {merged.rows:,} rows: {counts}{state}")
    if merged.backup:
        tell(f"The table as it was is in {merged.backup}.")
    return 1 if merged.left_out else 0
