"""The default command: open the window."""

from argparse import Namespace

from engine.core.errors import UserError
from workbench.cli.arguments import COMMANDS
from workbench.cli.commands.common import shared_options


def run(arguments: Namespace) -> int:
    if arguments.file and not arguments.file.exists():
        raise UserError(f"{arguments.file}: neither a file nor a command ({', '.join(COMMANDS)})")
    if arguments.setup is not None:
        from engine.session.file import is_session
        from engine.session.setups import numbered
        from engine.session.store import list_setups

        if not (arguments.file and is_session(arguments.file)):
            raise UserError("--setup chooses among a session's results: name a session")
        numbered(list_setups(arguments.file), arguments.setup, arguments.file)
    options = shared_options(arguments)
    from workbench.ui import app

    recall_op = not (arguments.op or arguments.file or arguments.dtype)
    return app.run(arguments.file, options, arguments.dtype, recall_op, arguments.setup)
