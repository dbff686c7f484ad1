"""Launches a Triton config: the very launches that AITER's wrapper made when it was built."""

import math
from itertools import product

from engine.compiler import cache
from engine.compiler.launches import LaunchPlan
from engine.core.model import Candidate, Case
from engine.ops.runner import Kernel, Runner, Sample, sample_random


class TritonRunner(Runner):
    """A family's runner adds its `dataset` to this, and a `vendor_kernel` if it has a vendor baseline."""

    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        if candidate.instance.vendor:
            return self.vendor_kernel(case)
        return self.device.bind_launches(artefact, sample)

    def sample(self, case: Case, candidate: Candidate, artefact: str, operations: int) -> Sample | None:
        """The tiles where some rows and columns cross, in the first and the last matrix. Each is whole for each kernel.

        At an edge, split-K's reducing kernel wraps around and writes the first row or column of tiles again.
        """
        shape, launches = self.op.gemm_shape(case.problem), LaunchPlan.read(cache.entry(artefact)).launches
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
