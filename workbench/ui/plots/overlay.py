"""The parts of a plot that pyqtgraph does not draw: cells, bands, lines, error bars and labels."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QLinearGradient, QPainter, QPen

from workbench.ui.plots.chart import CELL, Axis, Chart, Level, Line, Point
from workbench.ui.plots.marks import Mark, bold, small
from workbench.ui.plots.scale import Scale
from workbench.ui.support import theme

STRIP = 19  # pixels above the plot for the winners' strip
_MOST_TEXTS = 800  # cells with a figure in them; more are slow to paint, and to read
_SLANT = 45  # degrees
_CENTRE = Qt.AlignmentFlag.AlignCenter


class PlotOverlay:
    """Paints those parts, and maps points to pixels. It is made anew when the chart or the plot's size changes."""

    def __init__(self, chart: Chart, x: Scale, y: Scale, frame: QRectF) -> None:
        self._chart, self._x, self._y, self.frame = chart, x, y, frame
        self._left, self._bottom = frame.left(), frame.bottom()
        self._wide, self._tall = frame.width() / (x.high - x.low), frame.height() / (y.high - y.low)
        self._pixels = np.array([(self.x(each.x), self.y(each.y)) for each in chart.points]).reshape(-1, 2)

    def x(self, value: float) -> float:
        return self._left + (self._x.position(value) - self._x.low) * self._wide

    def y(self, value: float | None) -> float:
        return self._height(self._y.position(value))

    def at(self, x: float, y: float | None) -> QPointF:
        return QPointF(self.x(x), self.y(y))

    def nearest(self, at: QPointF, reach: float) -> Point | None:
        """The point within `reach` pixels. Of several at one position, the last, which is drawn on top."""
        if not (self._chart.points and self.frame.contains(at)):
            return None
        gaps = np.abs(self._pixels - (at.x(), at.y()))
        cells = self._chart.points[0].mark.symbol == CELL
        distances = (gaps / (self._wide / 2, self._tall / 2)).max(1) if cells else np.hypot(*gaps.T) / reach
        index = len(distances) - 1 - int(distances[::-1].argmin())
        return self._chart.points[index] if distances[index] <= 1 else None

    def paint_behind(self, painter: QPainter) -> None:
        frame, chart = self.frame, self._chart
        painter.fillRect(_box(frame, bottom=self._height(self._y.top)) & frame, theme.color("window"))
        for band in chart.bands:
            if band.upright:
                box = _box(frame, left=self.x(band.low), right=self.x(band.high))
            else:
                box = _box(frame, top=self.y(band.high) - 0.5, bottom=self.y(band.low) + 0.5)
            painter.fillRect(box & frame, theme.color(band.color, band.alpha))
        self._paint_winner_ranges(painter)
        if chart.x.slanted:
            self._paint_slanted_labels(painter)
        painter.setClipRect(frame)
        self._paint_cells(painter)
        if self._y.axis.ticks is None:
            painter.setPen(theme.color("border", 130))
            y_ticks = (self._height(position) for position, _ in self.y_ticks() if position <= self._y.top)
            painter.drawLines([QLineF(frame.left(), y, frame.right(), y) for y in y_ticks])
        self._paint_spreads(painter)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for line in chart.lines:
            self._paint_line(painter, line)

    def paint_in_front(self, painter: QPainter, hovered: Point | None) -> None:
        taken: list[QRectF] = []
        for level in self._chart.levels:
            if self.frame.top() <= self.y(level.y) <= self.frame.bottom():
                self._paint_level(painter, level, taken)
        corner = QPointF(self.frame.left() + 32, max(self.frame.top(), self._height(self._y.top)))
        for level in sorted(self._chart.levels, key=lambda level: -level.y):
            if not level.in_view and self.y(level.y) < self.frame.top():
                corner += QPointF(0, painter.fontMetrics().height())
                painter.setPen(theme.color(level.color))
                painter.drawText(corner, f"↑ {level.label}")
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for point, color in ((hovered, "dim"), (self._chart.selected, "text")):
            if point and self.frame.contains(at := self.at(point.x, point.y)):
                radius = point.mark.size / 2 + 3.5
                painter.setPen(QPen(theme.color(color), 1.5))
                if self._chart.points[0].mark.symbol == CELL:
                    painter.drawRect(self._cell(point).adjusted(-2, -2, 2, 2))
                    painter.setPen(QPen(theme.color("panel"), 1.5))
                    painter.drawRect(self._cell(point).adjusted(-0.5, -0.5, 0.5, 0.5))
                else:
                    painter.drawEllipse(at, radius, radius)

    def y_ticks(self) -> list[tuple[float, str]]:
        return self._y.ticks(max(3, min(14, int(self.frame.height() / 28))))

    def _height(self, position: float) -> float:
        return self._bottom - (position - self._y.low) * self._tall

    def _cell(self, point: Point) -> QRectF:
        left, top = round(self.x(point.x) - self._wide / 2), round(self.y(point.y) - self._tall / 2)
        right, bottom = round(self.x(point.x) + self._wide / 2), round(self.y(point.y) + self._tall / 2)
        return QRectF(left, top, max(1, right - left - 1), max(1, bottom - top - 1))

    def _paint_cells(self, painter: QPainter) -> None:
        """A hollow cell is its colour with the panel's laid over the middle."""
        groups: dict[Mark, list[Point]] = {}
        for point in self._chart.points:
            if point.mark.symbol == CELL:
                groups.setdefault(point.mark, []).append(point)
        sample = "0.00" if all(mark.filled for mark in groups) else "≈0.00"
        room = len(self._pixels) <= _MOST_TEXTS and painter.fontMetrics().horizontalAdvance(sample) + 6 <= self._wide
        for mark, points in groups.items():
            boxes = [self._cell(point) for point in points]
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.color(mark.color))
            painter.drawRects(boxes)
            if not mark.filled:
                rim = max(1, round(min(mark.weight, self._wide / 4)))
                painter.setBrush(theme.color("panel", 205))
                painter.drawRects([box.adjusted(rim, rim, -rim, -rim) for box in boxes])
            painter.setPen(ink_on(theme.color(mark.color)) if mark.filled else theme.color("text"))
            for box, point in zip(boxes, points, strict=True) if room else ():
                painter.drawText(box, _CENTRE, point.text)

    def _paint_winner_ranges(self, painter: QPainter) -> None:
        painter.save()
        painter.setFont(bold(painter.font()))
        for winner in self._chart.winner_ranges:
            left, right = max(self.frame.left(), self.x(winner.low)), min(self.frame.right(), self.x(winner.high))
            if right - left < 3:
                continue
            box = QRectF(left + 1, self.frame.top() - STRIP, right - left - 2, STRIP - 3)
            color = theme.color(winner.color)
            painter.fillRect(_box(self.frame, left=left + 1, right=right - 1), theme.color(winner.color, 18))
            painter.setPen(color)
            painter.setBrush(color if winner.measured else Qt.BrushStyle.NoBrush)
            painter.drawRect(box)
            if painter.fontMetrics().horizontalAdvance(winner.label) < box.width():
                painter.setPen(ink_on(color) if winner.measured else theme.color("text"))
                painter.drawText(box, _CENTRE, winner.label)
        painter.restore()

    def _paint_slanted_labels(self, painter: QPainter) -> None:
        """Each ends below its tick. Where columns are too narrow for all, they are evenly thinned."""
        font = small(painter.font())
        metrics, ticks = QFontMetricsF(font), self._x.ticks(0)
        step = math.ceil(0.9 * metrics.height() / math.sin(math.radians(_SLANT)) / self._wide)
        for position, text in ticks[::step]:
            painter.save()
            painter.setFont(font)
            painter.setPen(theme.color("dim"))
            painter.translate(self.x(position), self._bottom + 6)
            painter.fillRect(QRectF(-0.5, -6, 1, 3), theme.color("border"))
            painter.rotate(-_SLANT)
            painter.drawText(QPointF(-metrics.horizontalAdvance(text), metrics.capHeight() / 2), text)
            painter.restore()

    def _paint_spreads(self, painter: QPainter) -> None:
        groups: dict[str, list[QLineF]] = {}
        for point in self._chart.points:
            if point.y and point.spread:
                ends = (self.at(point.x, max(point.y + sign * point.spread, point.y / 10)) for sign in (-1, 1))
                groups.setdefault(point.mark.color, []).append(QLineF(*ends))
        for color, whiskers in groups.items():
            painter.setPen(theme.color(color))
            painter.drawLines(whiskers)

    def _paint_line(self, painter: QPainter, line: Line) -> None:
        """Draw it segment by segment, since Qt is slow to join thick lines."""
        style = Qt.PenStyle.DashLine if line.dashed else Qt.PenStyle.SolidLine
        painter.setPen(QPen(theme.color(line.color), line.weight, style, Qt.PenCapStyle.FlatCap))
        stretches = [QLineF(*ends) for ends in pairwise(self.at(*corner) for corner in line.corners)]
        painter.drawLines(stretches)
        if line.shaded:
            self._shade_below(painter, line.color, stretches)
        if line.label and (width := painter.fontMetrics().horizontalAdvance(line.label)) < stretches[0].length():
            painter.save()
            painter.translate(self._clearest(stretches[0], width))
            painter.rotate(math.degrees(math.atan2(stretches[0].dy(), stretches[0].dx())))
            painter.drawText(QPointF(-width / 2, -8), line.label)
            painter.restore()

    def _shade_below(self, painter: QPainter, color: str, steps: Sequence[QLineF]) -> None:
        fade = QLinearGradient(0, steps[0].y1(), 0, self._bottom)
        fade.setStops([(0.0, theme.color(color, 46)), (1.0, theme.color(color, 14))])
        for step in steps:
            painter.fillRect(_box(self.frame, left=round(step.x1()), right=round(step.x2()), top=step.y1()), fade)

    def _clearest(self, stretch: QLineF, width: float) -> QPointF:
        """The middle of the part of a stretch, this wide, that has the fewest points near it."""
        free = 1 - width / stretch.length()
        middles = [stretch.pointAt(0.5 + free * shift) for shift in (0, 0.2, -0.2, 0.45, -0.45)]
        return min(middles, key=lambda at: int((np.hypot(*(self._pixels - (at.x(), at.y())).T) < width / 2 + 6).sum()))

    def _paint_level(self, painter: QPainter, level: Level, taken: list[QRectF]) -> None:
        """Draw a reference line. Its label goes where it covers least, and is added to `taken`."""
        frame, y, metrics = self.frame, self.y(level.y), painter.fontMetrics()
        pen = QPen(theme.color(level.color))
        pen.setDashPattern(level.dashes)
        painter.setPen(pen)
        painter.drawLine(QLineF(frame.left(), y, frame.right(), y))
        width, height = metrics.horizontalAdvance(level.label) + 6, metrics.height()
        lefts = (frame.right() - width, frame.left() + 2, frame.center().x() - width / 2)
        boxes = [QRectF(left, top, width, height) for top, left in product((y - height - 1, y + 2), lefts)]
        box = min(boxes, key=lambda box: self._covers(box, taken))
        taken.append(box)
        painter.drawText(box, _CENTRE, level.label)

    def _covers(self, box: QRectF, labels: Sequence[QRectF]) -> tuple[bool, int, int]:
        reach = box.width() / 2 + 8, box.height() / 2 + 8
        points = (np.abs(self._pixels - (box.center().x(), box.center().y())) < reach).all(1).sum()
        crossed = sum(box.top() < self.y(level.y) < box.bottom() for level in self._chart.levels)
        steps = (ends for line in self._chart.lines if line.shaded for ends in pairwise(line.corners))
        crossed += sum(
            box.intersects(QRectF(self.at(*a), self.at(*b)).normalized().adjusted(-1, -1, 1, 1)) for a, b in steps
        )
        return not self.frame.contains(box.center()), sum(map(box.intersects, labels)), int(points) + crossed


def slanted_height(axis: Axis, font: QFont) -> float:
    """The pixels that an axis's slanted labels take below the plot."""
    longest = max((text for _, text in axis.ticks or ()), key=len, default="")
    return QFontMetricsF(small(font)).horizontalAdvance(longest) * math.sin(math.radians(_SLANT)) + 12


def ink_on(ground: QColor) -> QColor:
    bright = 0.3 * ground.redF() + 0.59 * ground.greenF() + 0.11 * ground.blueF() > 0.52
    return QColor(theme.LIGHT.text if bright else theme.LIGHT.panel)


def _box(frame: QRectF, **edges: float) -> QRectF:
    sides = {"left": frame.left(), "top": frame.top(), "right": frame.right(), "bottom": frame.bottom(), **edges}
    return QRectF(QPointF(sides["left"], sides["top"]), QPointF(sides["right"], sides["bottom"]))
