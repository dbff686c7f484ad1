"""The buckets of a Triton config file: their names, the sizes that each serves, and AITER's order.

Newer AITER has one rule for every kernel. In AITER 0.1.7 each kernel has its own, which is a scheme here.
"""

import math
import re
from functools import cache
from typing import NamedTuple

STANDARD = "standard"  # M_LEQ_<b> ascending, M_GEQ_<b> descending, then `any`
AT_MOST = "at-most"  # the same with no M_GEQ
BY_SUM = "by-sum"  # `small` and `large`, by M + N
UNKNOWN = "unknown"
BUCKET_NAME = re.compile(r"any|M_[LG]EQ_\d+|(small|medium|x?large)(_M\d+)?")


class Bucket(NamedTuple):
    """A key of a file, and the sizes that it serves unless a key before it does."""

    key: str
    low: int = 1
    high: float = math.inf


def _powers(name: str, first: int, last: int) -> list[Bucket]:
    return [Bucket(f"{name}_M{2**power}", 2 ** (power - 1) + 1, 2**power) for power in range(first, last + 1)]


_SMALL, _MIDDLE = Bucket("small", 1, 31), (*_powers("medium", 6, 7), Bucket("large", 129, 256))
_NAMED = {
    "named": (
        _SMALL,
        *_powers("medium", 5, 5),
        *_MIDDLE,
        *_powers("xlarge", 8, 24),
        Bucket("xlarge", 129),
        Bucket("any"),
    ),
    "named-fp4": (
        *(Bucket("small_M16", 9, 31), _SMALL, Bucket("medium_M32", 32, 32), *_MIDDLE),
        *(*_powers("xlarge", 9, 24), Bucket("xlarge", 257)),
    ),
    BY_SUM: (Bucket("small", 1, 4095), Bucket("large", 4096)),
    UNKNOWN: (),
}
# What a kernel's own `_get_config` is recognised by: its tests of M, and the keys that it reads.
_SIZED = (
    "M < 32, M <= 128, M <= 256, BLK_M == 32, BLK_M == 64, BLK_M == 128, "
    "small, medium_M32, medium_M64, medium_M128, large, xlarge_M{BLK_M}, xlarge"
)
_SIGNS = {
    STANDARD: "any",
    AT_MOST: "M <= bound, M_LEQ_{bound}, any",
    BY_SUM: "M + N >= 4096, small, large",
    "named": _SIZED + ", any",
    "named-fp4": _SIZED + ", BLK_M >= 16, small_M16",
}
SCHEMES = (*_SIGNS, UNKNOWN)


@cache
def buckets_of(scheme: str, bounds: tuple[int, ...]) -> tuple[Bucket, ...]:
    """A scheme's buckets, in the order in which AITER tries them."""
    if scheme in _NAMED:
        return _NAMED[scheme]
    at_least = [Bucket(f"M_GEQ_{bound}", bound) for bound in reversed(bounds) if scheme == STANDARD]
    return (*(Bucket(f"M_LEQ_{bound}", 1, bound) for bound in bounds), *at_least, Bucket("any"))


def scheme_in(source: str) -> tuple[str, tuple[int, ...]]:
    """The scheme of a `_get_config` that reads its files itself, and the largest M of each bucket."""
    tests = re.findall(r"\b(?:BLK_)?M(?: \+ \w+)? (?:[<>]=?|==) \w+", source)
    keys = re.findall(r"""["']((?:any|small|medium|x?large|M_[LG]EQ)[\w{}]*)["']""", source)
    scheme = next((name for name, signs in _SIGNS.items() if {*tests, *keys} == set(signs.split(", "))), UNKNOWN)
    if scheme == AT_MOST:
        listed = re.search(r"bounds = \[([\d, ]+)\]", source)
        return (scheme, tuple(map(int, listed[1].split(",")))) if listed else (UNKNOWN, ())
    ends = {end for each in buckets_of(scheme, ()) if scheme != BY_SUM for end in (each.low - 1, each.high)}
    return scheme, tuple(sorted(int(end) for end in ends - {0, 16, math.inf}))  # `small` hides the step at 16
