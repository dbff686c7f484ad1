"""The command line that is equivalent to the window's next sweep."""

import hashlib
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.model import Problem
from engine.core.paths import APP
from engine.core.targets import amd_targets
from engine.ops import load_op
from engine.shapes.read import format_shapes

_MOST_INLINE = 200  # shapes that go into the command itself, so that it can be pasted on any machine
_FLAGS = {
    "device": "--device",
    "space": "--space",
    "budget_s": "--budget",
    "top": "--top",
    "instances": "--instances",
    "only": "--only",
    "split_k": "-k",
    "err_ratio": "--errRatio",
    "warmup": "--warmup",
    "iters": "--iters",
    "aiter": "--aiter",
    "ck": "--ck",
    "host": "--host",
    "container": "--container",
    "ray": "--ray",
    "python": "--python",
    "gpus": "--gpus",
}


def sweep_command(
    options: Options,
    problems: Sequence[Problem] | None,
    calls: Mapping[Problem, int],
    dtype: str | None,
    allow_estimates: bool,
    folder: Path,
) -> str:
    """With no `problems`, it sweeps the examples in `dtype`. A long list is saved in `folder`."""
    op = load_op(options.op)
    words = [APP, "sweep", "--op", options.op, *_option_words(options)]
    if options.device != "emulator" or allow_estimates:
        words += ["-o", str(options.table), "--all"] if options.table else ["-o", op.table.file_name]
        words += ["--allow-estimates"] * (options.device == "emulator")
    if problems is None:
        return shlex.join([*words, *(["--dtype", dtype] if dtype else [])])
    text = format_shapes(problems, op, options.target, calls)
    if len(problems) <= _MOST_INLINE and os.name == "posix":
        return f"{shlex.join([*words, '-i', '/dev/stdin'])} <<'SHAPES'\n{text}SHAPES\n"
    path = folder / f"{op.name}-{hashlib.sha256(text.encode()).hexdigest()[:12]}.csv"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"{path}: the shapes cannot be saved there: {error.strerror or error}") from error
    return shlex.join([*words, "-i", str(path)])


def tune_command(options: Options, paths: Sequence[Path], tp: int, ep: int) -> str:
    """The same for a workload that was read from these files."""
    options = replace(options, err_ratio=load_op(options.op).err_ratio)
    splits = (word for flag, number in (("--tp", tp), ("--ep", ep)) if number > 1 for word in (flag, str(number)))
    words = [APP, "tune", *(str(path.absolute()) for path in paths), *splits, *_option_words(options), "-o", "bundle"]
    return shlex.join(words + ["--allow-estimates"] * (options.device == "emulator"))


def _option_words(options: Options) -> Iterator[str]:
    if (target := options.target) in amd_targets() and target:
        yield from ("--gpu", target.name)
    elif target:
        yield from ("--arch", target.gfx, "--cu-num", str(target.cu_num))
    usual = Options(err_ratio=load_op(options.op).err_ratio)
    for name, flag in _FLAGS.items():
        if (value := getattr(options, name)) != getattr(usual, name):
            yield flag
            if isinstance(value, float):
                yield f"{value:.12g}"
            elif value is not True:
                yield ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
    if not options.bias:
        yield "--no-bias"
