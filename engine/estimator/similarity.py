"""How much a measurement at one site, or of one kernel, says about another: covariances from 0 to 1."""

from collections.abc import Sequence

import numpy as np

from engine.core.tiling import Tile
from engine.estimator.analytic import Floats
from engine.estimator.features import Points

_OTHER_CARD = 0.3
_OTHER_DTYPE = 0.6
_SHARED_SIZE = 0.3  # the weight of an equal N, an equal K, and both, beside 1 for mere nearness


def between_sites(these: Points, those: Points) -> Floats:
    """Sites are alike if their shapes are near, and more so if they share N or K, and with it strides and padding."""
    gaps = [np.abs(here[:, None] - there) for here, there in zip(_place(these), _place(those), strict=True)]
    near = np.exp(-np.sqrt(sum(gap**2 for gap in gaps)) / 2)
    same_n, same_k = gaps[1] == 0, gaps[2] == 0
    shared = _SHARED_SIZE * np.exp(-gaps[0] / 4) * np.sum([same_n, same_k, same_n & same_k], axis=0)
    card = _OTHER_CARD + (1 - _OTHER_CARD) * these.card.T @ those.card
    dtype = _OTHER_DTYPE + (1 - _OTHER_DTYPE) * these.dtype.T @ those.dtype
    return np.asarray((near + shared) / (1 + 3 * _SHARED_SIZE) * card * dtype)


def between_kernels(kernels: Sequence[Tile]) -> Floats:
    """Kernels are a little alike if their tiles are near, and more so if they are equal."""
    tiles = np.log([kernel[:3] for kernel in kernels])
    distance = ((tiles[:, None] - tiles) ** 2).sum(-1)
    return np.asarray((0.3 * np.exp(-distance) + 0.5 * (distance == 0) + np.eye(len(kernels))) / 1.8)


def _place(sites: Points) -> Floats:
    """Logs of M, N, K and the output per CU. An M below the smallest tile makes little difference."""
    m, n, k = sites.shape
    return np.asarray(np.log([m.clip(8), n, k, m.clip(16) * n / sites.figures[0]]))
