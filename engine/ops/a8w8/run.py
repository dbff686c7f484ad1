"""Runs a built a8w8 instance."""

import numpy as np

from engine.model import Candidate, Case
from engine.ops.a8w8.build import call_sizes
from engine.ops.a8w8.instances import tile
from engine.ops.gemm_run import GemmRunner
from engine.ops.runner import Kernel, Sample

_DIES, _BAND = 8, 4  # CK deals workgroups to eight dies in turn, and each walks down bands of four rows of tiles


class A8w8Runner(GemmRunner):
    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        if candidate.instance.vendor:
            return self.vendor_kernel(case)
        return Kernel(self.device.bind(artefact, call_sizes(case, candidate), sample.workgroups if sample else ()))

    def sample(self, case: Case, candidate: Candidate, operations: int) -> Sample | None:
        (m, n, k), (tile_m, tile_n, _) = case.problem.shape, tile(candidate.instance)
        rows, columns = -(-m // tile_m), -(-n // tile_n)
        corners = {(row, column) for row in (0, rows - 1) for column in (0, columns - 1)}
        count = max(len(corners) + 1, operations // (2 * tile_m * tile_n * k))
        if count >= rows * columns:
            return None
        chosen = {_workgroup_of(*corner, rows, columns) for corner in corners}
        random = np.random.default_rng(0)
        while len(chosen) < count:
            chosen.add(int(random.integers(rows * columns)))
        return Sample(tuple(sorted(chosen)), rows * columns, (tile_m, tile_n))


def _workgroup_of(row: int, column: int, rows: int, columns: int) -> int:
    """The workgroup to which CK gives this tile. Only the choice of a sample rests on it, never a verdict."""
    if rows == 1 or columns == 1:
        return row + column
    first_row = row - row % _BAND
    position = first_row * columns + column * min(_BAND, rows - first_row) + row % _BAND
    share, larger = divmod(rows * columns, _DIES)  # the first dies take one tile more
    die = max(die for die in range(_DIES) if die * share + min(die, larger) <= position)
    return (position - die * share - min(die, larger)) * _DIES + die


RUNNER = A8w8Runner
