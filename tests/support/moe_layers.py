"""Layers and instances for the tests of the mixture of experts."""

from engine.core.model import Candidate, Case
from engine.ops.moe_2stage.spec import OP


def stages(kind, *sizes):
    """The two problems of tokens, model_dim, inter_dim, experts and topk."""
    return OP.schema.problems(dict(zip(OP.sizes, map(str, sizes), strict=False)), kind)


def candidates(tree, target):
    return {instance.kernel_id: Candidate(instance) for instance in OP.instances(tree, target)}


def calls(tree, target, kind, sizes, ids):
    chosen = candidates(tree, target)
    return [(Case(stages(kind, *sizes)[chosen[each].instance.params["stage"] - 1]), chosen[each]) for each in ids]
