"""A layer in the columns of AITER's untuned_fmoe.csv. One row is two problems, a stage each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from engine.core.model import Problem, Target
from engine.core.targets import torch_dtype_name
from engine.ops.miss_line import MissLine
from engine.ops.moe_2stage.layer import SCALES, SIZES, STAGES, Layer, LayerKind
from engine.tables.cells import BadValue, number, quoted, read_dtype, read_size
from engine.tables.schema import DTYPE_COLUMN, ShapeSchema

KEY = (*SIZES, "act_type", "dtype", "q_dtype_a", "q_dtype_w", "q_type", "use_g1u1", "doweight_stage1")
_TYPES = ("fp8", "int8", "bf16", "f16", "fp4", "bf8", "int4")
_SCALES = {name.lower(): word for word, name in SCALES.items()} | {"per_128x128": "block"}
_WORDS = (*SCALES, "silu", "gelu", "swiglu", "situv2", "weight1", "g1u0", "f16out", "bf16out")
_MOST_TOKENS, _MOST_TOPK = 2**24 - 1, 127  # a sorted id holds both in 32 bits


class MoeSchema(ShapeSchema):
    """Reads and writes a layer's row."""

    optional = ("act_type", "dtype", "q_dtype_a", "q_type", "use_g1u1", "doweight_stage1")

    def problems(self, cells: Mapping[str, str], dtype: str) -> Sequence[Problem]:
        sizes = {name: read_size(name, cells[name]) for name in SIZES}
        for name, most in (("token", _MOST_TOKENS), ("topk", min(sizes["expert"], _MOST_TOPK))):
            if sizes[name] > most:
                raise BadValue(f"{name} is {sizes[name]}, but can be at most {most}")
        kind = str(_kind(cells, dtype))
        return [Problem.of(kind, **sizes, stage=stage) for stage in STAGES]

    def cells(self, problem: Problem, target: Target) -> dict[str, str]:
        kind = LayerKind.of(problem.dtype or self.dtypes[0])
        return {
            **{name: str(size) for name, size in problem.sizes if name in SIZES},
            "act_type": f"ActivationType.{kind.activation.capitalize()}",
            "dtype": torch_dtype_name(kind.output, target),
            "q_dtype_a": torch_dtype_name(kind.tokens, target),
            DTYPE_COLUMN: torch_dtype_name(kind.weights, target),
            "q_type": kind.quant_type,
            "use_g1u1": str(int(kind.gated)),
            "doweight_stage1": str(int(kind.weighted_stage == 1)),
        }

    def part(self, problem: Problem) -> dict[str, str]:
        return {"stage": str(Layer.of(problem).stage)}


class MoeMissLine(MissLine):
    """The line of `fused_moe`, which prints its key as a Python tuple: the GPU first, and then the layer."""

    # The second wording is a warning, which is all that a log has if it leaves out INFO.
    pattern = r"\[fused_moe\] (?:using \dstage(?: \w+)? default|no tuned \w+ config) for \([^\n)]{1,1000}[\n)]"

    def parse(self, message: str) -> tuple[str, dict[str, str]]:
        if not message.endswith(")"):
            raise BadValue("its key is cut short")
        # AITER 0.1.20 prints the activation as an enum, such as <ActivationType.Silu: 0>.
        values = [re.sub(r"^[\s'\"<\\]+|[:'\"\\].*", "", each) for each in message.partition("(")[2][:-1].split(",")]
        if len(values) < len(KEY):
            raise BadValue(f"its key has {len(values)} values, and a layer needs {len(KEY)}")
        return "", dict(zip(reversed(("gfx", "cu_num", *KEY)), reversed(values), strict=False))


def _kind(cells: Mapping[str, str], default: str) -> LayerKind:
    """The weights' dtype, or a whole kind in its place, and then whatever the other columns say."""
    given = {name: cell for name in (DTYPE_COLUMN, *MoeSchema.optional) if (cell := cells.get(name))}
    source = next((name for name in (DTYPE_COLUMN, "q_dtype_a", "dtype") if name in given), None)
    usual = kind = _named(given.pop(source)) if source else LayerKind.of(default)
    for name, cell in given.items():
        if name == "act_type":
            kind = replace(kind, activation=_activation(cell))
        elif name == "dtype":
            kind = replace(kind, output=_type(cell))
        elif name == "q_dtype_a":
            kind = replace(kind, tokens=_type(cell))
        elif name == "q_type":
            kind = replace(kind, scales=_scales(cell))
        elif name == "use_g1u1":
            kind = replace(kind, gated=_flag(name, cell))
        else:
            kind = replace(kind, weighted_stage=1 if _flag(name, cell) else 2)
    if source is None and (kind != usual or "q_type" in given):
        raise BadValue(f"a row that names its q_type, or an unusual kind of layer, must name its {DTYPE_COLUMN} too")
    return kind


def _named(cell: str) -> LayerKind:
    types, *words = cell.lower().split("-")
    if not set(words) <= set(_WORDS):
        raise BadValue(f"unknown dtype {quoted(cell)}: a type may be followed by -{', -'.join(_WORDS)}")
    return LayerKind.of("-".join(("+".join(map(_type, types.split("+", 1))), *words)))


def _type(cell: str) -> str:
    """Read any torch dtype, so that a row which cannot be built gets its reason and does not fail its file."""
    try:
        return read_dtype(cell, _TYPES)
    except BadValue:
        if found := re.fullmatch(r"torch\.([a-z]\w{0,30})", cell, re.ASCII):
            return found[1]
        raise


def _activation(cell: str) -> str:
    found = re.fullmatch(r"(silu|gelu|swiglu)|activationtype\.([a-z][a-z0-9_]{0,30})", cell.lower())
    if not found:
        raise BadValue(f"unknown act_type {quoted(cell)}: write ActivationType.Silu or ActivationType.Gelu")
    return found[1] or found[2]


def _scales(cell: str) -> str:
    name = cell.lower().removeprefix("quanttype.")
    if name not in _SCALES and not re.fullmatch(r"per_[0-9]{1,5}x[0-9]{1,5}", name):
        raise BadValue(f"unknown q_type {quoted(cell)}: choose from QuantType.{', '.join(SCALES.values())}")
    return _SCALES.get(name, name.removeprefix("per_"))


def _flag(name: str, cell: str) -> bool:
    value = {"true": 1.0, "false": 0.0}.get(cell.lower(), number(cell))
    if value not in (0, 1):
        raise BadValue(f"{name} is {quoted(cell)}, but must be 0 or 1")
    return bool(value)
