"""Shrinks a grouped problem until the emulator can run all of it."""

from engine.core.model import Problem
from engine.core.tiling import Tile
from engine.ops.shrinking import LEAST_TILES, shrunk, shrunk_k, shrunk_n


def small_groups(problem: Problem, tile: Tile, operand_bytes: int) -> Problem:
    """Both the live rows and the room for them keep their remainders."""
    groups, most, m, n, k = problem.shape
    live = shrunk(m, 2 * tile.m, tile.m)
    return problem.resized(
        G=min(groups, LEAST_TILES),
        maxM=live + shrunk(most - m, tile.m, tile.m),
        M=live,
        N=shrunk_n(n, tile.n),
        K=shrunk_k(k, tile.k // operand_bytes),
    )
