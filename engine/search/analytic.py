"""The time of a tiled 8-bit GEMM from first principles: tiles, waves and the roofline. It needs no data."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.model import Target
from engine.targets import rating

Floats = NDArray[np.float64]

_LAUNCH_US = 2.5
_CU_BYTES_PER_US = 55e3  # what one CU can pull from the shared cache
_STEP_US = 0.2  # the least that one step of K takes: a round trip to memory


def tile_time_us(
    target: Target,
    m: ArrayLike,
    n: ArrayLike,
    k: ArrayLike,
    tile_m: ArrayLike,
    tile_n: ArrayLike,
    tile_k: ArrayLike,
    splits: ArrayLike = 1,
) -> Floats:
    """Microseconds for an M×N×K product in such tiles, with K cut into `splits` parts. The arguments broadcast."""
    card = rating(target)
    m, n, k, tile_m, tile_n, tile_k, splits = (
        np.asarray(size, np.float64) for size in (m, n, k, tile_m, tile_n, tile_k, splits)
    )
    waves = np.ceil(np.ceil(m / tile_m) * np.ceil(n / tile_n) * splits / target.cu_num)
    steps = np.ceil(k / (tile_k * splits))
    maths = 2 * tile_m * tile_n * tile_k * target.cu_num / (card.peak_tops * 1e6)
    loads = (tile_m + tile_n) * tile_k / _CU_BYTES_PER_US
    stores = 2 * tile_m * tile_n / _CU_BYTES_PER_US
    on_cu = np.hypot(waves * (steps * np.hypot(maths, loads) + stores), steps * _STEP_US)
    memory = (m * k + n * k + 2 * m * n * splits) / (card.memory_tb_s * 1e6)
    return np.asarray(_LAUNCH_US * np.where(splits > 1, 2, 1) + np.hypot(on_cu, memory))
