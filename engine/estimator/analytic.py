"""The time of a tiled GEMM from first principles: tiles, waves and the roofline. It needs no data."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.core.model import Target
from engine.core.targets import rating
from engine.core.tiling import GemmShape

Floats = NDArray[np.float64]
Arrays = Sequence[ArrayLike]  # they broadcast against each other

COSTS = ("launch", "stores", "warm-up", "maths", "loads", "latency", "memory")
_SERIAL = 3  # so many of the costs add up; the rest overlap

_LAUNCH_US = 2.5
_WARM_UP_US = 0.5  # to fill a workgroup's pipeline
_ROUND_TRIP_US = 0.2  # to memory: the least that a step of K, or an atomic add, takes
_CU_BYTES_PER_US = 55e3  # between one CU and the shared cache
_SIMD_REGISTERS = 512  # per lane, shared by the resident waves
_CU_LANES = 256


def card_figures(target: Target, operand_bytes: float = 1) -> tuple[float, float, float, float]:
    """CUs, operations per µs times the operands' bytes, bytes per µs, and bytes of LDS on each CU."""
    card = rating(target)
    return target.cu_num, card.tops(operand_bytes) * operand_bytes * 1e6, card.memory_tb_s * 1e6, card.lds_kib * 1024


class Tiling:
    """How tiles cover a `GemmShape` on a card. Every number may be an array; they broadcast."""

    def __init__(
        self,
        card: Arrays,
        gemm_shape: Arrays,
        tile: Arrays,
        splits: ArrayLike,
        threads: ArrayLike,
        lds_buffers: ArrayLike,
    ) -> None:
        self.cus, self._ops_per_us, self._bytes_per_us, lds = _floats(*card)
        self.m, self.n, self.k, self._batch, self._size = _floats(*gemm_shape)
        self.tile_m, self.tile_n, self.tile_k = _floats(*tile)
        self.splits, self.threads, lds_buffers = _floats(splits, threads, lds_buffers)

        self.rows, self.columns = np.ceil(self.m / self.tile_m), np.ceil(self.n / self.tile_n)
        self.steps = np.ceil(self.k / (self.tile_k * self.splits))
        self.workgroups = self.rows * self.columns * self.splits * self._batch
        self.waves = np.ceil(self.workgroups / self.cus)  # workgroups on the busiest CU
        self._step_bytes = (self.tile_m + self.tile_n) * self.tile_k * self._size
        registers = (self.tile_m * self.tile_n + self._step_bytes / 2) / self.threads + 32
        by_registers = np.floor(_SIMD_REGISTERS / registers) * _CU_LANES / self.threads
        by_lds = np.floor(lds / (self._step_bytes * lds_buffers))
        self.resident = np.minimum(np.minimum(by_registers, by_lds).clip(1, 8), self.waves)  # at once, on that CU

    def costs(self) -> Floats:
        """The µs of each of `COSTS`, along a new first axis."""
        rounds = np.ceil(self.waves / self.resident)
        tile_area = self.tile_m * self.tile_n
        traffic = (self.m + self.n) * self.k * self._size + 2 * self.m * self.n * self.splits
        costs = (
            # Split-K first clears the output, and then the splits add to it one after another.
            _LAUNCH_US + np.where(self.splits > 1, _LAUNCH_US + self.splits * _ROUND_TRIP_US, 0),
            self.waves * 2 * tile_area / _CU_BYTES_PER_US,
            rounds * _WARM_UP_US,
            self.waves * self.steps * 2 * tile_area * self.tile_k * self._size * self.cus / self._ops_per_us,
            self.waves * self.steps * self._step_bytes / _CU_BYTES_PER_US,
            rounds * self.steps * _ROUND_TRIP_US,
            traffic * self._batch / self._bytes_per_us,
        )
        return np.stack(np.broadcast_arrays(*costs))


def total(costs: Floats) -> Floats:
    """The time that these costs make together. Those that overlap count as the root of their summed squares."""
    return np.asarray(costs[:_SERIAL].sum(0) + _overlapped(costs))


def shares(costs: Floats) -> Floats:
    """Each cost's share of `total`, which is also the derivative of log total by log cost."""
    return np.concatenate([costs[:_SERIAL], costs[_SERIAL:] ** 2 / _overlapped(costs)]) / total(costs)


def roofline(costs: Floats) -> Floats:
    """The least time that the card's rated figures allow for this tiling."""
    return np.asarray(np.maximum(costs[COSTS.index("maths")], costs[COSTS.index("memory")]))


def tile_time_us(target: Target, shape: GemmShape, tile: Arrays, splits: ArrayLike = 1) -> Floats:
    """Microseconds for this GEMM in such tiles, with K cut into `splits` parts."""
    card = card_figures(target, shape.operand_bytes)
    return total(Tiling(card, shape, tile, splits, threads=256, lds_buffers=2).costs())


def _overlapped(costs: Floats) -> Floats:
    return np.asarray(np.sqrt((costs[_SERIAL:] ** 2).sum(0)))


def _floats(*values: ArrayLike) -> list[Floats]:
    return [np.asarray(value, np.float64) for value in values]
