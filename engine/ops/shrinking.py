"""Shrinks a problem until the emulator can run all of it, keeping its remainders and so its kernel variant.

Shrinking a shrunk problem changes nothing. That is how the emulator knows one, and takes no sample of it.
"""

import math

from engine.core.model import Problem
from engine.core.tiling import Tile

LEAST_TILES = 3  # along each axis, so that one is at no edge
_LEAST_STEPS = 5  # of K. No pipeline that alternates between two steps loads more than three ahead.
_OPERATIONS = 2**27  # more tiles are kept for as long as they cost no more than this
_BLOCK = 128  # of scales; weights are shuffled in blocks that divide it


def shrunk(size: int, least: int, period: int) -> int:
    """The smallest size from `least` up with the same remainder by `period`. A size below `least` stays."""
    return min(size, least + (size - least) % period)


def shrunk_n(n: int, tile_n: int, tiles: int = LEAST_TILES) -> int:
    return shrunk(n, tiles * tile_n, math.lcm(tile_n, _BLOCK))


def shrunk_k(k: int, step: int, unrolled: int = 2) -> int:
    """A smaller K with as many steps left over: a loop that is `unrolled` has a kernel for each such count."""
    return shrunk(k, max(_LEAST_STEPS, 2 * unrolled + 1) * step, math.lcm(unrolled * step, _BLOCK))


def small_gemm(problem: Problem, tile: Tile, split_k: int, unrolled: int = 2) -> Problem:
    """Shrink a problem of M, N and K, and perhaps a batch B."""
    sizes = dict(problem.sizes)
    batch = {"B": min(sizes["B"], LEAST_TILES)} if "B" in sizes else {}
    k = shrunk_k(sizes["K"], tile.k << split_k, unrolled)
    tiles = _OPERATIONS // (2 * tile.m * tile.n * k * batch.get("B", 1))
    m = shrunk(sizes["M"], max(LEAST_TILES, math.isqrt(tiles)) * tile.m, tile.m)
    n = shrunk_n(sizes["N"], tile.n, max(LEAST_TILES, tiles // -(-m // tile.m)))
    return problem.resized(**batch, M=m, N=n, K=k)
