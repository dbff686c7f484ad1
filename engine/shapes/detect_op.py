"""Telling that a file of shapes was meant for another op than the one that is chosen."""

import re
from pathlib import PurePath

from engine.core.errors import UserError
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.tables.format import JsonFormat

_LOOKED_AT = 20_000  # characters


class OtherOp(UserError):
    """Shapes that cannot be read for the op that is chosen, and look like those of `op`."""

    def __init__(self, name: str, op: Op) -> None:
        super().__init__(f"{name}: {advice(op)}")
        self.op = op


def advice(op: Op) -> str:
    return f"this looks like a file for {op.name}: choose that op (--op {op.name})"


def other_op(op: Op, name: str, text: str) -> Op | None:
    """The op that the file's name, header, kernels or commands point to, if that is not `op`."""
    text, file = text[:_LOOKED_AT], PurePath(name).name.replace("untuned", "tuned")
    header = set(re.findall(r"\w+", text.partition("\n")[0].lower()))

    def evidence(each: Op) -> tuple[int, ...]:
        columns, kernels = set(map(str.lower, each.schema.columns)), each.name.replace("-", "_")
        return (
            any(mark in text for mark in each.schema.command_marks),
            len(columns) * (columns <= header),
            each.table.name in file,
            len(kernels) * (f",{kernels}_" in text),
        )

    # A Triton op shares its shapes with a CK one. Of the two, the user's kind is named.
    best = max(map(load_op, NAMES), key=lambda each: (evidence(each), type(each.table) is type(op.table) is JsonFormat))
    weak = evidence(best)[:3] == (0, 0, 0) or evidence(best) == (0, 3, 0, 0)  # many ops have the columns M, N and K
    return None if weak or best.table.name == op.table.name or evidence(best) <= evidence(op) else best
