"""What the commands share: reading their options and their shapes."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from engine.commands import Options
from engine.model import Problem
from engine.ops import load_op
from engine.tables.shapes import read_shapes
from engine.targets import find_target


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def shared_options(arguments: Namespace) -> Options:
    target = find_target(arguments.gpu, arguments.arch, arguments.cu_num)
    return Options(op=load_op(arguments.op).name, target=target, aiter=arguments.aiter, ck=arguments.ck)


def problems_in(files: Sequence[Path | None], options: Options, dtype: str | None) -> tuple[Problem, ...]:
    """None stands for the op's example shapes."""
    op = load_op(options.op)
    shapes = read_shapes([path or op.example_shapes for path in files], op, dtype, options.target)
    for notice in shapes.notices:
        tell(notice)
    return shapes.problems
