import sys
from argparse import Namespace

from engine.ops import load_op
from engine.tables.shapes import format_shapes
from workbench.commands.common import problems_in, shared_options


def run(arguments: Namespace) -> int:
    options = shared_options(arguments)
    problems = problems_in(arguments.files, options, arguments.dtype)
    sys.stdout.write(format_shapes(problems, load_op(options.op), options.target))
    return 0
