"""The `shapes` command: make a file of shapes."""

import sys
from argparse import Namespace
from dataclasses import replace

from engine.core.errors import UserError
from engine.ops import load_op
from engine.shapes import grid
from engine.shapes.models import is_model, main_op, read_layers
from engine.shapes.read import format_shapes
from engine.tables.cells import dtype_option
from workbench.cli.commands.common import problems_in, shared_options, tell


def run(arguments: Namespace) -> int:
    options = shared_options(arguments)
    op, split = load_op(options.op), (arguments.tp, arguments.ep)
    models = [path for path in arguments.files if is_model(path)]
    lists = [path for path in arguments.files if path not in models]
    if max(split) > 1 and not models:
        raise UserError("--tp and --ep split a model's layers: name its config.json or its folder")
    if not (arguments.op or arguments.dtype or lists):
        op = main_op(models[0], *split) or op
        tell(f"These shapes are for --op {op.name}.")
    listed = problems_in(lists, options, arguments.dtype) if lists else ()
    dtype = dtype_option(arguments.dtype, op.dtypes) if arguments.dtype else ""
    ms, made = arguments.grid or grid.USUAL, []
    if arguments.grid is not None:
        made, listed = list(grid.grid(op, listed, ms)), ()
    whole = list(made)  # as if every layer ran at every M, so that one which does not is no gap
    for path in models:
        layers, notices = read_layers(path, op, *split, dtype)
        for layer in (replace(each, dtype=each.dtype or op.dtypes[0]) for each in layers):
            whole += (problems := grid.grid(op, layer.problems(), ms))
            if taken := [each for each in problems if dict(each.sizes)[grid.require_axis(op)] in layer.ms]:
                made += taken
                tell(f"{layer.name}: {', '.join(f'{name} = {size}' for name, size in layer.sizes)}, {layer.dtype}")
        for notice in notices:
            tell(notice)
    for warning in grid.gap_warnings(op, whole) if whole else ():
        tell(warning)
    sys.stdout.write(format_shapes([*listed, *made], op, options.target))
    return 0
