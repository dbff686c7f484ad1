"""The `shapes` command: make a file of shapes."""

import sys
from argparse import Namespace

from engine.core.errors import UserError
from engine.ops import load_op
from engine.shapes import grid
from engine.shapes.model_config import is_config, layer_problems, op_advice, read_layers
from engine.shapes.read import format_shapes
from engine.tables.cells import dtype_option
from workbench.cli.commands.common import problems_in, shared_options, tell


def run(arguments: Namespace) -> int:
    options = shared_options(arguments)
    op, configs = load_op(options.op), [path for path in arguments.files if is_config(path)]
    if arguments.tp > 1 and not configs:
        raise UserError("--tp splits a model's layers: name its config.json")
    lists = [path for path in arguments.files if path not in configs]
    listed = problems_in(lists, options, arguments.dtype) if lists else ()
    dtype = dtype_option(arguments.dtype or op.dtypes[0], op.dtypes)
    layers = [layer for path in configs for layer in read_layers(path, op, arguments.tp)]
    dtypes = [dtype if arguments.dtype else layer.dtype or dtype for layer in layers]
    bases = [problem for pair in zip(layers, dtypes, strict=True) for problem in layer_problems(op, *pair)]
    if arguments.grid is not None:
        bases, listed = [*listed, *bases], ()
    made = grid.grid(op, bases, arguments.grid or grid.USUAL) if bases else ()
    for layer, taken in zip(layers, dtypes, strict=True):
        tell(f"{layer.name}: {', '.join(f'{name} = {size}' for name, size in layer.sizes.items())}")
        if layer.name == "experts":
            told = f"says {layer.dtype}" if layer.dtype else "has a quantisation that is not known here"
            kind = taken.removesuffix(layer.activation) + layer.activation
            tell(f"Taken as {kind}: the config {told}. --dtype chooses another.")
    for advice in filter(None, (op_advice(path, op) for path in configs)):
        tell(advice)
    for warning in grid.gap_warnings(op, made) if made else ():
        tell(warning)
    sys.stdout.write(format_shapes([*listed, *made], op, options.target))
    return 0
