"""The arrays that the estimator learns from: features of calls, and similarities of points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Problem, Target
from engine.core.tiling import GemmShape, Tile
from engine.estimator.analytic import Floats, Tiling, card_figures

Indices = NDArray[np.intp]
Point = tuple[Target, Problem]  # where a kernel is called
ShapeOf = Callable[[Problem], GemmShape]  # an op's `gemm_shape`

# Factors on the similarity of two points.
_OTHER_CARD = 0.3
_OTHER_DTYPE = 0.6
_SHARED_SIZE = 0.3  # the weight of an equal N, an equal K, and both, beside 1 for mere nearness


@dataclass(frozen=True)
class Calls:
    """Calls as parallel arrays: each is a kernel with a splitK at a point. They are ordered by point."""

    point: Indices
    kernel: Indices
    split_k: Indices

    @classmethod
    def of(cls, choices: Sequence[Sequence[tuple[int, int]]]) -> "Calls":
        """From each point's pairs of kernel index and splitK."""
        pairs = np.array([pair for row in choices for pair in row], np.intp).reshape(-1, 2)
        return cls(np.repeat(np.arange(len(choices)), [len(row) for row in choices]), pairs[:, 0], pairs[:, 1])

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "Calls":
        return Calls(self.point[chosen], self.kernel[chosen], self.split_k[chosen])

    @property
    def starts(self) -> Indices:
        """Where each point's calls begin."""
        return np.flatnonzero(np.diff(self.point, prepend=-1))


class Points:
    """Points as columns. Cards and dtypes are one-hot over those of `known`, so an unknown one is all zeros."""

    def __init__(self, points: Sequence[Point], known: Sequence[Point], gemm_shape: ShapeOf) -> None:
        gemm_shapes = [gemm_shape(problem) for _, problem in points]
        keys = [
            (target, each.operand_bytes * each.widening) for (target, _), each in zip(points, gemm_shapes, strict=True)
        ]
        figures = {key: card_figures(*key) for key in set(keys)}
        self.figures: Floats = np.array([figures[key] for key in keys], float).reshape(-1, 4).T
        self.figures[1] /= [each.widening for each in gemm_shapes]  # `Tiling` knows only the bytes that are loaded
        self.gemm_shapes: Floats = np.array(gemm_shapes, float).reshape(-1, 5).T
        self.shape: Floats = self.gemm_shapes[:3]
        self.card = _one_hot([card_name(target) for target, _ in points], [card_name(target) for target, _ in known])
        self.dtype = _one_hot([problem.dtype for _, problem in points], [problem.dtype for _, problem in known])


def card_name(target: Target) -> str:
    """Equal for cards that AITER's tables cannot tell apart."""
    return f"{target.gfx} with {target.cu_num} CUs"


def describe(kernels: Sequence[Tile], points: Points, calls: Calls) -> tuple[Floats, Floats]:
    """The analytic costs and the features of the calls, a column each.

    Every feature is bounded whatever the shape, so that far from the data the analytic costs still set the trend.
    """
    table = np.array([(*each[:5], each.splits, *each.traits) for each in kernels], float)
    tile_m, tile_n, tile_k, threads, lds_buffers, splits, *traits = table.T[:, calls.kernel]
    card, shape = list(points.figures[:, calls.point]), list(points.gemm_shapes[:, calls.point])
    tiling = Tiling(card, shape, (tile_m, tile_n, tile_k), splits * (1 << calls.split_k), threads, lds_buffers)
    busy = tiling.workgroups / (tiling.waves * tiling.cus)
    used_m, used_n = tiling.m / (tiling.rows * tile_m), tiling.n / (tiling.columns * tile_n)
    used_k = tiling.k / (tiling.steps * tile_k * tiling.splits)
    features = [
        np.full(len(calls.point), 3.0),  # the constant; a larger feature is held back less by the prior
        *np.log([tile_m / 64, tile_n / 64, tile_k / 128, threads / 256, tiling.resident]),
        *traits,
        *np.log([busy, used_m, used_n]).clip(-3),
        busy - 1,
        used_m * used_n * used_k < 1,
        1 / tiling.waves,
        1 / tiling.rows,
        1 / np.sqrt(tiling.steps),
        tiling.splits > 1,
        np.log2(tiling.splits) / 2,
        *2 * points.card[:, calls.point],
        *points.dtype[:, calls.point],
    ]
    return tiling.costs(), np.array(features, float)


def _one_hot(names: Sequence[str], known: Sequence[str]) -> Floats:
    return np.array(np.array(sorted(set(known)), str)[:, None] == np.array(names, str), float)


def between_points(these: Points, those: Points) -> Floats:
    """Covariances from 0 to 1. Near shapes are alike, more so if they share N or K, and so strides and padding."""
    gaps = [np.abs(here[:, None] - there) for here, there in zip(_coordinates(these), _coordinates(those), strict=True)]
    near = np.exp(-np.sqrt(sum(gap**2 for gap in gaps)) / 2)
    same_n, same_k = gaps[1] == 0, gaps[2] == 0
    shared = _SHARED_SIZE * np.exp(-gaps[0] / 4) * np.sum([same_n, same_k, same_n & same_k], axis=0)
    card = _OTHER_CARD + (1 - _OTHER_CARD) * these.card.T @ those.card
    dtype = _OTHER_DTYPE + (1 - _OTHER_DTYPE) * these.dtype.T @ those.dtype
    return np.asarray((near + shared) / (1 + 3 * _SHARED_SIZE) * card * dtype)


def _coordinates(points: Points) -> Floats:
    """Logs of M, N, K and the output per CU. An M below the smallest tile makes little difference."""
    m, n, k = points.shape
    return np.asarray(np.log([m.clip(8), n, k, m.clip(16) * n / points.figures[0]]))
