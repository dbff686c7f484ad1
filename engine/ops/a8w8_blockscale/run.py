"""Inputs and reference of the block-scaled fp8 GEMMs."""

from dataclasses import dataclass

import torch

from engine.core.model import Candidate, Case
from engine.ops.ck.run import CkRunner
from engine.ops.operands import EXACT_VARIANCE, Random, matrix, on_device, torch_dtype
from engine.ops.runner import Block, Dataset, Runner

_BLOCK = 128
_SCALE_VARIANCE = 9  # how far the scales of `exact_scales` widen a sum: 6.25 on average, and more in an unlucky row


@dataclass(frozen=True)
class Scaled:
    """A matrix as the reference reads it, with a row of scales for each of its rows."""

    values: torch.Tensor
    scales: torch.Tensor
    group: int  # elements of K that share a scale

    def rows(self, which: slice) -> torch.Tensor:
        values = self.decoded(self.values[which])
        return values.mul_(self.scales[which].repeat_interleave(self.group, 1)[:, : values.shape[1]])

    def decoded(self, values: torch.Tensor) -> torch.Tensor:
        return values.float()


def scaled_dataset(inputs: tuple[torch.Tensor, ...], x: Scaled, w: Scaled, exact: bool) -> Dataset:
    def reference(block: Block) -> torch.Tensor:
        return (x.rows(block[0]) @ w.rows(block[1]).T).bfloat16()

    return Dataset(inputs, (len(x.values), len(w.values)), torch.bfloat16, reference, exact)


def exact_density(k: int) -> float:
    """The share of W that may be non-zero if, with a dense X and `exact_scales`, bf16 is to hold every sum."""
    return min(0.75, EXACT_VARIANCE / _SCALE_VARIANCE / k)


def exact_scales(random: Random, rows: int, groups: int) -> torch.Tensor:
    """A power of two for each row, doubled in about half of its groups."""
    return (random.between(-4, 5, rows, 1) + random.between(0, 2, rows, groups)).float().exp2()


class BlockscaleInputs(Runner):
    """Makes the inputs X, W, X's scales and W's scales. The realistic ones are drawn as in AITER's tuner."""

    def dataset(self, case: Case, exact: bool) -> Dataset:
        (m, n, k), device = case.problem.shape, self.device
        dtype = torch_dtype(case.problem.dtype, self.environment.target)
        random = Random(device, k, dtype)

        def values(count: int, density: float) -> torch.Tensor:
            def uniform(rows: int) -> tuple[torch.Tensor, torch.Tensor]:
                return torch.rand(rows, k, **random.source).div_(10).to(dtype), torch.ones(rows)

            return matrix(device, count, k, (lambda rows: random.signs(rows, density)) if exact else uniform)[0]

        def scales(rows: int) -> torch.Tensor:
            groups = -(-k // _BLOCK)
            return exact_scales(random, rows, groups) if exact else torch.rand(rows, groups, **random.source)

        x, w, x_scales, w_scales = values(m, 1.0), values(n, exact_density(k)), scales(m), scales(-(-n // _BLOCK))
        w_laid, x_scales_laid = self.laid_out(w, x_scales)
        inputs = (x, w_laid, on_device(device, x_scales_laid), on_device(device, w_scales))
        by_row = w_scales.repeat_interleave(_BLOCK, 0)[:n]
        return scaled_dataset(inputs, Scaled(x, x_scales, _BLOCK), Scaled(w, by_row, _BLOCK), exact)

    def laid_out(self, w: torch.Tensor, x_scales: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """W and X's scales, in the layout that the op's callers use."""
        return w, x_scales


class BlockscaleRunner(CkRunner, BlockscaleInputs):
    """The runner of the CK ops."""

    def workgroup_of(self, candidate: Candidate, row: int, column: int, rows: int, columns: int) -> int:
        if candidate.instance.backend == "cktile":
            return row * columns + column
        return super().workgroup_of(candidate, row, column, rows, columns)


RUNNER = BlockscaleRunner
