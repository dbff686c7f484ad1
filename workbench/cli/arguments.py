"""The command line's grammar. It imports next to nothing of the engine, so that `--help` answers at once."""

import argparse
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from engine.core.limits import (
    BUDGET_S,
    COUNT,
    CU_NUM,
    ERR_RATIO,
    INSTANCE_ID,
    ITERS,
    PER_CENT,
    RANKS,
    TIMEOUT_S,
    WARMUP,
    Limits,
)

COMMANDS = {
    "doctor": "say what was found and what is missing",
    "audit": "list a deployment's problems, and say what AITER runs for each and what is untuned",
    "shapes": "print the problems in these files, as AITER's untuned CSV",
    "rank": "print candidates as CSV, best estimate first, with no compiling",
    "tune": "sweep what a deployment has untuned or broken, in every op, and write a bundle to deploy",
    "sweep": "compile, verify and time candidates, and export the winners",
    "export": "write a session's table, or its workload's bundle, with no GPU and no compiler",
    "report": "write a session's summary, plots, winners and failures as one HTML file",
    "check": "find the rows of a tuned table, or the Triton configs, that would hurt in production",
    "merge": "make one tuned table of several, with no repeated key",
    "compare": "say for each shape whether B is faster than A, slower, or undecided",
    "setups": "list what a session holds, measured setups first, with the numbers that --setup takes",
    "kit": "pack the compilers and headers into one file, or unpack it on a machine with no network",
}


class _Parser(argparse.ArgumentParser):
    """An argument parser that reports an error in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ck-workbench: {message}\n")


def _number(allowed: Limits) -> Callable[[str], float]:
    def read(text: str) -> float:
        with suppress(ValueError):
            if allowed.admit(value := allowed.kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {allowed}")

    return read


def _list_of(form: str, what: str) -> Callable[[str], tuple[int | str, ...]]:
    def read(text: str) -> tuple[int | str, ...]:
        words = text.replace(",", " ").split()
        if not words or not all(re.fullmatch(form, word) for word in words):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of {what}")
        return tuple(dict.fromkeys(int(word) if word.isdecimal() else word for word in words))

    return read


def _setup_pair(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,18})(?:,(\d{1,18}))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a setup's number nor two, such as 1,3")
    return int(found[1]), int(found[2] or found[1])


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither True nor False")
    return text.lower() == "true"


def _shared(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("shared options").add_argument
    add("--op", default="a8w8", help="the kernel family: a8w8 (the default), or another that `doctor` lists")
    add("--gpu", metavar="NAME", help="the target, such as MI300X; by default this machine's GPU, else MI300X")
    add("--arch", metavar="GFX", help="the target's architecture, such as gfx942")
    add("--cu-num", type=_number(CU_NUM), metavar="N", help="its number of compute units")
    add("--dtype", help="for rows that name none, such as fp8; by default the op's first")
    add("--aiter", type=Path, metavar="DIR", help="an AITER tree; by default the installed one, else the kit's")
    add("--ck", type=Path, metavar="DIR", help="a Composable Kernel tree; by default AITER's")


def _location(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where the work is done").add_argument
    numbers = _list_of(r"\d+", "GPUs, such as 0,1")
    add("--gpus", type=numbers, default=(), metavar="LIST", help="as torch numbers them, such as 0,1; by default all")
    add("--mp", dest="most_gpus", type=_number(COUNT), default=0, metavar="N", help="use at most N GPUs")
    add("--host", default="", metavar="USER@SERVER", help="over ssh; --aiter and --ck are then paths there")
    add("--container", default="", metavar="NAME", help="in this running container, of docker or podman")
    add("--ray", default="", metavar="ADDRESS", help="on this Ray cluster, such as auto or head:6379")
    add("--python", default="", metavar="PATH", help="the Python with torch on the host or in the container")


def _setup(parser: argparse.ArgumentParser) -> None:
    text = "the session's setup, as `setups` numbers them; by default the latest that has measurements"
    parser.add_argument("--setup", type=_number(COUNT), metavar="N", help=text)


def _shapes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="CSV files, logs, a config.json or a checkpoint")
    grid = "each shape at these M, such as 1,16,32 or 1..4096; by default all that AITER pads to"
    add("--grid", nargs="?", const="", metavar="MS", help=grid)
    _parallel(parser)


def _parallel(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tp", type=_number(RANKS), default=1, metavar="N", help="tensor-parallel size, for a model")
    add("--ep", type=_number(RANKS), default=1, metavar="N", help="expert-parallel size, for a model")


def _workload(parser: argparse.ArgumentParser) -> None:
    files = "server logs, profiler traces, a model's config.json or folder, or lists of shapes"
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=files)
    _parallel(parser)


def _audit(parser: argparse.ArgumentParser) -> None:
    _workload(parser)
    parser.add_argument("--csv", action="store_true", help="print op,layer,sizes,dtype,calls,state,kernel,us,share")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every problem with its kernel, and why")


def _shape_list(parser: argparse.ArgumentParser) -> None:
    examples = "by default the example shapes"
    parser.add_argument("-i", "--untune_file", dest="shapes", type=Path, metavar="SHAPES", help=examples)


def _search(parser: argparse.ArgumentParser, top_default: str) -> None:
    add = parser.add_argument
    add("--top", type=_number(COUNT), metavar="N", help=f"candidates per problem; 0 for all (default: {top_default})")
    add("-k", "--splitK", dest="split_k", action="store_true", help="try split-K too")
    tile = "try the CK instances that can be derived for this tile, such as 48x64x256 or 48x64x256,1x4,v3; may repeat"
    add("--tile", dest="tiles", action="append", default=[], metavar="MxNxK", help=tile)


def _sweeping(parser: argparse.ArgumentParser, budget_for: str) -> Callable[..., object]:
    """The options that `sweep` and `tune` share. Returns what adds to the group of those that AITER's tuner has."""
    _search(parser, "all on a GPU, 4 on the emulator")
    add = parser.add_argument
    add("--device", choices=("gpu", "emulator"), help="by default the GPU if it can run the op")
    spaces = "the op's fixed list of instances, or a search of many more; by default wide for a Triton op on a GPU"
    add("--space", choices=("list", "wide"), help=spaces)
    budget = f"the time for the whole {budget_for}; by default a search goes on until little is left to gain"
    add("--budget", dest="budget_s", type=_number(BUDGET_S), default=0.0, metavar="SECONDS", help=budget)
    add("--session", type=Path, metavar="FILE", help="keep every result here; resumes if it exists")
    add("--no-bias", action="store_true", help="production passes no bias, so split-K need not be right with one")
    _exporting(add)
    add = parser.add_argument_group("as in AITER's tuner").add_argument
    add("--errRatio", dest="err_ratio", type=_number(ERR_RATIO), metavar="X", help="default: 0.05, and 0.1 for MoE")
    add("--warmup", type=_number(WARMUP), default=5, metavar="N", help="calls before a race (default: 5)")
    add("--iters", type=_number(ITERS), default=101, metavar="N", help="a finalist's samples (default: 101)")
    add("--timeout", type=_number(TIMEOUT_S), default=1800, metavar="S", help="for one build or run (default: 1800)")
    add("-v", "--verbose", action="store_true", help="tell of every result as it arrives")
    return add


def _tune(parser: argparse.ArgumentParser) -> None:
    _workload(parser)
    parser.add_argument("-o", dest="bundle", type=Path, required=True, metavar="DIR", help="the bundle, new or resumed")
    add = _sweeping(parser, "job")
    add("--all", action="store_true", help="also sweep the entries that AITER has a row for")
    _min_gain(add, 0.0, "any gain beyond noise")
    add("--compare", action="store_true", help="then time AITER's own ops as shipped and with the bundle")


def _sweep(parser: argparse.ArgumentParser) -> None:
    _shape_list(parser)
    _setup(parser)
    add: Callable[..., object] = parser.add_argument
    _outputs(add, "the table to create or update")
    ids = _list_of(INSTANCE_ID, "instance ids, such as 34,78, t2 or f373")
    add("--instances", type=ids, default=(), metavar="IDS", help="only these, such as 34,78")
    add("--only", default="", metavar="TEXT", help="only the instances that match, such as 'm<=64 v3'")
    add = _sweeping(parser, "of a wide search")
    add(
        "--all", action="store_true", help="also tune the shapes that TUNED has; with -i TUNED, renew its rows in place"
    )
    _updating(add)


def _export(parser: argparse.ArgumentParser) -> None:
    _session(parser)
    add: Callable[..., object] = parser.add_argument
    _outputs(add, "the table to create or update or, for a workload with no --op, the bundle's folder")
    _exporting(add)
    add("--all", action="store_true", help="give the rows of TUNED that keep their kernel their new times too")
    _updating(add)
    add("-v", "--verbose", action="store_true", help="list every row that is written, kept or missing")
    add("--aiter", type=Path, metavar="DIR", help="the AITER tree for --compare and --model")
    add("--ck", type=Path, metavar="DIR", help="the Composable Kernel tree for --compare")


def _report(parser: argparse.ArgumentParser) -> None:
    _session(parser)
    parser.add_argument("-o", dest="output", type=Path, required=True, metavar="FILE", help="the HTML file to write")


def _session(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", type=Path, metavar="SESSION", help="it is only read, so a sweep may be writing it")
    parser.add_argument("--op", help="only this op of the session")
    _setup(parser)


def _outputs(add: Callable[..., object], table: str) -> None:
    add("-o", "--tune_file", dest="table", type=Path, metavar="TUNED", help=table)
    add("-o2", "--profile_file", dest="all_results", type=Path, metavar="ALL", help="a CSV with a row per candidate")
    add(
        "--model",
        metavar="NAME",
        help="write a model's pair of files for AITER, and print a table for the pull request",
    )
    add(
        "--fewest-kernels", action="store_true", help="among ties, choose so that AITER has the fewest kernels to build"
    )


def _exporting(add: Callable[..., object]) -> None:
    add("--allow-estimates", action="store_true", help="export the emulator's rows, with no latency")
    add("--force", action="store_true", help="write rows even where they may be slower than what AITER runs now")
    add("--dry-run", action="store_true", help="show what the export would do, and leave the output as it is")


def _updating(add: Callable[..., object]) -> None:
    _min_gain(add, None, "3 with --all, else any gain beyond noise")
    add("--compare", action="store_true", help="then time AITER's own op with the table as it was and as it is")
    add(
        "--sort",
        nargs="?",
        type=_truth,
        const=True,
        default=False,
        metavar="BOOL",
        help="order TUNED by GPU, N, M and K",
    )


def _min_gain(add: Callable[..., object], default: float | None, in_words: str) -> None:
    text = f"replace a sound row only for a gain above this (default: {in_words})"
    add("--min_improvement_pct", dest="min_gain", type=_number(PER_CENT), default=default, metavar="X", help=text)


def _check(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", type=Path, metavar="TUNED", help="any of AITER's tuned tables, or a file or folder of Triton configs")
    add("--sample", type=_number(COUNT), metavar="N", help="compile and emulate only N of the Triton configs")
    add("--shapes", type=Path, metavar="FILE", help="also say what AITER would run for these shapes, and why")
    add("--csv", action="store_true", help="print line,rule,message, after the file for Triton configs")
    add("--repair", action="store_true", help="give stale rows the id that their kernel's name has, keeping a backup")
    add(
        "--with",
        dest="beside",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a table that AITER merges it with",
    )
    add("--errRatio", dest="err_ratio", type=_number(ERR_RATIO), metavar="X", help="default: 0.05, and 0.1 for MoE")


def _merge(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", nargs="+", type=Path, metavar="TUNED", help="CSVs, or Triton configs; a tie goes to the earlier")
    add("-o", dest="output", type=Path, required=True, metavar="OUT", help="if it exists, its rows take part, first")
    add("--over-shipped", action="store_true", help="make OUT anew: these rows, laid over those that AITER ships")
    _min_gain(add, 3.0, "3")
    add(
        "--force", action="store_true", help="take measured rows even where they may be slower than those they displace"
    )
    add("--dry-run", action="store_true", help="say what would change, and write nothing")
    add("-v", "--verbose", action="store_true", help="list every row that is replaced or left out")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Parse the arguments. `command` is None for the window. Shared options may stand before or after it."""
    command = _command(words)
    parser = _Parser(prog=f"ck-workbench {command or ''}".strip(), formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.set_defaults(command=command)
    if command is None:
        parser.description = "Tune Composable Kernel instances for AITER. With no command, open the window."
        parser.epilog = "commands:\n" + "\n".join(f"  {name:9}{text}" for name, text in COMMANDS.items())
        parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a log, trace, model, list or session")
        _setup(parser)
        versions = "print our version, and those of the AITER and CK in use"
        parser.add_argument("--version", dest="command", action="store_const", const="version", help=versions)
    else:
        parser.description = COMMANDS[command]
    if command == "doctor":
        parser.add_argument("--selftest", action="store_true", help="build, verify and time one kernel of each op")
        parser.add_argument("--report", type=Path, metavar="FILE", help="also write what the self-test found here")
    elif command == "kit":
        parser.add_argument("action", choices=("pack", "unpack"))
        parser.add_argument("file", type=Path, metavar="FILE", help="the archive")
    elif command == "audit":
        _audit(parser)
    elif command == "shapes":
        _shapes(parser)
    elif command == "rank":
        _shape_list(parser)
        _search(parser, "all")
    elif command == "tune":
        _tune(parser)
    elif command == "sweep":
        _sweep(parser)
    elif command == "export":
        _export(parser)
    elif command == "report":
        _report(parser)
    elif command == "check":
        _check(parser)
    elif command == "merge":
        _merge(parser)
    elif command == "compare":
        for name in "ab":
            parser.add_argument(
                name, type=Path, metavar=name.upper(), help="a session, a tuned table, Triton configs or an -o2 file"
            )
        numbers = "the setup of each session, as `setups` numbers them, or A's and B's, such as 1,3"
        parser.add_argument("--setup", type=_setup_pair, default=(None, None), metavar="N[,N]", help=numbers)
    elif command == "setups":
        parser.add_argument("session", type=Path, metavar="SESSION")
        parser.add_argument("--op", help="only this op's")
    if command in (None, "sweep", "tune"):
        _location(parser)
    if command not in ("export", "report", "setups"):  # a session says which GPU and AITER it is for
        _shared(parser)
    if command not in ("rank", "kit"):
        parser.set_defaults(op=None)  # the window remembers the last, the doctor tries all, and files have their own
    rest = list(words)
    if command:
        rest.remove(command)
    arguments, unknown = parser.parse_known_args(rest)
    if unknown and command is None and arguments.file and not arguments.file.exists():
        parser.error(f"unknown command {str(arguments.file)!r}: choose from {', '.join(COMMANDS)}")
    return parser.parse_args(rest)


def _command(words: Sequence[str]) -> str | None:
    before = _Parser(add_help=False)
    _shared(before)
    _location(before)
    before.add_argument("--setup")
    rest = before.parse_known_args(words)[1]
    return rest[0] if rest and rest[0] in COMMANDS else None
