"""A checkpoint's weight matrices: the true sizes and the format of each, from its tensors and their scales."""

import math
from collections import defaultdict
from typing import NamedTuple

from engine.shapes.models.headers import Tensor
from engine.shapes.models.quantisation import unrooted

_UNQUANTISED = ("BF16", "F16", "F32")
_SCALES = ("weight_scale_inv", "weight_scale", "scale", "scales")
_STACK_ENDINGS = {"_blocks": "weight", "_scales": "scales", "_scale_inv": "scale", "_scale": "scale", "_bias": "bias"}


class Matrix(NamedTuple):
    """A module's weight, with any packing undone."""

    n: int
    k: int
    kind: str  # as in `Format`
    dtype: str  # of its tensor
    bias: bool = False
    stack: int = 0  # how many experts' weights it holds; 0 if it is one matrix


def read_matrices(tensors: dict[str, Tensor]) -> tuple[dict[str, Matrix], list[str]]:
    """The matrices by module, and the modules whose weights have more dimensions, or sizes that cannot be told."""
    modules: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        module, _, role = unrooted(name).rpartition(".")
        if module.endswith("experts"):  # all the experts' weights in one tensor
            ending = next((each for each in _STACK_ENDINGS if role.endswith(each)), "")
            module, role = f"{module}.{role.removesuffix(ending)}", _STACK_ENDINGS.get(ending, "weight")
        modules[module][role] = tensor
    matrices, others = {}, []
    for module, own in modules.items():
        if matrix := _matrix(own, stacked=module.rpartition(".")[0].endswith("experts")):
            matrices[module] = matrix
        elif any("weight" in role and sum(size > 1 for size in each.shape) > 1 for role, each in own.items()):
            others.append(module)
    return matrices, others


def _matrix(own: dict[str, Tensor], stacked: bool) -> Matrix | None:
    weight = own.get("weight") or own.get("weight_packed") or own.get("qweight")
    scale = next((own[role] for role in _SCALES if role in own), None)
    if weight is None or 0 in weight.shape or len(weight.shape) < 2 or (len(weight.shape) > 2 and not stacked):
        return None
    stack, shape, scales = 0, weight.shape, scale.shape if scale else ()
    if len(shape) > 2:
        stack, shape, scales = shape[0], (shape[1], math.prod(shape[2:])), scales[1:]
    (n, k), dtype, bias = shape, weight.dtype, own.get("bias")
    if dtype in _UNQUANTISED:
        if bias and bias.shape == (k,) and n != k:  # stored by input, as GPT-2 does
            n, k = k, n
        return Matrix(n, k, "", dtype, bool(bias), stack)
    if dtype.startswith("F8_E4M3"):
        kind = _scaled("fp8", n, k, scales)
    elif dtype in ("U8", "I8", "F4") and len(scales) == 2 and scales[0] == n and scales[1] > 1:
        k *= 1 if dtype == "F4" else 2
        kind = {32 * scales[1]: "fp4", 16 * scales[1]: "fp4 in groups of 16"}.get(k, "")
    elif dtype == "I8":
        kind = _scaled("int8", n, k, scales)
    else:  # integers packed into words, which no op takes, and whose sizes are left as they are stored
        kind = f"packed into {dtype}"
    return Matrix(n, k, kind, dtype, bool(bias), stack) if kind else None


def _scaled(weights: str, n: int, k: int, scales: tuple[int, ...]) -> str:
    if math.prod(scales) == n and n > 1 and (len(scales) == 1 or 1 in scales):
        return weights
    if scales == (math.ceil(n / 128), math.ceil(k / 128)):
        return f"{weights}-block"
    if math.prod(scales) == 1:
        return f"{weights}-tensor"
    return f"{weights}-mx" if scales == (n, k // 32) else f"{weights} with scales of the shape {scales}"
