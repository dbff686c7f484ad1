"""The default command: open the window."""

from argparse import Namespace

from engine.core.errors import UserError
from workbench.cli.arguments import COMMANDS
from workbench.cli.commands.common import shared_options


def run(arguments: Namespace) -> int:
    if arguments.file and not arguments.file.exists():
        raise UserError(f"{arguments.file}: neither a file nor a command ({', '.join(COMMANDS)})")
    options = shared_options(arguments)
    from workbench.ui import app

    return app.run(
        arguments.file, options, arguments.dtype, recall_op=not (arguments.op or arguments.file or arguments.dtype)
    )
