"""A space of instances: named parameters, and the combinations of their values that meet some constraints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Instance

Columns = Mapping[str, NDArray[Any]]
Constraints = Callable[[Columns], Iterable[NDArray[np.bool_]]]
_APART = 4  # a distance in features at which nothing is shared


class Space(ABC):
    """One problem's wide space. Its points, the combinations that meet every constraint, are numbered from 0.

    Constraints see each parameter as an array: of its values if they are numbers, and else of their positions.
    """

    prior_us: NDArray[np.float64]  # each point's time by the cost model
    # A row for each point. Points that are a distance of 1 apart have little to do with each other's speed. The first
    # array gives that distance between any two problems' points, and the second that within one problem.
    features: tuple[NDArray[np.float32], NDArray[np.float32]]

    def __init__(self, parameters: Mapping[str, Sequence[Any]], constraints: Constraints) -> None:
        self.parameters, self._shape = parameters, tuple(map(len, parameters.values()))
        axes = [values if isinstance(values[0], int) else range(len(values)) for values in parameters.values()]
        grid = dict(zip(parameters, np.ix_(*axes), strict=True))
        allowed = np.ones(self._shape, bool)
        for met in constraints(grid):
            allowed &= met
        self._combinations = np.flatnonzero(allowed)
        self.columns: Columns = {name: np.broadcast_to(axis, self._shape)[allowed] for name, axis in grid.items()}

    def __len__(self) -> int:
        return len(self._combinations)

    def values(self, point: int) -> dict[str, Any]:
        positions = np.unravel_index(self._combinations[point], self._shape)
        return {name: values[at] for (name, values), at in zip(self.parameters.items(), positions, strict=True)}

    def point_of(self, combination: int | None) -> int | None:
        """The point that is this one among all combinations, counted with the last parameter changing fastest."""
        point = int(self._combinations.searchsorted(combination or 0))
        return point if point < len(self) and self._combinations[point] == combination else None

    @abstractmethod
    def instance(self, point: int) -> Instance: ...

    @abstractmethod
    def find(self, params: Mapping[str, Any]) -> int | None:
        """The point of the instance that has these parameters, if it is in the space."""

    def suggestions(self) -> list[int]:
        """Points that are worth trying first, such as those nearest to what AITER ships, best first."""
        return []

    def open_points(self, leaders: Sequence[int], seeds: Sequence[int]) -> NDArray[np.intp]:
        """The points that a search may try next, in order, given the fastest so far and those that it would like."""
        return np.arange(len(self))

    @staticmethod
    def weighted(features: Sequence[tuple[Any, float, float]]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """`features`, from each one's values and its two weights. The first has a value for each point."""
        values, between, within = zip(*features, strict=True)
        table = np.stack([np.broadcast_to(each, values[0].shape) for each in values], axis=1, dtype=np.float32)
        return table * np.float32(between), table * np.float32(within)


class JointSpace(Space):
    """The spaces of several back ends as one, in which a point's speed says nothing of another back end's points."""

    def __init__(self, spaces: Sequence[Space]) -> None:
        self._spaces, self._starts = spaces, np.cumsum([0, *map(len, spaces)])
        self.prior_us = np.concatenate([each.prior_us for each in spaces])
        self.features = self._apart(0), self._apart(1)
        self.columns = {
            f"{at} {name}": np.pad(column, self._margins(at), constant_values=-1)
            for at, space in enumerate(spaces)
            for name, column in space.columns.items()
        }

    def __len__(self) -> int:
        return int(self._starts[-1])

    def instance(self, point: int) -> Instance:
        at = int(self._starts.searchsorted(point, side="right")) - 1
        return self._spaces[at].instance(point - int(self._starts[at]))

    def find(self, params: Mapping[str, Any]) -> int | None:
        found = zip(self._starts.tolist(), (each.find(params) for each in self._spaces), strict=False)
        return next((start + point for start, point in found if point is not None), None)

    def suggestions(self) -> list[int]:
        """Those of each back end, in turns."""
        lists = [
            [int(self._starts[at]) + each for each in space.suggestions()] for at, space in enumerate(self._spaces)
        ]
        return [point for turn in zip_longest(*lists) for point in turn if point is not None]

    def _margins(self, at: int) -> tuple[int, int]:
        """How many points come before those of one back end, and how many after."""
        return int(self._starts[at]), len(self) - int(self._starts[at + 1])

    def _apart(self, kind: int) -> NDArray[np.float32]:
        """Each back end's features in columns of its own, with one more that sets it far from the others."""
        own = (np.pad(each.features[kind], ((0, 0), (0, 1)), constant_values=_APART) for each in self._spaces)
        return np.hstack([np.pad(each, (self._margins(at), (0, 0))) for at, each in enumerate(own)])
