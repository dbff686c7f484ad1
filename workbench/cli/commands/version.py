"""`--version`: ours, and those of the AITER and CK in use."""

from argparse import Namespace

from engine.workflows.versions import version_lines


def run(arguments: Namespace) -> int:
    print(*version_lines(arguments.aiter, arguments.ck), sep="\n")
    return 0
