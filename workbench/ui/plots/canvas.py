"""The plotting widget."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPoint, QRectF, Qt, Signal
from PySide6.QtGui import QFont, QFontMetricsF, QKeyEvent, QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QToolTip

from workbench.ui.plots.chart import CELL, Axis, Chart, Point
from workbench.ui.plots.marks import Mark, small
from workbench.ui.plots.overlay import STRIP, PlotOverlay, slanted_height
from workbench.ui.plots.scale import Scale
from workbench.ui.support import theme
from workbench.ui.support.text import tooltip

_REACH = 12  # pixels within which the pointer is on a point
_DEEPEST = 1e-3  # the least that a zoomed axis spans
_STEPS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class PlotCanvas(pg.PlotWidget):  # type: ignore[misc]
    """Draws any `Chart` with pyqtgraph, and reports which point the pointer or the keyboard is on."""

    picked = Signal(object)  # the Point that was clicked, or None
    activated = Signal(object)  # and double-clicked
    pinned = Signal(object)  # and clicked with Ctrl
    wheeled = Signal(int)  # rows down

    chart = Chart()  # pyqtgraph's constructor may paint

    def __init__(self, describe: Callable[[Point], str]) -> None:
        super().__init__(enableMenu=False)
        self.empty_text = ""
        self._describe = describe
        self._colors: theme.Colors | None = None
        self._hovered: Point | None = None
        self._drag: QRectF | None = None  # in the scene, while the button is down
        self._zoom: QRectF | None = None  # in the plot's own coordinates
        self._x = self._y = Scale(Axis(), ())
        self._scatters: dict[Mark, pg.ScatterPlotItem] = {}
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.plotItem.vb.setMouseEnabled(False, False)
        self.plotItem.vb.disableAutoRange()
        self.plotItem.hideButtons()
        self.plotItem.vb.sigResized.connect(self._frame)
        self.draw(Chart())

    def _restyle(self) -> None:
        self._colors = colors = theme.colors()
        self.setBackground(colors.panel)
        for side in ("left", "bottom"):
            axis = self.plotItem.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(tickLength=3, hideOverlappingLabels=False)
            axis.setPen(colors.border)
            axis.setTextPen(colors.dim)
        self._drop(set(self._scatters))

    def draw(self, chart: Chart) -> None:
        if self._colors is not theme.colors():
            self._restyle()
        if _subject(chart) != _subject(self.chart):
            self._zoom = None
        self.chart, self._hovered = chart, None
        self.setAccessibleName(chart.title or "Plot")
        ys = [each.y for each in chart.points if each.y is not None] + [
            level.y for level in chart.levels if level.in_view
        ]
        self._x = Scale(chart.x, [each.x for each in chart.points])
        self._y = Scale(chart.y, ys, lane=any(each.y is None for each in chart.points))
        if zoom := self._zoom:
            self._x.narrow(zoom.left(), zoom.right())
            self._y.narrow(zoom.top(), zoom.bottom())
        for side, axis in (("left", chart.y), ("bottom", chart.x)):
            self.plotItem.showAxis(side, bool(chart.points))
            self.plotItem.getAxis(side).setLabel(axis.title, color=theme.colors().dim)
        widest = max((self.fontMetrics().horizontalAdvance(text) for _, text in self._y.ticks(10)), default=0)
        self.plotItem.getAxis("left").setWidth(max(widest, 30) + (32 if chart.y.title else 14))
        self.plotItem.getAxis("bottom").setHeight(slanted_height(chart.x, self.font()) if chart.x.slanted else None)
        self.plotItem.layout.setContentsMargins(1, 7 + STRIP * bool(chart.winner_ranges), 8, 1)
        self.plotItem.layout.activate()
        x, y = self._x, self._y
        self.plotItem.vb.setRange(xRange=(x.low, x.high), yRange=(y.low, y.high), padding=0)
        self._draw_points()
        self._frame()

    def position(self, point: Point) -> QPoint:
        """Where the point is, in the viewport's pixels."""
        at: QPoint = self.mapFromScene(self._overlay.at(point.x, point.y))
        return at

    @contextmanager
    def as_shapes(self) -> Iterator[None]:
        """Draw symbols as outlines, for a saved picture. On the screen they are copied from a bitmap."""
        for item in self._scatters.values():
            item.setExportMode(True, {"antialias": True})
        self._hovered = None
        try:
            yield
        finally:
            for item in self._scatters.values():
                item.setExportMode(False)

    def drawBackground(self, painter: QPainter, rect: QRectF) -> None:
        super().drawBackground(painter, rect)
        if self.chart.points:
            painter.save()
            self._overlay.paint_behind(painter)
            painter.restore()

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        painter.save()
        if self.chart.points:
            self._overlay.paint_in_front(painter, self._hovered)
            painter.setPen(theme.color("point"))
            if self._drag is not None:
                painter.setBrush(theme.color("point", 30))
                painter.drawRect(self._drag)
            elif self._zoom:
                corner = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom
                painter.drawText(self.rect().adjusted(0, 0, -8, -2), corner, "Zoomed in: double-click to see all")
        else:
            painter.setPen(theme.color("dim"))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(self.rect().adjusted(40, 0, -40, 0), flags, self.chart.empty_text or self.empty_text)
        painter.restore()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag is not None:
            self._drag.setBottomRight(self.mapToScene(event.position().toPoint()))
            self.viewport().update()
            return
        point = self._hover(self._under(event))
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor if point else Qt.CursorShape.ArrowCursor)
        QToolTip.showText(event.globalPosition().toPoint(), tooltip(self._describe(point)) if point else "", self)

    def viewportEvent(self, event: QEvent) -> bool:
        """When the pointer rests, the scene would find no tooltip of its own, and hide ours."""
        return event.type() == QEvent.Type.ToolTip or bool(super().viewportEvent(event))

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = self.mapToScene(event.position().toPoint())
        self._drag = QRectF(at, at) if event.button() == Qt.MouseButton.LeftButton else None

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """It ends a click or a drag. The scene saw no press, so it must see no release."""
        drag, self._drag = self._drag, None
        if drag is None:
            return
        drag.setBottomRight(self.mapToScene(event.position().toPoint()))
        box = drag.normalized() & self._overlay.frame
        if min(box.width(), box.height()) > _REACH / 2:
            zoom = self.plotItem.vb.mapSceneToView(box).boundingRect()
            self._zoom_to(zoom if min(zoom.width(), zoom.height()) > _DEEPEST else self._zoom)
        else:
            point, control = self._under(event), event.modifiers() & Qt.KeyboardModifier.ControlModifier
            (self.pinned if point and control else self.picked).emit(point)
            self.viewport().update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        point = self._under(event)
        if self._zoom and (point is None or point.mark.symbol == CELL):
            self._zoom_to(None)
        elif point and not event.modifiers():
            self.activated.emit(point)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.wheeled.emit(round(-event.angleDelta().y() / 40))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, selected = Qt.Key(event.key()), self.chart.selected
        if key in _STEPS:
            if point := self._beside(selected, *_STEPS[key]):
                self.picked.emit(point)
        elif selected and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_P):
            (self.pinned if key == Qt.Key.Key_P else self.activated).emit(selected)
        elif self._zoom and key == Qt.Key.Key_Escape:
            self._zoom_to(None)
        else:
            event.ignore()

    def _zoom_to(self, zoom: QRectF | None) -> None:
        self._zoom = zoom
        self.draw(self.chart)

    def _beside(self, start: Point | None, right: int, down: int) -> Point | None:
        """The nearest point in that direction that stands for something else."""
        points = [each for each in self.chart.points if each.problem]
        if start is None:
            return next(iter(points), None)
        origin, options = self._overlay.at(start.x, start.y), []
        for point in points:
            gap = self._overlay.at(point.x, point.y) - origin
            ahead, aside = gap.x() * right + gap.y() * down, abs(gap.x() * down + gap.y() * right)
            if ahead > 0 and (point.problem, point.candidate) != (start.problem, start.candidate):
                options.append(((round(ahead), aside) if right else (round(aside), ahead), point))
        return min(options, key=lambda option: option[0])[1] if options else None

    def _under(self, event: QMouseEvent) -> Point | None:
        return self._overlay.nearest(self.mapToScene(event.position().toPoint()), _REACH)

    def _hover(self, point: Point | None) -> Point | None:
        if point is not self._hovered:
            self._hovered = point
            self.viewport().update()
        return point

    def _draw_points(self) -> None:
        groups: dict[Mark, list[Point]] = {}
        for point in self.chart.points:
            if point.mark.symbol != CELL:
                groups.setdefault(point.mark, []).append(point)
        self._drop(self._scatters.keys() - groups.keys())
        for mark, points in groups.items():
            if mark not in self._scatters:
                item = pg.ScatterPlotItem(symbol=mark.symbol, size=mark.size, pen=mark.pen(), brush=mark.brush())
                item.setZValue(mark.size)
                self.plotItem.vb.addItem(item, ignoreBounds=True)
                self._scatters[mark] = item
            xs, ys = [self._x.position(each.x) for each in points], [self._y.position(each.y) for each in points]
            self._scatters[mark].setData(xs, ys)

    def _drop(self, marks: set[Mark]) -> None:
        for mark in marks:
            item = self._scatters.pop(mark)
            self.plotItem.vb.removeItem(item)
            item.deleteLater()

    def _frame(self) -> None:
        frame, x = self.plotItem.vb.mapRectToScene(self.plotItem.vb.rect()), self._x
        self._overlay = PlotOverlay(self.chart, x, self._y, frame)
        wanted, font = x.ticks(max(3, min(16, int(frame.width() / 60)))), self.font()
        if x.axis.slanted:  # the overlay draws these
            ticks = []
        elif len(ticks := _spaced(wanted, x, frame, font)) < len(wanted):
            font = small(font)
            ticks = _spaced(wanted, x, frame, font)
        self.plotItem.getAxis("bottom").setTickFont(font)
        self.plotItem.getAxis("bottom").setTicks([ticks])
        self.plotItem.getAxis("left").setTicks([self._overlay.y_ticks()])
        self.viewport().update()


def _spaced(ticks: list[tuple[float, str]], x: Scale, frame: QRectF, font: QFont) -> list[tuple[float, str]]:
    """The ticks whose labels overlap neither each other nor the widget's edges."""
    pitch, metrics, kept, filled = frame.width() / (x.high - x.low), QFontMetricsF(font), [], -frame.left()
    for position, label in ticks:
        at = (position - x.low) * pitch
        if (
            at > filled
            and filled <= at - (half := metrics.horizontalAdvance(label) / 2 + 1.2)
            and at + half < frame.width() + 10
        ):
            kept.append((position, label))
            filled = at + half
    return kept


def _subject(chart: Chart) -> tuple[object, ...]:
    """What the chart is of. A zoom lasts while this stays the same."""
    return chart.title, chart.x.title, chart.y.title, chart.y.log, chart.scroll
