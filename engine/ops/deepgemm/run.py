"""Inputs and reference of the masked grouped GEMM, and the sampling of its persistent workgroups."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from engine.core.model import Candidate, Case
from engine.ops.ck.run import CkRunner
from engine.ops.deepgemm.spec import live_rows
from engine.ops.operands import EXACT_VARIANCE, Random, matrix, on_device, shuffled, torch_dtype
from engine.ops.runner import Block, Dataset, Kernel, Sample, bits_of, sample_random


class _DeepgemmRunner(CkRunner):
    """Makes the inputs X, W, the live counts and, for fp8, W's scales and X's."""

    def dataset(self, case: Case, exact: bool) -> Dataset:
        (groups, most, _, n, k), counts = case.problem.shape, live_rows(case.problem)
        scaled, dtype = case.problem.dtype == "fp8", torch_dtype(case.problem.dtype, self.environment.target)
        output_dtype = torch.bfloat16 if scaled else dtype
        random = Random(self.device, k, dtype)

        def operand(rows: int, density: float) -> tuple[torch.Tensor, torch.Tensor]:
            def draw(count: int) -> tuple[torch.Tensor, torch.Tensor]:
                if exact:
                    return random.signs(count, density)
                if scaled:
                    return random.quantised(count)
                return torch.randn(count, k, **random.source).to(dtype), torch.ones(count)

            values, scales = matrix(self.device, groups * rows, k, draw)
            return values.view(groups, rows, k), on_device(self.device, scales.view(groups, rows))

        (x, x_scale), (w, w_scale) = operand(most, 1.0), operand(n, min(0.75, EXACT_VARIANCE / k))

        def reference(block: Block) -> torch.Tensor:
            """Zero in the rows that are not live, which is what `_clear_dead_rows` leaves there."""
            chosen, rows, columns = (range(size)[part] for size, part in zip((groups, most, n), block, strict=True))
            y = torch.zeros(len(chosen), len(rows), len(columns), dtype=output_dtype, device=x.device)
            for group, into in zip(chosen, y, strict=True):
                live = slice(rows.start, min(rows.stop, counts[group]))
                sums = x[group, live].float() @ w[group, block[2]].float().T
                into[: len(sums)] = sums * x_scale[group, live, None] * w_scale[group, block[2]] if scaled else sums
            return y

        inputs = (x, shuffled(self.device, w), on_device(self.device, torch.tensor(counts, dtype=torch.int32)))
        scales = (w_scale, x_scale) if scaled else ()
        return Dataset((*inputs, *scales), (groups, most, n), output_dtype, reference, exact)

    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        poison = self.device.empty([1], torch.int16)

        def prepare(buffers: Sequence[torch.Tensor]) -> None:
            poison.copy_(bits_of(buffers[0])[0, 0, 0])

        def finish(buffers: Sequence[torch.Tensor]) -> None:
            _clear_dead_rows(buffers[0], live_rows(case.problem), poison)

        return replace(super().kernel(case, candidate, artefact, sample), prepare=prepare, finish=finish)

    def sample(self, case: Case, candidate: Candidate, artefact: str, operations: int) -> Sample | None:
        """The live tiles of all groups are numbered in turn, and dealt to the emulator's one workgroup for each CU."""
        (*_, n, k), tile, grid = case.problem.shape, self.op.tile(candidate.instance), self.environment.target.cu_num
        tiles = sum(-(-rows // tile.m) for rows in live_rows(case.problem)) * -(-n // tile.n)
        busy = min(grid, tiles)
        count = max(3, operations // (2 * tile.m * tile.n * k * -(-tiles // grid)))
        if count >= busy:
            return None
        chosen, rng = {0, (tiles - 1) % grid}, sample_random(case, candidate)
        while len(chosen) < count:
            chosen.add(rng.randrange(busy))
        written = sum(len(range(workgroup, tiles, grid)) for workgroup in chosen)
        return Sample(tuple(sorted(chosen)), tiles, (tile.m, tile.n), written)


def _clear_dead_rows(y: torch.Tensor, counts: Sequence[int], poison: torch.Tensor) -> None:
    """Rows past a group's count must keep their poison. That becomes zero, and anything else a value that fails."""
    for group, count in zip(y, counts, strict=True):
        dead = group[count:]
        written = bits_of(dead) != poison
        dead.zero_().masked_fill_(written, torch.finfo(y.dtype).max)


RUNNER = _DeepgemmRunner
