"""The `compare` command: two sets of timings, shape by shape."""

import sys
from argparse import Namespace
from typing import TextIO

from engine.core.errors import UserError
from engine.core.garbage import uncollected
from engine.session.file import is_session
from engine.workflows.compare import Comparison, compare, write_comparison
from engine.workflows.config_timings import read_sides
from engine.workflows.timings import session_timings
from workbench.cli.commands.common import shared_options, tell


@uncollected()
def run(arguments: Namespace) -> int:
    target = shared_options(arguments).target
    paths = arguments.a, arguments.b
    if any(number is not None for number in arguments.setup) and not any(map(is_session, paths)):
        raise UserError("--setup chooses among a session's results, and neither A nor B is a session")
    first, second = (
        session_timings(path, number, arguments.op) if is_session(path) else path
        for path, number in zip(paths, arguments.setup, strict=True)
    )
    a, b = read_sides(first, second, arguments.aiter, arguments.op, target)
    comparison = compare(a, b, target, arguments.dtype)
    return 1 if show(comparison, sys.stdout, f"{arguments.b} against {arguments.a}") else 0


def show(comparison: Comparison, stream: TextIO, title: str) -> int:
    """Print a comparison, and return how many shapes are slower."""
    write_comparison(stream, comparison)
    stream.flush()
    for line in (*comparison.notes, f"{title}: {comparison.summary}"):
        tell(line)
    return comparison.slower
