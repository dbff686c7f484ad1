"""The entry point. Results go to standard output, and everything else to standard error.

Exit status 0: done. 1: ran, with findings or with problems left without a row. 2: bad input or set-up.
"""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from engine.core.errors import UserError
from workbench.cli.arguments import parse


def main(words: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on busy cores its threads spin, and slow a small fit
    arguments = parse(sys.argv[1:] if words is None else words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, for a terminal with no × or µ
    try:
        status: int = importlib.import_module(f"workbench.cli.commands.{arguments.command or 'window'}").run(arguments)
        sys.stdout.flush()
    except UserError as error:
        print(f"ck-workbench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status
