"""A problem as matrix products, and the tile in which a kernel works through one."""

from typing import NamedTuple


class GemmShape(NamedTuple):
    """A problem seen as `batch` matrix products, which is all that estimates and the inspector know of it."""

    m: int
    n: int
    k: int
    batch: int = 1
    operand_bytes: float = 1

    @property
    def widening(self) -> float:
        """How many times wider the operands are when they are multiplied than when they are loaded."""
        return 1


class Tile(NamedTuple):
    """The part of a `GemmShape` that one workgroup takes in one step of K."""

    m: int
    n: int
    k: int
    threads: int = 256
    lds_buffers: int = 1
    traits: tuple[bool, ...] = ()  # whatever else may bear on speed, such as the pipeline; as many for every instance
    splits: int = 1  # of K, where the instance fixes them
