"""The time of a call that nobody has measured, and a call's weight in its workload."""

import itertools

from engine.core.model import Instance, Problem, Target
from engine.core.workload import Audited, Entry
from engine.ops.base import Op

_SIDES = (16, 32, 64, 128, 256)
_USUAL_TILES = list(zip(*itertools.product(_SIDES, _SIDES, (128, 256)), strict=True))


def estimated_us(op: Op, target: Target, problem: Problem, instance: Instance | None = None, splits: int = 1) -> float:
    """By the analytic model. A kernel whose tile is not known is taken to have the best of the usual ones."""
    from engine.estimator.analytic import tile_time_us  # numpy is slow to import

    shape = op.gemm_shape(problem)
    if instance and not instance.vendor:
        return float(tile_time_us(target, shape, op.tile(instance)[:3], splits))
    return float(tile_time_us(target, shape, _USUAL_TILES).min())


def untuned_us(op: Op, target: Target, entry: Entry) -> float:
    """The estimate for one call of an entry, with all its parts, whose kernels are not known."""
    return sum(estimated_us(op, target, problem) for problem in entry.problems)


def weight(found: Audited) -> float:
    """The µs of all its calls. One whose calls were not counted stands for a single call."""
    return (found.us or 0) * (found.entry.chance if found.entry.expected_calls is None else found.entry.expected_calls)
