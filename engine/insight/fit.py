"""How a candidate's tiles cover a problem and a GPU, and where a problem lies on the GPU's roofline."""

from dataclasses import dataclass

from engine.core.model import Candidate, Problem, Target
from engine.core.targets import rating
from engine.insight.parameters import splits_of
from engine.ops.base import Op


@dataclass(frozen=True)
class Fit:
    """The grid of tiles with which one candidate covers one problem."""

    down: int  # tiles along the GEMM's M
    across: int
    batch: int
    splits: int
    steps: int  # of K, in each tile
    cus: int
    padding: float  # the share of the tiles' multiplications that falls outside the problem

    @property
    def tiles(self) -> int:
        return self.down * self.across * self.batch * self.splits

    @property
    def rounds(self) -> int:
        """How many tiles the busiest CU gets, if they are dealt out evenly."""
        return _ceil_div(self.tiles, self.cus)

    @property
    def balance(self) -> float:
        """The average CU's work, as a share of the busiest one's."""
        return self.tiles / (self.rounds * self.cus)


def fit_of(op: Op, problem: Problem, candidate: Candidate, target: Target) -> Fit:
    gemm, tile, splits = op.gemm_shape(problem), op.tile(candidate.instance), splits_of(candidate)
    down, across = _ceil_div(gemm.m, tile.m), _ceil_div(gemm.n, tile.n)
    steps = _ceil_div(gemm.k, tile.k * splits)
    covered = down * tile.m * across * tile.n * steps * tile.k * splits
    padding = 1 - gemm.m * gemm.n * gemm.k / covered
    return Fit(down, across, gemm.batch, splits, steps, target.cu_num, padding)


def seen_as(op: Op, problem: Problem) -> str:
    """The problem as matrix products, in words; empty if it is a plain GEMM already."""
    m, n, k, batch, _ = op.gemm_shape(problem)
    if problem.shape in ((m, n, k), (batch, m, n, k)):
        return ""
    return f"{f'{batch:,} products' if batch > 1 else 'a product'} of {m}×{n}×{k}"


@dataclass(frozen=True)
class Roof:
    """A GPU's roofline for one problem's operands."""

    tflops: float  # the matrix units' rated peak, for the problem's operands
    gb_s: float
    basis: str  # "rated", or "assumed" where the figures are scaled from another card's

    @property
    def ridge(self) -> float:
        """The operations for each byte at which memory stops being the lower limit."""
        return 1000 * self.tflops / self.gb_s

    def at(self, intensity: float) -> float:
        return min(self.tflops, intensity * self.gb_s / 1000)


def roof_of(op: Op, problem: Problem, target: Target) -> Roof:
    rated, gemm = rating(target), op.gemm_shape(problem)
    tflops = rated.tops(gemm.operand_bytes * gemm.widening)
    return Roof(tflops, 1000 * rated.memory_tb_s, "rated" if rated.published else "assumed")


def intensity_of(op: Op, problem: Problem) -> float:
    """Operations for each byte, with each operand and the output moved once."""
    operations, moved = op.work(problem)
    return operations / moved


def _ceil_div(size: int, part: int) -> int:
    return -(-size // part)
