"""A model's layers for one op that the user chose, which need not be the one that its quantisation calls for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from engine.core.errors import UserError
from engine.ops import load_op
from engine.ops.base import Op
from engine.shapes.grid import require_axis
from engine.shapes.models.parts import Experts, Format, Model, Parallel
from engine.shapes.models.serving import MOE, Layer, names, notices, serve
from engine.shapes.models.source import load, reading

_OWN_ACTIVATIONS = {"-swiglu": "swigluoai", "-situv2": "situ"}  # those that end a dtype, as a model's config has them


def main_op(path: Path, tp: int = 1, ep: int = 1) -> Op | None:
    """The op of most of the model's linear layers; None if none of ours has them."""
    parallel = Parallel(tp, ep)
    with reading(path):
        layers = [each for each in serve(load(path, parallel), parallel) if _columns(each) == {"N", "K"}]
    layers = [each for each in layers if _is_quantised(each)] or layers
    ops = Counter(each.op for each in layers if not each.unsupported)
    return load_op(ops.most_common(1)[0][0]) if ops else None


def read_layers(path: Path, op: Op, tp: int = 1, ep: int = 1, dtype: str = "") -> tuple[list[Layer], list[str]]:
    """The layers for `op`, and notices. A layer has `dtype`, or else the model's if the op has that, or else none."""
    parallel = Parallel(tp, ep)
    with reading(path):
        model = load(path, parallel)
        layers = serve(_with_experts_as(model, dtype) if dtype and op.name == MOE else model, parallel)
        fitting = [each for each in layers if _columns(each) == set(op.schema.columns) - {require_axis(op)}]
        chosen = _choose(op, fitting, any(map(_is_quantised, layers)))
        taken = [replace(each, op=op.name, dtype=_dtype(op, each, dtype)) for each in chosen]
        for layer in taken:
            replace(layer, dtype=layer.dtype or op.dtypes[0]).problems()  # refuses sizes that the op cannot have
    keys = {(each.name, each.sizes) for each in chosen}
    others = list(_left_out([each for each in layers if (each.name, each.sizes) not in keys]))
    if not taken:
        raise UserError(" ".join([f"{path}: this model has no layer for {op.name}: choose another op.", *others]))
    return list(dict.fromkeys(taken)), [*_advice(op, chosen), *notices(model, fitting), *others]


def _columns(layer: Layer) -> set[str]:
    return {name for name, _ in layer.sizes}


def _is_quantised(layer: Layer) -> bool:
    return layer.dtype.partition("-")[0] not in ("bf16", "f16")


def _with_experts_as(model: Model, dtype: str) -> Model:
    activation = next((name for word, name in _OWN_ACTIVATIONS.items() if dtype.endswith(word)), "")
    stored = Format(dtype.rpartition("-")[0] if activation else dtype)
    model = replace(model, parts=[replace(each, format=stored) for each in model.parts])  # the shared ones too
    for at, part in enumerate(model.parts):
        if isinstance(part, Experts) and activation:
            model.parts[at] = replace(part, activation=activation)
    return model


def _choose(op: Op, layers: list[Layer], quantised: bool) -> list[Layer]:
    if op.name == MOE:
        return [each for each in layers if not each.unsupported]
    if op.name == "bf16":
        return [each for each in layers if each.op == op.name]
    if "B" in op.sizes:
        return layers
    # An unquantised model may be quantised as it is loaded.
    layers = [each for each in layers if not each.plain and _is_quantised(each) == quantised]
    return [each for each in layers if _shares_table(op, each)] or layers


def _shares_table(op: Op, layer: Layer) -> bool:
    return not layer.unsupported and load_op(layer.op).quantisation == op.quantisation


def _dtype(op: Op, layer: Layer, given: str) -> str:
    if op.name == MOE or (op.name == layer.op and not given):
        return layer.dtype
    own = layer.dtype.partition("-")[0]
    return given or (own if own in op.dtypes else "")


def _advice(op: Op, layers: list[Layer]) -> Iterator[str]:
    """Warnings for layers that a server does not run on `op`."""
    for reason in dict.fromkeys(each.unsupported for each in layers if each.unsupported):
        some = names([each for each in layers if each.unsupported == reason])
        yield f"The table of {op.name} may not be read for {some}: {reason}."
    other = next((each for each in layers if not each.unsupported and not _shares_table(op, each)), None)
    if other and op.quantisation:
        weights = other.dtype.partition("-")[0] + " in blocks" * (load_op(other.op).quantisation == "fp8-block")
        unless = "" if _is_quantised(other) else ", unless they are quantised on loading"
        yield (
            f"This model's weights are {weights}, so AITER reads the table of {other.op} for "
            f"them, and not that of {op.name}{unless}."
        )


def _left_out(layers: list[Layer]) -> Iterator[str]:
    for op, reason in dict.fromkeys((each.op, each.unsupported) for each in layers):
        some = names([each for each in layers if (each.op, each.unsupported) == (op, reason)])
        yield f"Left out: {some}: {reason}." if reason else f"Left out, for the op {op}: {some}."
