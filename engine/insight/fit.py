"""How a candidate's tiles cover a problem and a GPU, and how a problem stands to the GPU's rated figures."""

from dataclasses import dataclass

from engine.core.model import Candidate, Problem, Target
from engine.core.targets import rating
from engine.ops.base import Op


@dataclass(frozen=True)
class Fit:
    down: int  # tiles along the product's M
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
        return _parts(self.tiles, self.cus)

    @property
    def balance(self) -> float:
        """The average CU's work, as a share of the busiest one's."""
        return self.tiles / (self.rounds * self.cus)


def fit_of(op: Op, problem: Problem, candidate: Candidate, target: Target) -> Fit:
    product, tile, splits = op.gemm_shape(problem), op.tile(candidate.instance), 1 << candidate.split_k
    down, across, steps = _parts(product.m, tile.m), _parts(product.n, tile.n), _parts(product.k, tile.k * splits)
    covered = down * tile.m * across * tile.n * steps * tile.k * splits
    padding = 1 - product.m * product.n * product.k / covered
    return Fit(down, across, product.batch, splits, steps, target.cu_num, padding)


def seen_as(op: Op, problem: Problem) -> str:
    """The products that tiles are counted for; empty where the problem is just those."""
    m, n, k, batch, _ = op.gemm_shape(problem)
    if problem.shape in ((m, n, k), (batch, m, n, k)):
        return ""
    return f"{f'{batch:,} products' if batch > 1 else 'a product'} of {m}×{n}×{k}"


@dataclass(frozen=True)
class Roof:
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
    rated, product = rating(target), op.gemm_shape(problem)
    tflops = rated.tops(product.operand_bytes * product.widening)
    return Roof(tflops, 1000 * rated.memory_tb_s, "rated" if rated.published else "assumed")


def intensity_of(op: Op, problem: Problem) -> float:
    """Operations for each byte, with each operand and the output moved once."""
    operations, moved = op.work(problem)
    return operations / moved


def _parts(size: int, part: int) -> int:
    return -(-size // part)
