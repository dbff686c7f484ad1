"""The layers of a grid as lines of text: a problem's sizes but for M, such as `1280 8192 fp8  # qkv_proj`.

A problem that names no dtype has an empty one.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops.base import Op
from engine.shapes.grid import bases, require_axis
from engine.shapes.models import Layer
from engine.tables.cells import BadValue, quoted
from engine.tables.schema import DTYPE_COLUMN


def other_columns(op: Op) -> list[str]:
    return [name for name in op.schema.columns if name != require_axis(op)]


def format_layers(op: Op, layers: Sequence[Layer] | Sequence[Problem]) -> str:
    columns = other_columns(op)
    rows = [
        ([*(str(dict(each.sizes)[name]) for name in columns), *filter(None, [each.dtype])], each.name)
        for each in layers
        if isinstance(each, Layer) and 1 in each.ms  # a line cannot say that it holds only from some M on
    ]
    rows += [(_cells(op, each), "") for each in bases(op, (each for each in layers if isinstance(each, Problem)))]
    widths = [max([len(name), *(len(cells[at]) for cells, _ in rows)]) for at, name in enumerate(columns)]

    def line(cells: Sequence[str], name: str) -> str:
        padded = [*(cell.rjust(width) for cell, width in zip(cells, widths, strict=False)), *cells[len(widths) :]]
        return "  ".join(padded) + (f"   # {name}" if name else "")

    lines = dict.fromkeys(f"  {line(*row)}" for row in rows)
    return "\n".join([f"# {line(columns, '')}", *lines]) if rows else ""


def parse_layers(op: Op, text: str) -> list[Problem]:
    """The problems of these lines, at M = 1. After the sizes, a line may have a dtype."""
    columns, problems = other_columns(op), []
    for number, line in enumerate(text.splitlines(), 1):
        words = re.sub(r"[,;()\[\]]|(?<=[\d ])[x×](?=[\d ])", " ", line.partition("#")[0]).split()
        try:
            if words and len(words) - len(columns) not in (0, 1):
                raise BadValue(f"expected {' '.join(columns)}, then a dtype if any, but found {quoted(line.strip())}")
            if words:
                cells = {require_axis(op): "1", **dict(zip([*columns, DTYPE_COLUMN], words, strict=False))}
                first, last = (op.schema.problems(cells, dtype) for dtype in (op.dtypes[0], op.dtypes[-1]))
                problems += [each if each in last else replace(each, dtype="") for each in first]
        except BadValue as error:
            raise UserError(f"the layers, line {number}: {error}") from None
    if not problems:
        raise UserError(f"the grid needs a layer: type its {' '.join(columns)}, or choose a model's config.json")
    return problems


def _cells(op: Op, problem: Problem) -> list[str]:
    sizes = dict(problem.sizes)
    return [*(str(sizes[name]) for name in other_columns(op)), *filter(None, [problem.dtype])]
