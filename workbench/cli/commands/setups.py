"""The `setups` command: what a session holds."""

import csv
import sys
from argparse import Namespace

from engine.export.listings import inert_text
from engine.ops import load_op
from engine.session.file import has_writer
from engine.session.store import list_setups
from workbench.cli.commands.common import tell


def run(arguments: Namespace) -> int:
    op = arguments.op and load_op(arguments.op).name
    saved = [each for each in list_setups(arguments.session) if not op or each.setup.op == op]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("setup", "op", "gpu", "source", "problems", "swept", "errRatio", "versions"))
    for each in saved:
        setup = each.setup
        versions = "; ".join(f"{name} {version}" for name, version in setup.versions.items())
        cells = each.number, setup.op, setup.target, each.holds, each.problems, each.swept, setup.err_ratio, versions
        writer.writerow(inert_text(str(cell)) for cell in cells)
    sys.stdout.flush()
    if has_writer(arguments.session):
        tell(f"{arguments.session}: another program is writing it.")
    return 0
