"""Tells which op a list of shapes is for, from its name, header, kernels or commands."""

import re
from pathlib import PurePath
from typing import NamedTuple

from engine.core.errors import MissingOption, UserError
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.shapes.shape_list import PREAMBLE
from engine.tables.format import JsonFormat
from engine.tables.registry import table_named

_LOOKED_AT = 20_000  # characters
_PROSE = re.compile(r"[:=]\s*\d")  # a log's line may name sizes too
_WITHOUT_OP = ("grouped_fmoe", "fhmoe", "chunk_gdn_h_opt", "blockscale_mxscale")  # in the names of AITER's files


class OtherOp(UserError):
    """Shapes that cannot be read for the op that is chosen, and look like those of `op`."""

    def __init__(self, name: str, op: Op) -> None:
        super().__init__(f"{name}: {advice(op)}")
        self.op = op


def advice(op: Op) -> str:
    return f"this looks like a file for {op.name}: choose that op (--op {op.name})"


class _Evidence(NamedTuple):
    """What speaks for one op, the strongest first."""

    commands: bool
    columns: int  # how many it needs, if a line names them all
    own_columns: bool  # whether that line has several of its optional ones too
    file_name: bool
    kernels: bool

    @property
    def is_weak(self) -> bool:
        """Many ops have the columns M, N and K."""
        return not (self.commands or self.own_columns or self.file_name or self.kernels) and self.columns <= 3


def other_op(op: Op, name: str, text: str) -> Op | None:
    """The op that the file points to, if that is not `op`."""
    evidence = _evidence(name, text)
    # A Triton op shares its shapes with a CK one. Of the two, the user's kind is named.
    best = max(evidence, key=lambda each: (evidence[each], type(each.table) is type(op.table) is JsonFormat))
    same = best.table.name == op.table.name
    return None if evidence[best].is_weak or same or evidence[best] <= evidence[load_op(op.name)] else best


def listed_op(name: str, text: str, chosen: Op | None) -> Op | None:
    """The op that the file names, or else the chosen one. `MissingOption` if it points to several others."""
    if kind := next((kind for kind in _WITHOUT_OP if kind in PurePath(name).name), None):
        raise UserError(f"{name}: these are shapes for AITER's {kind} table, which no op here tunes")
    evidence = _evidence(name, text)
    best = max(evidence.values())
    likely = [op for op in evidence if evidence[op] == best]
    if chosen in likely or (best.is_weak and (chosen or not best.columns)):
        return chosen
    tabled = [op for op in likely if not isinstance(op.table, JsonFormat)]
    if len(tabled) == 1 and not best.is_weak:
        return tabled[0]
    names = ", ".join(op.name for op in tabled)
    raise MissingOption(f"{name}: these shapes could be for any of {names}", "op", "pass --op")


def _evidence(name: str, text: str) -> dict[Op, _Evidence]:
    text, file = text[:_LOOKED_AT], PurePath(name).name.lower().replace("untuned", "tuned")
    plain = [line for line in text.lower().splitlines()[:PREAMBLE] if not _PROSE.search(line)]
    lines = [set(re.findall(r"\w+", line + "," + re.sub(r"\b[ -]\b", "_", line))) for line in plain]  # or `Model dim`
    kernels = set(re.findall(r"\b\w+_\d+x\d\w*", text))

    def of(op: Op) -> _Evidence:
        columns, optional = (set(map(str.lower, names)) for names in (op.schema.columns, op.schema.optional))
        headers, kind = [line for line in lines if columns <= line], table_named(op.table.name)
        return _Evidence(
            any(mark in text for mark in op.schema.command_marks),
            len(columns) * bool(headers),
            any(len(optional & header) > 1 for header in headers),
            op.table.name in file,
            bool(kind and kind.kernels and any(re.search(kind.kernels, kernel) for kernel in kernels)),
        )

    return {op: of(op) for op in map(load_op, NAMES)}
