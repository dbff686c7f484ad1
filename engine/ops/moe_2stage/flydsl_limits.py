"""The layers that a FlyDSL kernel does not take, or gets wrong."""

from engine.core.model import Instance
from engine.ops.moe_2stage.flydsl_instances import tile
from engine.ops.moe_2stage.layer import Layer
from engine.ops.shrinking import shrunk

DIES = 8
_GROUP = 32  # values that share a scale
_MOST_SORTED_SIZE = 8192  # of a second stage that reads quantised, sorted rows: its model_dim
_MOST_UNPERSISTED = 256  # blocks, beyond which a second stage on fp4 tokens is persistent whatever its name


def refusal(layer: Layer, instance: Instance) -> str:
    """Why AITER's tuner would not try the kernel on the layer, or its launcher would raise; else empty."""
    params = instance.params
    n, k = params["tile_n"], params["tile_k"] * params.get("k_wave", 1)
    if layer.stage == 1:  # with fp8 tokens and weights, N may be of gate and up together
        n = max(128, tile(instance)[1] if layer.kind.weights == "fp8" else n)
    for name, step in zip(("inter_dim", "model_dim")[:: 1 if layer.stage == 1 else -1], (n, k), strict=True):
        if getattr(layer, name) % step:
            return f"{name} is not a multiple of {step}"
    if layer.stage == 2 and params["sorted_rows"] and layer.kind.tokens != "bf16" and layer.n > _MOST_SORTED_SIZE:
        return f"model_dim is above {_MOST_SORTED_SIZE}"
    return ""


def wrong_output(layer: Layer, instance: Instance) -> str:
    """Why the kernel's output can be wrong, though it accepts the layer; else empty."""
    if instance.params.get("quantises") and tile(instance)[1] < _GROUP:
        return f"its output is wrong: it quantises groups of {_GROUP} columns, and a workgroup has only half of one"
    if _misdeals(layer, instance):
        return f"its output can be wrong: its xcd swizzle needs a grid that is a multiple of {DIES} workgroups"
    return ""


def misdealt_tokens(layer: Layer, instance: Instance, fewest: int) -> int | None:
    """The most tokens, from the layer's down to `fewest`, at which the xcd swizzle goes wrong."""
    if not _swizzles_unevenly(layer, instance):
        return None
    # The grid grows by a row within `block_m` tokens, so these cover every remainder.
    counts = range(layer.tokens, max(fewest, layer.tokens - DIES * instance.params["block_m"]) - 1, -1)
    return next((tokens for tokens in counts if _misdeals(layer._replace(tokens=tokens), instance)), None)


def small_layer(layer: Layer, instance: Instance) -> Layer:
    """A layer that is small enough to emulate whole. Shrinking it again changes nothing."""
    params, (_, columns, step) = instance.params, tile(instance)
    block_m, step = params["block_m"], step * params.get("k_wave", 1)
    n, k = shrunk(layer.n, max(256, 2 * columns), 256), shrunk(layer.k, 3 * step, max(256, 2 * step))
    model_dim, inter_dim = (k, n) if layer.stage == 1 else (n, k)
    small = layer._replace(model_dim=model_dim, inter_dim=inter_dim, topk=min(layer.topk, 3))
    small = small._replace(tokens=block_m + layer.tokens % block_m)
    layers = [small._replace(experts=experts) for experts in range(4, 4 + DIES)]
    return next((each for each in layers if not _misdeals(each, instance)), layers[0])


def _swizzles_unevenly(layer: Layer, instance: Instance) -> bool:
    """The kernels for bf16 tokens have a swizzle of their own, which is right for any grid."""
    swizzles = instance.params["xcd_swizzle"] and layer.kind.tokens != "bf16"
    return bool(swizzles and -(-layer.n // tile(instance)[1]) % DIES)


def _misdeals(layer: Layer, instance: Instance) -> bool:
    """The swizzle deals the grid to the dies in equal shares. Those left over repeat some tiles, and skip the last."""
    if not _swizzles_unevenly(layer, instance):
        return False
    params, (m, n, _) = instance.params, tile(instance)
    block_m, per_block = params["block_m"], params["block_m"] // m
    size = layer.sorted_size(block_m)
    blocks = size // block_m if layer.stage == 1 else -(-size // block_m)
    rows = min(blocks, layer.pairs) if per_block == 1 else blocks * per_block
    if layer.stage == 2 and layer.kind.tokens == "fp4" and (params["persist"] or rows > _MOST_UNPERSISTED):
        return False  # its grid has a row for each CU
    if not (spare := -(-layer.n // n) * rows % DIES):
        return False
    if params.get("mode") == "atomic":  # a repeated tile is added twice
        return True
    most_used = min(layer.pairs, layer.experts + (layer.pairs - layer.experts) // block_m) * per_block
    return bool(rows - min(spare, (rows - 1) % params["xcd_swizzle"] + 1) < most_used)
