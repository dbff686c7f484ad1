"""Each kernel as a vector, such that kernels whose speed is likely to be alike have a large dot product."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from engine.core.tiling import Tile
from engine.estimator.analytic import Floats

Params = Mapping[str, Any]

# Prior variances: of what kernels share with near tiles, the same tile, the same back end and one equal parameter.
_NEAR, _SAME_TILE, _BACKEND, _OPTION = 0.17, 0.28, 0.5, 0.05
_OWN = 0.55  # and of what is a kernel's alone
_MOST_OWN = 256  # kernels that have such a part
_MOST_VALUES = 8  # a parameter with more is no option, but a size


def kernel_vectors(tiles: Sequence[Tile], params: Sequence[Params], notable: Sequence[int]) -> Floats:
    """A row for each kernel. In a long list, only the first of the `notable` ones have a column of their own.

    FlyDSL's lists are thousands of combinations of a tile and a few options, so most is learnt of those.
    """
    backends = [each.get("libtype", "ck") for each in params]
    kinds = _indicators([(backend, *tile[:3]) for backend, tile in zip(backends, tiles, strict=True)])
    sizes = np.log([tiles[kernel][:3] for kernel in kinds.argmax(0)]).reshape(-1, 3)
    near = np.exp(-((sizes[:, None] - sizes) ** 2).sum(-1))
    columns = [kinds @ np.linalg.cholesky(_NEAR * near + _SAME_TILE * np.eye(len(sizes)))]
    for backend in dict.fromkeys(backends):
        members = [kernel for kernel, each in enumerate(backends) if each == backend]
        options = _options([params[kernel] for kernel in members])
        columns.append(np.zeros((len(tiles), 1 + options.shape[1])))
        columns[-1][members] = np.hstack([np.full((len(members), 1), _BACKEND**0.5), _OPTION**0.5 * options])
    own = list(dict.fromkeys([*notable, *range(len(tiles))]))[:_MOST_OWN]
    return np.hstack([*columns, _OWN**0.5 * (np.arange(len(tiles))[:, None] == own)])


def _options(params: Sequence[Params]) -> Floats:
    """A column for each value of each parameter that has only a few. Parameters that go together count once."""
    names = sorted({name for each in params for name in each})
    values = ([each.get(name) for each in params] for name in names)
    choices = (_indicators(each) for each in values if 1 < len(set(each)) <= _MOST_VALUES)
    distinct = {each.tobytes(): each for each in choices}
    return np.hstack([np.zeros((len(params), 0)), *distinct.values()])


def _indicators(values: Sequence[Hashable]) -> Floats:
    columns = {value: column for column, value in enumerate(dict.fromkeys(values))}
    return np.eye(len(columns))[[columns[value] for value in values]]
