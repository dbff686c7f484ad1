"""The command line's grammar. It imports nothing of the engine, so that `--help` answers at once."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

COMMANDS = {
    "doctor": "say what was found and what is missing",
    "shapes": "print the problems in these files, as AITER's untuned CSV",
    "rank": "print candidates as CSV, best estimate first, with no compiling",
    "sweep": "compile, verify and time candidates, and export the winners",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ck-workbench: {message}\n")


def _number(kind: Callable[[str], float], least: float, most: float = math.inf) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            if least <= (value := kind(text)) <= most:
                return value
        except ValueError:
            pass
        bounds = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
        raise argparse.ArgumentTypeError(f"{text!r} is not a {'whole ' if kind is int else ''}number {bounds}")

    return read


def _ids(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of instance ids, such as 34,78")
    return tuple(map(int, words))


def _shared(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("shared options").add_argument
    add("--op", default="a8w8", help="a8w8 (the default) or a8w8-triton")
    add("--gpu", metavar="NAME", help="the target, such as MI300X; by default this machine's GPU, else MI300X")
    add("--arch", metavar="GFX", help="the target's architecture, such as gfx942")
    add("--cu-num", type=_number(int, 1, 4096), metavar="N", help="its number of compute units")
    add("--dtype", help="int8 (the default) or fp8, for rows that name none")
    add("--aiter", type=Path, metavar="DIR", help="an AITER tree; by default the installed one, else the kit's")
    add("--ck", type=Path, metavar="DIR", help="a Composable Kernel tree; by default AITER's")


def _search(parser: argparse.ArgumentParser, top_default: str) -> None:
    add = parser.add_argument
    add("-i", "--untune_file", dest="shapes", type=Path, metavar="SHAPES", help="by default the example shapes")
    add("--top", type=_number(int, 0), metavar="N", help=f"candidates per problem; 0 for all (default: {top_default})")
    add("-k", "--splitK", dest="split_k", action="store_true", help="try split-K too")


def _sweep(parser: argparse.ArgumentParser) -> None:
    _search(parser, "all on a GPU, 4 on the emulator")
    add = parser.add_argument
    add("-o", "--tune_file", dest="table", type=Path, metavar="TUNED", help="the table to create or update")
    add("-o2", "--profile_file", dest="all_results", type=Path, metavar="ALL", help="a CSV with a row per candidate")
    add("--device", choices=("gpu", "emulator"), help="by default the GPU if it can run the op")
    add("--instances", type=_ids, default=(), metavar="IDS", help="only these, such as 34,78")
    add("--session", type=Path, metavar="FILE", help="keep every result here; resumes if it exists")
    add("--allow-estimates", action="store_true", help="export the emulator's rows, with no latency")
    add("--no-bias", action="store_true", help="production passes no bias, so split-K need not be right with one")
    add = parser.add_argument_group("as in AITER's tuner").add_argument
    add("--all", action="store_true", help="also tune the shapes that TUNED has already")
    add("--errRatio", dest="err_ratio", type=_number(float, 0, 1), default=0.05, metavar="X", help="default: 0.05")
    add("--warmup", type=_number(int, 0, 10_000), default=5, metavar="N", help="calls before a race (default: 5)")
    add("--iters", type=_number(int, 1, 100_000), default=101, metavar="N", help="a finalist's samples (default: 101)")
    add("--timeout", type=_number(float, 1), default=1800, metavar="S", help="for one build or run (default: 1800)")
    add("-v", "--verbose", action="store_true", help="tell of every result as it arrives")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """`command` is None for the window. Shared options may stand before the command or after it."""
    command = _command(words)
    parser = _Parser(prog=f"ck-workbench {command or ''}".strip(), formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.set_defaults(command=command)
    if command is None:
        parser.description = "Tune Composable Kernel instances for AITER. With no command, open the window."
        parser.epilog = "commands:\n" + "\n".join(f"  {name:8}{text}" for name, text in COMMANDS.items())
        parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a session, shapes or a tuned table")
    else:
        parser.description = COMMANDS[command]
    if command == "doctor":
        parser.add_argument("--selftest", action="store_true", help="build, verify and time one kernel of each op")
    elif command == "shapes":
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="CSV files or server logs")
    elif command == "rank":
        _search(parser, "all")
    elif command == "sweep":
        _sweep(parser)
    _shared(parser)
    rest = list(words)
    if command:
        rest.remove(command)
    return parser.parse_args(rest)


def _command(words: Sequence[str]) -> str | None:
    before = _Parser(add_help=False)
    _shared(before)
    rest = before.parse_known_args(words)[1]
    return rest[0] if rest and rest[0] in COMMANDS else None
