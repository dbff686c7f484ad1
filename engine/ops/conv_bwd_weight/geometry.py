"""A convolution's sizes. It always has three spatial axes, and C and K are those of one group, as in CK."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from engine.core.model import Problem
from engine.tables.cells import BadValue

AXES = "dhw"
STEPS = ("stride", "dilation", "pad", "pad_end")
SIZES = (*"NCKHWYXGDZ", *(f"{step}_{axis}" for step in STEPS for axis in AXES))
AXIS_SIZES = tuple(
    (filter_, input_, *(f"{step}_{axis}" for step in STEPS))
    for filter_, input_, axis in zip("ZYX", "DHW", AXES, strict=True)
)


class Axis(NamedTuple):
    """One spatial axis, in ckProfiler's order. The defaults are those of an axis that a problem does not have."""

    filter: int = 1
    input: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0
    pad_end: int = 0

    @property
    def span(self) -> int:
        return self.dilation * (self.filter - 1) + 1

    @property
    def output(self) -> int:
        return (self.pad + self.input + self.pad_end - self.span) // self.stride + 1

    def overlap(self, tap: int) -> tuple[slice, slice] | None:
        """The outputs at which this tap of the filter is on the input and not on padding, and the inputs there."""
        offset = tap * self.dilation - self.pad
        first, last = max(0, -(offset // self.stride)), min(self.output - 1, (self.input - 1 - offset) // self.stride)
        if first > last:
            return None
        return slice(first, last + 1), slice(first * self.stride + offset, last * self.stride + offset + 1, self.stride)


class Convolution(NamedTuple):
    """A grouped convolution: groups, images, output and input channels of one group, and spatial axes."""

    g: int
    n: int
    k: int
    c: int
    axes: Sequence[Axis]

    @property
    def taps(self) -> int:
        return math.prod(axis.filter for axis in self.axes)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.n, *(axis.input for axis in self.axes), self.g, self.c

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.n, *(axis.output for axis in self.axes), self.g, self.k

    @property
    def weight_shape(self) -> tuple[int, int, int]:
        """A matrix for each group."""
        return self.g, self.k, self.taps * self.c

    @property
    def terms(self) -> int:
        """How many products each weight's gradient sums."""
        return math.prod(self.output_shape[:-2])

    @property
    def tensor_bytes(self) -> dict[str, int]:
        shapes = {"the input": self.input_shape, "the output": self.output_shape, "the weight": self.weight_shape}
        return {name: 2 * math.prod(shape) for name, shape in shapes.items()}

    @property
    def pointwise(self) -> bool:
        return all((axis.filter, axis.stride, axis.pad, axis.pad_end) == (1, 1, 0, 0) for axis in self.axes)

    @property
    def numbers(self) -> tuple[int, ...]:
        """All its sizes, in the order that ckProfiler takes them."""
        return self.g, self.n, self.k, self.c, *(size for sizes in zip(*self.axes, strict=True) for size in sizes)

    def problem(self, dtype: str) -> Problem:
        """`axes` may leave out the first ones. Raises `BadValue` if there would be no output."""
        sizes = {"G": self.g, "N": self.n, "K": self.k, "C": self.c}
        for names, axis in zip(AXIS_SIZES, [Axis(), Axis(), *self.axes][-3:], strict=True):
            if axis.output < 1:
                raise BadValue(f"the filter spans {axis.span}, which is more than {names[1]} with its padding")
            sizes.update(zip(names, axis, strict=True))
        return Problem(tuple((name, sizes[name]) for name in SIZES), dtype)


@lru_cache(maxsize=256)
def convolution(problem: Problem) -> Convolution:
    sizes = dict(problem.sizes)
    axes = tuple(Axis(*(sizes[name] for name in names)) for names in AXIS_SIZES)
    return Convolution(sizes["G"], sizes["N"], sizes["K"], sizes["C"], axes)


def per_group(name: str, channels: int, groups: int) -> int:
    if channels % groups:
        raise BadValue(f"{name} is {channels}, which {groups} groups cannot share equally")
    return channels // groups
