"""The values that each numeric option may take, on the command line and in the Python API."""

import math
from typing import NamedTuple


class Limits(NamedTuple):
    """A kind of number, and its least and greatest value."""

    kind: type[int] | type[float]
    least: float
    most: float = math.inf

    def admit(self, value: float) -> bool:
        return self.least <= value <= self.most

    def __str__(self) -> str:
        bounds = f"from {self.least} to {self.most}" if self.most < math.inf else f"of {self.least} or more"
        return f"a {'whole ' if self.kind is int else ''}number {bounds}"


COUNT = Limits(int, 0)
RANKS = Limits(int, 1)  # of a parallel model
CU_NUM = Limits(int, 1, 4096)
BUDGET_S = Limits(float, 1, 10**7)
ERR_RATIO = Limits(float, 0, 1)
WARMUP = Limits(int, 0, 10_000)
ITERS = Limits(int, 1, 100_000)
TIMEOUT_S = Limits(float, 1)
PER_CENT = Limits(float, 0, 100)
INSTANCE_ID = r"[tf]?\d+"  # such as 34, or t2 and f373 of another back end
