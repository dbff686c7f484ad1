"""What the commands share: reading their options and their shapes."""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from engine.core.commands import WHERE, FindGpu, Options, Quit
from engine.core.errors import UserError
from engine.core.events import Event, GpuFound
from engine.core.location import HERE
from engine.core.model import Problem, Target
from engine.core.targets import find_target
from engine.devices.driver import has_driver
from engine.ops import load_op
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


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector. A large table is a million small objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def amd_gpu_here() -> Target | None:
    """This machine's AMD GPU, or None. A worker finds it, since that takes torch."""
    return amd_gpu_at(Options()) if has_driver(amd=True) else None


def amd_gpu_at(options: Options) -> Target | None:
    from engine.scheduler.engine import Engine

    found: list[GpuFound] = []

    def hear(event: Event) -> None:
        found.append(event if isinstance(event, GpuFound) else GpuFound(None))
        engine.post(Quit())

    engine = Engine(hear)
    engine.post(FindGpu(options))
    engine.serve()
    if found[0].error and options.location != HERE:
        raise UserError(found[0].error)
    gpus = (gpu for number, gpu in enumerate(found[0].gpus) if number in options.gpus or not options.gpus)
    return next((gpu for gpu in gpus if gpu.amd), None)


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


def problems_in(files: Sequence[Path | None], options: Options, dtype: str | None) -> tuple[Problem, ...]:
    return shapes_in(files, options, dtype).problems


def shapes_in(files: Sequence[Path | None], options: Options, dtype: str | None) -> Shapes:
    """Read the shapes of these files. None stands for the op's example shapes."""
    op = load_op(options.op)
    shapes = read_shapes([path or op.example_shapes for path in files], op, dtype, options.target)
    for notice in shapes.notices:
        tell(notice)
    return shapes
