"""Layers and instances for the tests of the mixture of experts."""

import random
from functools import cache

from engine.core.events import Planned, Recorded, Started
from engine.core.model import Candidate, Case, Check, Result, Setup, Status
from engine.ops.moe_2stage.layer import LayerKind
from engine.ops.moe_2stage.spec import OP
from engine.session.leaderboard import Leaderboard

FLYDSL_KINDS = (
    *("fp4", "fp4-swiglu", "fp4-situv2", "fp8+fp4", "fp8+fp4-swiglu", "fp8+fp4-situv2", "fp8-mx", "fp8-mx-swiglu"),
    *("bf16+fp4-situv2", "bf16+int4-mx"),
)
_catalog = cache(OP.catalog)


def stages(kind, *sizes):
    """The two problems of tokens, model_dim, inter_dim, experts and topk."""
    return OP.schema.problems(dict(zip(OP.sizes, map(str, sizes), strict=False)), kind)


def candidates(tree, target):
    return {
        instance.kernel_id: Candidate(instance)
        for instance in OP.instances(tree, target)
        if instance.backend != "flydsl"
    }


def calls(tree, target, kind, sizes, ids):
    chosen = candidates(tree, target)
    return [(Case(stages(kind, *sizes)[chosen[each].instance.params["stage"] - 1]), chosen[each]) for each in ids]


def flydsl_call(tree, target, kind, sizes, name):
    """The call of the FlyDSL instance whose name is `name` with `{}` for its types, as in `moe1_{}_t32x64x256_fp4`."""
    whole = "flydsl_" + name.format(f"{LayerKind.of(kind).flydsl_family}_bf16")
    instance = next(each for each in OP.instances(tree, target) if each.name == whole)
    return Case(stages(kind, *sizes)[instance.params["stage"] - 1]), Candidate(instance)


def timed_board(tree, target, problems, us_of, most=None):
    """A GPU sweep in which `us_of(problem, instance)` times the candidates, or `most` random ones; None skips one."""
    catalog, chance = _catalog(tree, target), random.Random(0)
    setup = Setup(OP.name, target, "gpu", catalog.table_layout, 0.1, {})
    board = Leaderboard(Started(setup, False, {}, catalog.table_dialect, tuple(catalog.instances)))
    board.apply(Planned(tuple(catalog.plans(problems, False))))
    for problem, plan in board.plans.items():
        offered = [each.candidate for each in plan.estimates if not each.unsupported]
        for candidate in chance.sample(offered, min(most or len(offered), len(offered))):
            cases = OP.production_cases(problem, candidate, False)
            if (us := us_of(problem, candidate.instance)) and not any(
                OP.we_reject(e.problem, candidate) for e in cases
            ):
                checks = tuple(Check(case, Status.OK) for case in cases)
                board.apply(Recorded((Result(problem, candidate, Status.OK, "measured", us, 0.0, 0.0, checks=checks),)))
    return board
