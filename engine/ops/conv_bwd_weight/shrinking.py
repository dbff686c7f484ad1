"""Shrinks a convolution until the emulator can run all of it. Its filter, strides and padding stay."""

import math
from collections.abc import Sequence

from engine.core.model import Problem
from engine.core.tiling import Tile
from engine.ops.conv_bwd_weight.geometry import Convolution, convolution
from engine.ops.shrinking import LEAST_TILES, shrunk

_WIDEST_READ = 8  # channels
_FEW = 2  # groups, and images


def small_convolution(problem: Problem, tile: Tile, split_k: int) -> Problem:
    conv = convolution(problem)
    period = math.lcm(tile.n // math.gcd(conv.taps, tile.n), _WIDEST_READ)
    c = shrunk(conv.c, -(-LEAST_TILES * tile.n // conv.taps), period)
    k = shrunk(conv.k, LEAST_TILES * tile.m, tile.m)
    outputs = [axis.output for axis in conv.axes]
    # With this many outputs the input is still longer than the filter's span.
    least = [_FEW, *(-(-(axis.pad + axis.pad_end) // axis.stride) + 2 for axis in conv.axes)]
    n, *fewer = _fewer_terms([conv.n, *outputs], least, tile.k, split_k)
    axes = [
        axis._replace(input=axis.input - (before - after) * axis.stride)
        for axis, before, after in zip(conv.axes, outputs, fewer, strict=True)
    ]
    return Convolution(min(conv.g, _FEW), n, k, c, axes).problem(problem.dtype)


def _fewer_terms(factors: Sequence[int], least: Sequence[int], step: int, split_k: int) -> list[int]:
    """Smaller factors, whose product leaves the same last step and still gives each split three steps."""
    sizes, remainder, enough = list(factors), math.prod(factors) % step, 2 * (step << split_k) + 1
    while True:
        before = list(sizes)
        for index, size in enumerate(before):
            rest = math.prod(sizes) // size
            smaller = range(max(least[index], -(-enough // rest)), size)
            sizes[index] = next((each for each in smaller if each * rest % step == remainder), size)
        if sizes == before:
            return sizes
