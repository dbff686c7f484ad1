"""The `report` command: a session as one HTML file."""

from argparse import Namespace
from contextlib import closing

from engine.core.garbage import uncollected
from engine.report.page import require_report
from engine.workflows.export import SavedSession
from engine.workflows.report import write_report
from workbench.cli.commands.common import chosen_op, tell


@uncollected()
def run(arguments: Namespace) -> int:
    require_report(arguments.output)
    with closing(SavedSession(arguments.session, arguments.setup)) as session:
        write_report(session.boards, arguments.output, chosen_op(arguments, session.boards))
    tell(f"Wrote {arguments.output}. It needs no network and no other file.")
    return 0
