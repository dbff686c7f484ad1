"""Shrinks one stage of a layer until the emulator can run all of it."""

from engine.core.model import Instance, Problem
from engine.ops.moe_2stage.instances import tile
from engine.ops.moe_2stage.layer import Layer
from engine.ops.moe_2stage.tile_instances import MOST_STREAMED
from engine.ops.shrinking import shrunk, shrunk_k, shrunk_n

FEW_EXPERTS = 4


def small_stage(problem: Problem, instance: Instance) -> Problem:
    """Each expert keeps about two blocks of tokens, and each token goes to all but one of the experts."""
    layer, (m, _, k) = Layer.of(problem), tile(instance)
    past_streaming = layer.kind.on_tile and layer.tokens > MOST_STREAMED  # which is another kernel
    n, k = shrunk_n(layer.n, instance.params["NPerBlock"]), shrunk_k(layer.k, k)
    return problem.resized(
        token=shrunk(layer.tokens, MOST_STREAMED + 1 if past_streaming else 2 * m, m),
        model_dim=k if layer.stage == 1 else n,
        inter_dim=n if layer.stage == 1 else k,
        expert=min(layer.experts, FEW_EXPERTS),
        topk=min(layer.topk, FEW_EXPERTS - 1),
    )
