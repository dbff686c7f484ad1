"""A space of instances: named parameters, and the combinations of their values that meet some constraints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Instance

Columns = Mapping[str, NDArray[Any]]
Constraints = Callable[[Columns], Iterable[NDArray[np.bool_]]]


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
