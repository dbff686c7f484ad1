"""What the commands share: reading their options and their shapes."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.core.commands import WHERE, Options
from engine.core.errors import UserError
from engine.core.model import Problem
from engine.core.targets import find_target
from engine.ops import load_op
from engine.session.boards import Boards
from engine.shapes.read import Shapes, read_shapes
from engine.workflows.sweep_request import require_reachable

_LISTED = 10


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def tell_some(lines: Sequence[str], verbose: bool) -> None:
    for line in lines if verbose else lines[:_LISTED]:
        tell(line)
    if len(lines) > _LISTED and not verbose:
        tell(f"  and {len(lines) - _LISTED:,} more, which -v lists")


def shared_options(arguments: Namespace) -> Options:
    target = find_target(arguments.gpu, arguments.arch, arguments.cu_num)
    where = {name: value for name, value in vars(arguments).items() if name in WHERE}
    options = Options(op=load_op(arguments.op or Options.op).name, target=target, **where)
    require_reachable(options)
    return options


def sweeping_options(arguments: Namespace) -> Options:
    """The options that `sweep` and `tune` share, but for those whose default goes by op."""
    as_given = ("device", "space", "budget_s", "top", "split_k", "warmup", "iters", "force")
    options = replace(shared_options(arguments), **{name: getattr(arguments, name) for name in as_given})
    return replace(options, bias=not arguments.no_bias, timeout_s=arguments.timeout, tiles=tuple(arguments.tiles))


def chosen_op(arguments: Namespace, boards: Boards) -> str | None:
    """The op that --op names or, in a session with no workload, the one whose setup --setup names."""
    of_setup = boards.latest.setup.op if boards.latest and arguments.setup is not None else None
    named = arguments.op and load_op(arguments.op).name
    if named and of_setup and named != of_setup and not boards.audit:
        raise UserError(f"setup {arguments.setup} is of {of_setup}, and not of {named}")
    return named or (None if boards.audit else of_setup)


def problems_in(files: Sequence[Path | None], options: Options, dtype: str | None) -> tuple[Problem, ...]:
    return shapes_in(files, options, dtype).problems


def shapes_in(files: Sequence[Path | None], options: Options, dtype: str | None) -> Shapes:
    """Read the shapes of these files. None stands for the op's example shapes."""
    op = load_op(options.op)
    shapes = read_shapes([path or op.example_shapes for path in files], op, dtype, options.target)
    for notice in shapes.notices:
        tell(notice)
    return shapes
