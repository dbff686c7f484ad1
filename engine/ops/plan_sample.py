"""Chooses the tiles to emulate of a GEMM that was built as a `LaunchPlan`."""

import math
from itertools import product

from engine.compiler import cache
from engine.compiler.launches import LaunchPlan
from engine.core.model import Candidate, Case
from engine.ops.base import Op
from engine.ops.runner import Sample, sample_random


def sample_of_plan(op: Op, case: Case, candidate: Candidate, artefact: str, operations: int) -> Sample | None:
    """The tiles where some rows and columns cross, in the first and the last matrix. Each is whole for each kernel.

    At an edge, split-K's reducing kernel wraps around and writes the first row or column of tiles again.
    """
    shape, launches = op.gemm_shape(case.problem), LaunchPlan.read(cache.entry(artefact)).launches
    height, width = (max(launch.tile[axis] for launch in launches) for axis in (0, 1))
    counts = shape.batch, -(-shape.m // height), -(-shape.n // width)
    chosen, rng = [{0, count - 1} for count in counts], sample_random(case, candidate)
    wanted = max(math.prod(map(len, chosen)) + 1, operations // (2 * height * width * shape.k))
    while math.prod(map(len, chosen)) < min(wanted, math.prod(counts)):
        axis = rng.randrange(len(counts))
        chosen[axis].add(rng.randrange(counts[axis]))
    tiles = sorted((matrix * counts[1] + row) * counts[2] + column for matrix, row, column in product(*chosen))
    if len(tiles) == math.prod(counts):
        return None
    return Sample(tuple(tiles), math.prod(counts), (height, width), len(tiles))
