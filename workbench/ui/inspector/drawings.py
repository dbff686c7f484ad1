"""The inspector's small pictures."""

from collections import Counter
from collections.abc import Sequence

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from workbench.ui.support import theme
from workbench.ui.support.text import figure

_BINS = 18


def samples(values: Sequence[float], us: float, color: str, painter: QPainter, width: int, height: int) -> None:
    """Draw the samples in the order taken, with a histogram at the right and a line at the reported latency."""
    low, high = min(*values, us), max(*values, us)
    low, high = (low, high) if high > low else (0.99 * low, 1.01 * high + 1e-6)
    metrics = painter.fontMetrics()
    left, half = metrics.horizontalAdvance(figure(high)) + 6, metrics.height() / 2
    frame = QRectF(left, half, 0.78 * (width - left), height - 2 * half)

    def y(value: float) -> float:
        return frame.bottom() - (value - low) / (high - low) * frame.height()

    apart = frame.top() + 2 * half < y(us) < frame.bottom() - 2 * half
    for value in (low, high, us):
        painter.setPen(theme.color("dim" if value == us else "border"))
        painter.drawLine(QLineF(left, y(value), width, y(value)))
        if value != us or apart or us in (low, high):
            painter.setPen(theme.color("dim"))
            painter.drawText(QRectF(0, y(value) - half, left - 5, 2 * half), Qt.AlignmentFlag.AlignRight, figure(value))
    bins = Counter(min(_BINS - 1, int((value - low) / (high - low) * _BINS)) for value in values)
    step, unit = frame.height() / _BINS, (width - frame.right() - 6) / max(bins.values())
    for index, number in bins.items():
        bar = QRectF(frame.right() + 6, frame.bottom() - (index + 1) * step, max(1.0, number * unit), step - 1)
        painter.fillRect(bar, theme.color(color, 150))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(theme.color(color), 4, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap))
    pitch = frame.width() / len(values)
    painter.drawPoints([QPointF(left + (index + 0.5) * pitch, y(value)) for index, value in enumerate(values)])


def error_map(lines: Sequence[str], painter: QPainter, width: int, height: int) -> None:
    """Draw `Result.error_map`: the stronger the colour, the more of a region is wrong."""
    wide, tall = (width - 1) / max(map(len, lines)), (height - 1) / len(lines)
    for row, line in enumerate(lines):
        for column, cell in enumerate(line):
            if cell in "0123456789":
                fill = theme.color("selection") if cell == "0" else theme.color("error", 102 + 17 * int(cell))
                painter.fillRect(QRectF(column * wide, row * tall, wide, tall), fill)
    painter.setPen(theme.color("dim"))
    painter.drawRect(0, 0, width - 1, height - 1)
