"""Launches any CK op's library, and samples the workgroups of one that is tiled like a GEMM."""

from engine.core.model import Candidate, Case
from engine.ops.ck.op import CkOp
from engine.ops.plan_sample import sample_of_plan
from engine.ops.runner import Kernel, Runner, Sample, sample_random

_DIES, _BAND = 8, 4  # CK deals workgroups to eight dies in turn, and each walks down bands of four rows of tiles


class CkRunner(Runner):
    """The base runner of the CK ops."""

    op: CkOp

    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        if candidate.instance.backend in self.op.backends:
            return self.device.bind_launches(artefact, sample)
        sizes = self.op.call(case, candidate, self.environment).sizes
        return Kernel(self.device.bind(artefact, sizes, sample.workgroups if sample else ()))

    def sample(self, case: Case, candidate: Candidate, artefact: str, operations: int) -> Sample | None:
        """For a grid whose x runs over the tiles of one product, and y and z over the batch and the splits."""
        if candidate.instance.backend in self.op.backends:
            return sample_of_plan(self.op, case, candidate, artefact, operations)
        shape, tile = self.op.gemm_shape(case.problem), self.op.tile(candidate.instance)
        rows, columns = -(-shape.m // tile.m), -(-shape.n // tile.n)
        corners = {(row, column) for row in (0, rows - 1) for column in (0, columns - 1)}
        count = max(len(corners) + 1, operations // (2 * tile.m * tile.n * shape.k * shape.batch))
        if count >= rows * columns:
            return None
        chosen = {self.workgroup_of(candidate, *corner, rows, columns) for corner in corners}
        rng = sample_random(case, candidate)
        while len(chosen) < count:
            chosen.add(rng.randrange(rows * columns))
        return Sample(tuple(sorted(chosen)), rows * columns, (tile.m, tile.n))

    def workgroup_of(self, candidate: Candidate, row: int, column: int, rows: int, columns: int) -> int:
        """The workgroup that has this tile. Only the choice of a sample rests on it, never a verdict."""
        return banded_workgroup(row, column, rows, columns)


def banded_workgroup(row: int, column: int, rows: int, columns: int) -> int:
    """The workgroup that computes a tile in classic CK's V3 GEMMs."""
    if rows == 1 or columns == 1:
        return row + column
    first_row = row - row % _BAND
    position = first_row * columns + column * min(_BAND, rows - first_row) + row % _BAND
    share, larger = divmod(rows * columns, _DIES)  # the first dies take one tile more
    die = max(die for die in range(_DIES) if die * share + min(die, larger) <= position)
    return (position - die * share - min(die, larger)) * _DIES + die
