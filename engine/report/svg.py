"""Plots as inline SVG. Their colours are classes of the style sheet, so they follow the reader's theme."""

import math
from collections.abc import Iterable, Sequence
from itertools import count

from engine.report.figures import evenly
from engine.report.markup import Markup, tag

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 12, 20, 32  # margins
_DECADES = 30  # ticks beyond that could only come of a damaged time, and would overflow
_LINE = 13  # the height of a label
_TICK_ROOM = 26, 44  # the least distance between ticks: upwards, and across


class Scale:
    """Maps values to the range 0 to 1. It is logarithmic if they span a factor of `log_from`.

    It has a margin at both ends, but a linear one may start `from_zero`, so that a small difference looks small.
    """

    def __init__(self, values: Iterable[float], log_from: float = 4.0, from_zero: bool = False) -> None:
        self.values = sorted(set(values))
        least, most = self.values[0], self.values[-1]
        self.log = least > 0 and most >= least * log_from
        low, high = map(self._position, (least, most))
        margin = 0.07 * (high - low) or 0.1 * abs(high) or 1.0
        self._low, self._high = (0.0, 1.1 * high) if from_zero and not self.log else (low - margin, high + margin)

    def __call__(self, value: float) -> float:
        return (self._position(value) - self._low) / (self._high - self._low)

    def ticks(self, most: int) -> Sequence[float]:
        """Round values within its range."""
        if self.log:
            decades = range(max(math.floor(self._low), -_DECADES), min(math.ceil(self._high), _DECADES) + 1)
            for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
                found = [step * 10.0**power for power in decades for step in steps]
                if len(found := [each for each in found if 0 <= self(each) <= 1]) <= most:
                    break
            return evenly(found, most)
        least = (self._high - self._low) / most
        sizes = (step * 10.0**power for power in count(math.floor(math.log10(least))) for step in (1, 2, 5))
        size = next(each for each in sizes if each >= least)
        return [at * size for at in range(max(0, math.ceil(self._low / size)), math.floor(self._high / size) + 1)]

    def _position(self, value: float) -> float:
        return math.log10(value) if self.log else value


class Plot:
    """A plot to draw on. The values across are whole numbers, such as sizes or ranks."""

    def __init__(self, size: tuple[int, int], x: Scale, y: Scale, x_title: str, y_title: str, unit: str = "") -> None:
        (self._width, self._height), self._x, self._y = size, x, y
        self._title = f"{y_title} against {x_title}"
        self._label_heights: tuple[list[float], ...] = [], []  # at the right, and at the left
        self._right, self._floor = self._width - _RIGHT, self._height - _BOTTOM
        self._parts = [
            tag("text", y_title + ", log scale" * y.log, x=0, y=10),
            tag("text", x_title, x=(_LEFT + self._right) / 2, y=self._height - 2, kind="middle"),
            tag("line", x1=_LEFT, x2=self._right, y1=self._floor, y2=self._floor, kind="axis"),
        ]
        self._labels: list[Markup] = []  # drawn last
        for tick in y.ticks((self._floor - _TOP) // _TICK_ROOM[0]):
            at = self._up(tick)
            self._parts.append(tag("line", x1=_LEFT, x2=self._right, y1=at, y2=at, kind="grid"))
            self._parts.append(tag("text", f"{tick:,.6g}{unit}", x=_LEFT - 6, y=at + 4, kind="end"))
        for tick in self._spaced(x.values):
            at = self._across(tick)
            self._parts.append(tag("line", x1=at, x2=at, y1=self._floor, y2=self._floor + 4, kind="axis"))
            self._parts.append(tag("text", f"{tick:.0f}", x=at, y=self._floor + 16, kind="middle"))

    def line(self, points: Iterable[tuple[float, float]], kind: str) -> None:
        corners = " ".join(f"{self._across(x):.1f},{self._up(y):.1f}" for x, y in points)
        self._parts.append(tag("polyline", points=corners, kind=kind))

    def dots(self, points: Iterable[tuple[float, float, str]], kind: str, radius: float = 3) -> None:
        """Each is x, y and its tooltip, which may be empty."""
        marks = (
            tag("circle", tip and tag("title", tip), cx=self._across(x), cy=self._up(y), r=radius)
            for x, y, tip in points
        )
        self._parts.append(tag("g", *marks, kind=kind))

    def level(self, y: float, label: str, kind: str, at_left: bool = False) -> None:
        """A line across the plot, with its label above it or, if another label is there, below."""
        at, taken = self._up(y), self._label_heights[at_left]
        self._parts.append(tag("line", x1=_LEFT, x2=self._right, y1=at, y2=at, kind=f"level {kind}"))
        places = (at - 4 + step * _LINE for step in count())
        taken.append(next(each for each in places if all(abs(each - used) >= _LINE for used in taken)))
        x, anchor = (_LEFT + 2, "") if at_left else (self._right, "end ")
        self._labels.append(tag("text", label, x=x, y=taken[-1], kind=f"{anchor}label"))

    def svg(self) -> Markup:
        box, named = f"0 0 {self._width} {self._height}", {"aria-label": self._title}
        return tag("svg", *self._parts, *self._labels, viewBox=box, role="img", kind="plot", **named)

    def _spaced(self, values: Sequence[float]) -> list[float]:
        """Those that have room for a label. The ends come first, and then the powers of two."""
        if not self._x.log and len(values) > 8:
            values = [values[0], *(each for each in self._x.ticks(6) if values[0] < each <= values[-1])]
        roundest = sorted(values, key=lambda each: int(each).bit_count() != 1)
        kept: list[float] = []
        for value in (values[0], values[-1], *roundest):
            if all(abs(self._across(value) - self._across(each)) >= _TICK_ROOM[1] for each in kept):
                kept.append(value)
        return sorted(kept)

    def _across(self, x: float) -> float:
        return _LEFT + self._x(x) * (self._right - _LEFT)

    def _up(self, y: float) -> float:
        return self._floor - self._y(y) * (self._floor - _TOP)


def bars(before: float, after: float, estimated: bool) -> Markup:
    """Two bars, whose lengths are given from 0 to 1."""
    made = (
        tag("rect", x=0.5, y=y, width=f"{max(0.5, 99.5 * length):.1f}%", height=8, rx=2, kind=kind)
        for length, y, kind in ((before, 1, "before"), (after, 12, "after"))
    )
    return tag("svg", *made, kind="bars" + " hollow" * estimated, **{"aria-hidden": "true"})


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Each entry is a class and its meaning."""
    return tag("span", *(tag("span", tag("i", kind=kind), text) for kind, text in entries), kind="legend")
