"""The `kit` command: fetch the compiler and the sources."""

from argparse import Namespace

from engine.compiler import kit_archive
from workbench.cli.commands.common import tell


def run(arguments: Namespace) -> int:
    (kit_archive.pack if arguments.action == "pack" else kit_archive.unpack)(arguments.file, tell)
    return 0
