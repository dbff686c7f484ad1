"""An axis fitted to its values. pyqtgraph's scatter plots have no log mode, so the plot takes logarithms itself."""

import math
from collections.abc import Sequence

from workbench.ui.plots.chart import Axis

_MARGIN = 0.08  # of the range of values


class Scale:
    """Maps values to the plot's coordinates.

    `low`, `top` and `high` are in the plot's own coordinates. Points with no value go between `top` and `high`.
    """

    def __init__(self, axis: Axis, values: Sequence[float], lane: bool = False) -> None:
        self.axis = axis
        if axis.span:
            self.low, self.top = map(self.position, axis.span)
        else:
            least, most = min(values, default=1.0), max(values, default=10.0)
            low, high = self.position(least), self.position(max(most, 1.1 * least, least + 1e-9))
            margin = _MARGIN * (high - low)
            self.low, self.top = 0.0 if axis.from_zero and not axis.log else low - margin, high + 1.2 * margin
        self.high = self.top + lane * _MARGIN * (self.top - self.low)
        self._lane = (self.top + self.high) / 2

    def position(self, value: float | None) -> float:
        return self._lane if value is None else math.log10(value) if self.axis.log else value

    def narrow(self, low: float, high: float) -> None:
        self.low, self.top, self.high = low, min(self.top, high), high

    def ticks(self, most: int) -> list[tuple[float, str]]:
        named = self.axis.ticks or []
        if self.axis.ticks is None and self.low < self.top:
            low, high = (10**self.low, 10**self.top) if self.axis.log else (self.low, self.top)
            named = [(value, f"{value:,g}{self.axis.suffix}") for value in _round(low, high, self.axis.log, most)]
        ticks = [(self.position(value), text) for value, text in named] + [(self._lane, "n/a")] * (self.high > self.top)
        return [tick for tick in ticks if self.low <= tick[0] <= self.high]


def _round(low: float, high: float, log: bool, most: int) -> list[float]:
    """Round numbers between two values."""
    if log and high > 3 * low:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
        for digits in ((1, 1.5, 2, 3, 4, 5, 7), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
            values = [value for power in powers for digit in digits if low <= (value := digit * 10.0**power) <= high]
            if len(values) <= most:
                break
        return values
    power = 10 ** math.floor(math.log10((high - low) / most))
    step = next(digit * power for digit in (1, 2, 5, 10, 20) if digit * power >= (high - low) / most)
    return [index * step for index in range(max(0, math.ceil(low / step)), math.floor(high / step) + 1)]
