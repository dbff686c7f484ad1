"""The `compare` command: two sets of timings, shape by shape."""

import sys
from argparse import Namespace
from typing import TextIO

from engine.core.garbage import uncollected
from engine.workflows.compare import Comparison, compare, write_comparison
from engine.workflows.config_timings import read_sides
from workbench.cli.commands.common import shared_options, tell


@uncollected()
def run(arguments: Namespace) -> int:
    target = shared_options(arguments).target
    a, b = read_sides(arguments.a, arguments.b, arguments.aiter, arguments.op, target)
    comparison = compare(a, b, target, arguments.dtype)
    return 1 if show(comparison, sys.stdout, f"{arguments.b} against {arguments.a}") else 0


def show(comparison: Comparison, stream: TextIO, title: str) -> int:
    """Print a comparison, and return how many shapes are slower."""
    write_comparison(stream, comparison)
    stream.flush()
    for line in (*comparison.notes, f"{title}: {comparison.summary}"):
        tell(line)
    return comparison.slower
