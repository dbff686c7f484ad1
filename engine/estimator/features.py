"""Kernels, problems and calls as the arrays that the estimator learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Problem, Target
from engine.core.tiling import GemmShape, Tile
from engine.estimator.analytic import Floats, Tiling, card_figures

Indices = NDArray[np.intp]
Point = tuple[Target, Problem]  # where a kernel is called


@dataclass(frozen=True)
class Calls:
    """Candidates at sites, one to an index, ordered by site."""

    site: Indices
    kernel: Indices
    split_k: Indices

    @classmethod
    def of(cls, choices: Sequence[Sequence[tuple[int, int]]]) -> "Calls":
        """From each site's pairs of kernel index and splitK."""
        pairs = np.array([pair for row in choices for pair in row], np.intp).reshape(-1, 2)
        return cls(np.repeat(np.arange(len(choices)), [len(row) for row in choices]), pairs[:, 0], pairs[:, 1])

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "Calls":
        return Calls(self.site[chosen], self.kernel[chosen], self.split_k[chosen])

    @property
    def starts(self) -> Indices:
        """Where each site's calls begin."""
        return np.flatnonzero(np.diff(self.site, prepend=-1))


class Points:
    """Sites as columns. Cards and dtypes are one-hot over those of `known`, so an unknown one is all zeros."""

    def __init__(self, sites: Sequence[Point], known: Sequence[Point], product: Callable[[Problem], GemmShape]) -> None:
        products = [product(problem) for _, problem in sites]
        keys = [(target, each.operand_bytes * each.widening) for (target, _), each in zip(sites, products, strict=True)]
        figures = {key: card_figures(*key) for key in set(keys)}
        self.figures: Floats = np.array([figures[key] for key in keys], float).reshape(-1, 4).T
        self.figures[1] /= [each.widening for each in products]  # `Tiling` knows only the bytes that are loaded
        self.products: Floats = np.array(products, float).reshape(-1, 5).T
        self.shape: Floats = self.products[:3]
        self.card = _one_hot([card_name(target) for target, _ in sites], [card_name(target) for target, _ in known])
        self.dtype = _one_hot([problem.dtype for _, problem in sites], [problem.dtype for _, problem in known])


def card_name(target: Target) -> str:
    """Equal for cards that AITER's tables cannot tell apart."""
    return f"{target.gfx} with {target.cu_num} CUs"


def describe(kernels: Sequence[Tile], sites: Points, calls: Calls) -> tuple[Floats, Floats]:
    """The analytic costs and the features of the calls, a column each.

    Every feature is bounded whatever the shape, so that far from the data the analytic costs still set the trend.
    """
    table = np.array([(*each[:-1], *each.traits) for each in kernels], float)
    tile_m, tile_n, tile_k, threads, lds_buffers, *traits = table.T[:, calls.kernel]
    card, shape = list(sites.figures[:, calls.site]), list(sites.products[:, calls.site])
    tiling = Tiling(card, shape, (tile_m, tile_n, tile_k), 1 << calls.split_k, threads, lds_buffers)
    busy = tiling.workgroups / (tiling.waves * tiling.cus)
    used_m, used_n = tiling.m / (tiling.rows * tile_m), tiling.n / (tiling.columns * tile_n)
    used_k = tiling.k / (tiling.steps * tile_k * tiling.splits)
    features = [
        np.full(len(calls.site), 3.0),  # the constant; a larger feature is held back less by the prior
        *np.log([tile_m / 64, tile_n / 64, tile_k / 128, threads / 256, tiling.resident]),
        *traits,
        *np.log([busy, used_m, used_n]).clip(-3),
        busy - 1,
        used_m * used_n * used_k < 1,
        1 / tiling.waves,
        1 / tiling.rows,
        1 / np.sqrt(tiling.steps),
        calls.split_k > 0,
        calls.split_k / 2,
        *2 * sites.card[:, calls.site],
        *sites.dtype[:, calls.site],
    ]
    return tiling.costs(), np.array(features, float)


def _one_hot(names: Sequence[str], known: Sequence[str]) -> Floats:
    return np.array(np.array(sorted(set(known)), str)[:, None] == np.array(names, str), float)
