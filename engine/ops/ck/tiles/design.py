"""A design: the parameters of a classic CK GEMM that a user chooses. The others follow from them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

WAVE = 64  # threads
SCHEDULERS = ("Intrawave", "Interwave")
# Every value of each field. A design's number counts their combinations, so sessions rely on this order.
VALUES: Mapping[str, Sequence[Any]] = {
    "scheduler": SCHEDULERS,
    "xdl": (16, 32),
    "pipeline": (1, 2, 3, 4, 5),
    "waves": ((1, 4), (2, 2), (4, 1), (1, 2), (2, 1), (1, 1)),
    "k": (64, 128, 256, 512, 1024),
    "n": range(16, 513, 16),
    "m": range(16, 513, 16),
}


class Design(NamedTuple):
    """A workgroup's tile, how its waves share that, and its pipeline."""

    m: int
    n: int
    k: int
    waves: tuple[int, int]  # along M and along N
    xdl: int  # the side of the matrix instruction's result
    pipeline: int
    scheduler: str = SCHEDULERS[0]

    @property
    def threads(self) -> int:
        return WAVE * self.waves[0] * self.waves[1]

    @property
    def divides(self) -> bool:
        """Whether each wave's share of the tile is whole matrix instructions."""
        steps = (waves * self.xdl for waves in self.waves)
        return all(step and size % step == 0 for size, step in zip((self.m, self.n), steps, strict=True))

    @property
    def repeats(self) -> tuple[int, int]:
        """How many matrix instructions a wave's share of the tile takes, along M and along N."""
        return self.m // (self.xdl * self.waves[0]), self.n // (self.xdl * self.waves[1])

    @property
    def number(self) -> int:
        number = 0
        for name, values in VALUES.items():
            number = number * len(values) + values.index(getattr(self, name))
        return number

    def __str__(self) -> str:
        waves = "{}×{} waves of {xdl}×{xdl}".format(*self.waves, xdl=self.xdl)
        return f"{self.m}×{self.n}×{self.k}, {waves}, {self.scheduler.lower()} v{self.pipeline}"
