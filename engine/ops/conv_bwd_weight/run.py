"""Inputs and reference of the weights' gradient, and the workgroups that make up a sample of its tiles."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import torch

from engine.core.model import Candidate, Case
from engine.ops.ck.fp8 import operand_types
from engine.ops.ck.run import CkRunner
from engine.ops.conv_bwd_weight.geometry import Convolution, convolution
from engine.ops.operands import Random, torch_dtype
from engine.ops.runner import Block, Dataset, Sample, sample_random

_EXACT_VARIANCE = 256**2  # the splits add up in fp16, which holds every integer up to eight deviations of this
# Of a gradient whose deviation is 1. The rounding of 512 splits passes it; an operand in the wrong type does not.
_TOLERANCE = 0.005
_PERIODS = (1_048_573, 1_048_583)  # two primes, so that no pair of input and gradient values comes round again
_CORNERS, _FOR_CORNERS = 4, 8  # so many times the usual cost is spent to reach them all

Overlap = tuple[Sequence[slice], Sequence[slice]]  # of the output's spatial axes, and of the input's


class _ConvRunner(CkRunner):
    def dataset(self, case: Case, exact: bool) -> Dataset:
        conv = convolution(case.problem)

        def signs(density: float) -> Callable[[Random, int], torch.Tensor]:
            return lambda source, _: source.signs(1, density)[0][0]

        def uniform(bound: float) -> Callable[[Random, int], torch.Tensor]:
            return lambda source, count: torch.rand(count, **source.source).mul_(2 * bound).sub_(bound)

        if exact:
            draws = signs(1.0), signs(min(0.75, _EXACT_VARIANCE / conv.terms))
        else:
            draws = uniform(1.0), uniform(3 / math.sqrt(conv.terms))
        x, dy = map(self._tensor, (conv.input_shape, conv.output_shape), _PERIODS, draws)
        if exact:
            dy[-1, -1, -1, -1] = 1  # however sparse the rest is, a sum that lacks its last term must differ
        dy_type, x_type = (torch_dtype(name, self.environment.target) for name in operand_types(case.problem.dtype))

        def reference(block: Block) -> torch.Tensor:
            groups, rows, columns = block
            gradients = dy[..., groups, rows].to(dy_type).float()
            parts = []
            for channels, overlap in _taps(conv, columns):
                inputs = x[..., groups, channels]
                if overlap is None:
                    parts.append(gradients.new_zeros(*gradients.shape[-2:], inputs.shape[-1]))
                else:
                    left, right = gradients[(slice(None), *overlap[0])], inputs[(slice(None), *overlap[1])]
                    parts.append(torch.einsum("ndhwgk,ndhwgc->gkc", left, right.to(x_type).float()))
            return torch.cat(parts, -1).half()

        return Dataset((x, dy), conv.weight_shape, torch.float16, reference, exact, _TOLERANCE)

    def sample(self, case: Case, candidate: Candidate, artefact: str, operations: int) -> Sample | None:
        """The grid's x runs over groups, splits, rows and columns. A tile is right only after all of its splits."""
        conv, tile, splits = convolution(case.problem), self.op.tile(candidate.instance), 1 << candidate.split_k
        rows, columns = -(-conv.k // tile.m), -(-conv.taps * conv.c // tile.n)
        cost = 2 * tile.m * tile.n * conv.terms
        count = max(1, operations // cost, min(_CORNERS, _FOR_CORNERS * operations // cost))
        # A tile whose taps meet only padding is all zeros, and so could not be told from one that has not run.
        spans = (slice(column * tile.n, (column + 1) * tile.n) for column in range(columns))
        live = [column for column, span in enumerate(spans) if any(overlap for _, overlap in _taps(conv, span))]
        if not live or count >= conv.g * rows * len(live):
            return None
        last = conv.g - 1
        corners = [(last, rows - 1, live[-1]), (0, 0, live[0]), (0, rows - 1, live[0]), (last, 0, live[-1])]
        chosen, rng = dict.fromkeys(corners[:count]), sample_random(case, candidate)
        while len(chosen) < count:
            chosen[rng.randrange(conv.g), rng.randrange(rows), rng.choice(live)] = None
        workgroups = sorted(
            ((group * splits + split) * rows + row) * columns + column
            for group, row, column in chosen
            for split in range(splits)
        )
        return Sample(tuple(workgroups), conv.g * rows * columns, (tile.m, tile.n), count)

    def _tensor(self, shape: Sequence[int], period: int, draw: Callable[[Random, int], torch.Tensor]) -> torch.Tensor:
        """Random values that repeat, as drawing them all would take longer than the check."""
        tensor = self.device.empty(shape, torch.float16)
        count = min(period, tensor.numel())
        values = draw(Random(self.device, count, torch.float16, seed=period), count).half()
        for part in tensor.view(-1).split(count):
            part.copy_(values[: len(part)])
        return tensor


def _taps(conv: Convolution, columns: slice) -> Iterator[tuple[slice, Overlap | None]]:
    """For each tap of the filter in these columns of the weights: its channels there, and where it meets the input."""
    start, stop, _ = columns.indices(conv.taps * conv.c)
    every = enumerate(itertools.product(*(range(axis.filter) for axis in conv.axes)))
    for index, taps in itertools.islice(every, start // conv.c, -(-stop // conv.c)):
        found = [overlap for axis, tap in zip(conv.axes, taps, strict=True) if (overlap := axis.overlap(tap))]
        channels = slice(max(0, start - index * conv.c), stop - index * conv.c)
        yield channels, ([at for at, _ in found], [at for _, at in found]) if len(found) == len(taps) else None


RUNNER = _ConvRunner
