"""The Workload plot's rows: each layer's share of the time, and what the chosen rows make of it."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QFontMetrics,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from workbench.ui.plots.chart import LayerRow, Layers, Segment
from workbench.ui.plots.marks import bold, small
from workbench.ui.support import theme
from workbench.ui.support.text import tooltip

_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_GAP = 10
_STEPS = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}


class _Columns(NamedTuple):
    """The boxes of a row's cells."""

    name: QRectF
    op: QRectF
    share: QRectF
    percent: QRectF
    bars: QRectF
    times: QRectF
    gain: QRectF


class LayersView(QWidget):
    """Paints `Layers`, and reports the one that is clicked or reached with the arrow keys."""

    picked = Signal(object)  # the LayerRow
    wheeled = Signal(int)  # rows down
    resized = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.layers, self._first = Layers(), 0
        self.setAccessibleName("Time by layer")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.hide()

    @property
    def room(self) -> int:
        """How many rows fit below the headings."""
        return max(1, (self.height() - self._line) // self._line)

    def show_layers(self, layers: Layers | None, first: int = 0) -> None:
        self.layers, self._first = layers or Layers(), first
        self.setAccessibleDescription("; ".join(f"{each.name} {each.percent} {each.gain}" for each in self._shown))
        self.setVisible(layers is not None)
        self.update()

    def boxes(self) -> list[tuple[LayerRow, QRectF]]:
        pitch = min(2 * self._line, (self.height() - self._line) // max(1, len(self._shown)))
        return [(row, QRectF(0, self._line + at * pitch, self.width(), pitch)) for at, row in enumerate(self._shown)]

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            row = self._under(QPointF(event.pos()))
            QToolTip.showText(event.globalPos(), tooltip(row.tip if row else ""), self)
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if row := self._under(event.position()):
            self.picked.emit(row)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.resized.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.wheeled.emit(round(-event.angleDelta().y() / 40))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        rows, selected = self.layers.rows, self.layers.selected
        if (step := _STEPS.get(Qt.Key(event.key()))) and rows:
            self.picked.emit(rows[0 if selected is None else min(max(selected + step, 0), len(rows) - 1)])
        else:
            event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        columns, layers = self._columns(), self.layers
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(small(self.font()))
            for box, title in zip(
                (columns.share | columns.percent, columns.bars | columns.gain), layers.titles, strict=True
            ):
                self._write(painter, box, title, "dim")
            for at, (row, box) in enumerate(self.boxes(), self._first):
                if at == layers.selected or at % 2 == 0:
                    painter.setPen(Qt.PenStyle.NoPen)
                    painter.setBrush(theme.color("selection" if at == layers.selected else "stripe"))
                    painter.drawRoundedRect(box, 4, 4)
                cells = (QRectF(each.left(), box.top(), each.width(), box.height()) for each in columns)
                self._paint_row(painter, row, _Columns._make(cells))

    @property
    def _line(self) -> int:
        return self.fontMetrics().height() + 6

    @property
    def _shown(self) -> Sequence[LayerRow]:
        return self.layers.rows[self._first : self._first + self.room]

    def _under(self, at: QPointF) -> LayerRow | None:
        return next((row for row, box in self.boxes() if box.contains(at)), None)

    def _columns(self) -> _Columns:
        """Until something has been swept, the shares take all the room."""

        def widest(field: str, most: float) -> float:
            metrics = QFontMetrics(bold(self.font()) if field in ("name", "gain") else self.font())
            widths = (metrics.horizontalAdvance(getattr(row, field)) for row in self._shown)
            return min(most * self.width(), max(widths, default=0) + 2)

        name, op, percent = (
            widest("name", 0.24 if self.layers.titles[1] else 0.4),
            widest("op", 0.2),
            widest("percent", 1),
        )
        times, gain = widest("times", 0.3), widest("gain", 1)
        free = max(0, self.width() - name - op - percent - times - gain - 8 * _GAP)
        share = 0.28 * free if self.layers.titles[1] else free
        left, boxes = float(_GAP), []
        for width in (name, op, share, percent, free - share, times, gain):
            boxes.append(QRectF(left, 0, width, self._line))
            left += width + _GAP
        return _Columns._make(boxes)

    def _paint_row(self, painter: QPainter, row: LayerRow, cells: _Columns) -> None:
        thick, middle = min(10, cells.bars.height() // 2 - 3), round(cells.bars.center().y())
        tall = thick + 2 if self.layers.titles[1] else min(18, 2 * thick - 2)
        _paint_bar(painter, row.share, QRectF(cells.share.left(), middle - tall // 2, cells.share.width(), tall))
        for top, segment in zip((middle - thick - 1, middle + 1), row.bars, strict=False):
            _paint_bar(painter, [segment], QRectF(cells.bars.left(), top, cells.bars.width(), thick))
        painter.setFont(self.font())
        self._write(painter, cells.op, row.op, "dim")
        self._write(painter, cells.percent, row.percent, "text", _RIGHT)
        self._write(painter, cells.bars | cells.gain, row.note, "dim")
        self._write(painter, cells.times, row.times, "dim", _RIGHT)
        painter.setFont(bold(self.font()))
        self._write(painter, cells.name, row.name, "text")
        self._write(painter, cells.gain, row.gain, row.gain_color, _RIGHT)

    def _write(self, painter: QPainter, box: QRectF, text: str, color: str, side: Qt.AlignmentFlag = _LEFT) -> None:
        painter.setPen(theme.color(color))
        painter.drawText(
            box, side, painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()))
        )


def _paint_bar(painter: QPainter, segments: Sequence[Segment], track: QRectF) -> None:
    left = track.left()
    for length, color, measured in segments:
        box = QRectF(round(left), track.top(), max(3, round(length * track.width())), track.height())
        painter.setPen(QPen(theme.color(color), 1))
        for fill in (theme.color("panel"), theme.color(color, 255 if measured else 36)):
            painter.setBrush(fill)
            painter.drawRoundedRect(box.adjusted(0.5, 0.5, -1.5, -0.5), 2, 2)
        left += box.width()
