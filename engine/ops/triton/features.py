"""What a search compares Triton configs by: their parameters, and how they cover the problem and fill the card."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.core.model import Target
from engine.core.space import Columns, Space
from engine.core.tiling import GemmShape
from engine.tables.triton_dialect import TILE


def features_of(
    target: Target, gemm: GemmShape, config: Columns, prior_us: NDArray[np.float64], hints: Iterable[ArrayLike]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """`Space.features`. Each has two weights: between problems, and within one. See docs/internals/search.md."""
    log, (m, n, k) = np.log2, (config[size] for size in TILE)
    warps, stages, splits = config["num_warps"], config["num_stages"], config["NUM_KSPLIT"]
    rows, k_bytes = np.ceil(gemm.m / m), k * gemm.operand_bytes
    waves = rows * np.ceil(gemm.n / n) * splits * gemm.batch / target.cu_num
    weighted = [
        (log(m / 64), 0.18, 0.24),
        (log(n / 64), 0.08, 0.13),
        (log(k_bytes / 128), 0.15, 0.02),
        (log(warps), 0.22, 0.03),
        (log(stages), 0.55, 0.04),
        (log(splits), 0.2, 0.7),
        (splits > 1, 0.07, 1.0),
        (log(np.minimum(config["GROUP_SIZE_M"], rows)) * (splits == 1), 0.02, 0.15),
        (log(np.minimum(waves, 8)), 0.3, 0.07),
        (waves / np.ceil(waves), 0.03, 0.07),  # how full the last wave is
        (log((m + n) * k_bytes * stages / 2**16), 0.42, 0.03),  # the shared memory, which limits occupancy
        (log(m * n / warps / 1024), 0.3, 0.02),  # the accumulators, likewise
        (log(k_bytes * np.maximum(stages - 1, 0.5) / 512), 0.58, 0.4),  # how far ahead the loads are
        (log(np.ceil(gemm.k / (k * splits))), 0.13, 0.03),
        (prior_us.min(initial=np.inf) / prior_us, 1.9, 0.56),
        (log(m * n / 4096), 0.25, 0.02),
        (log((m + n) * k_bytes / warps / 4096), 0.13, 0.01),
        (m >= 64, 0.9, 0.67),
        (log(max(gemm.m, 16)), 0.08, 0),
        (log(gemm.n * gemm.batch), 0.025, 0),
        (log(gemm.k * gemm.operand_bytes), 0.02, 0),
    ]
    weighted += [(each, 0.25, 0.25) for each in hints]  # AMD's own: nothing was measured to fit these weights to
    return Space.weighted(weighted)
