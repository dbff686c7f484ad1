"""The bars beside a plot."""

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from engine.insight.words import percent
from workbench.ui.plots.chart import Bar, Bars
from workbench.ui.plots.marks import bold
from workbench.ui.support import theme
from workbench.ui.support.text import tooltip

_WIDTH = 27  # digits
_THICK = 4
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class BarsView(QWidget):
    """Paints `Bars`: for each a name, a value and a share, with the bar below them. It shows as many as fit."""

    def __init__(self) -> None:
        super().__init__()
        self.bars = Bars()

    def show_bars(self, bars: Bars | None) -> None:
        self.bars = bars or Bars()
        self.setAccessibleName(self.bars.title)
        self.setAccessibleDescription("; ".join(f"{each.name} {percent(each.share)}" for each in self.bars.rows))
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * _WIDTH))
        self.setVisible(bars is not None)
        self.update()

    def boxes(self) -> list[tuple[Bar, QRectF]]:
        """The bars that fit between the title and the last line, each with its place."""
        line, rows = self._line.height(), self.bars.rows
        room = self.height() - 2 * line - _THICK
        rows = rows[: max(0, int(room // (line + _THICK)))]
        pitch = min(2 * line, room / max(1, len(rows)))
        first = self._line.adjusted(0, line + _THICK, 0, _THICK + pitch)
        return [(bar, first.translated(0, at * pitch)) for at, bar in enumerate(rows)]

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            tip = next((bar.tip for bar, box in self.boxes() if box.contains(event.pos())), self.bars.tip)
            QToolTip.showText(event.globalPos(), tooltip(tip), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        bars, line, boxes = self.bars, self._line, self.boxes()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for bar, box in boxes:
                self._paint_bar(painter, bar, line.translated(0, box.top()))
            painter.setFont(self.font())
            painter.setPen(theme.color("dim"))
            more = f"{len(bars.rows) - len(boxes)} more · " * (len(boxes) < len(bars.rows))
            below = QRectF(line.left(), (boxes[-1][1] if boxes else line).bottom(), line.width(), self.height())
            painter.drawText(below, Qt.TextFlag.TextWordWrap, more + bars.note)
            painter.setFont(bold(self.font()))
            painter.setPen(theme.color("text"))
            painter.drawText(line, _LEFT, bars.title)

    @property
    def _line(self) -> QRectF:
        return QRectF(8, 0, self.width() - 8, self.fontMetrics().height() + 3)

    def _paint_bar(self, painter: QPainter, bar: Bar, line: QRectF) -> None:
        metrics, slight = self.fontMetrics(), bar.share < 0.005
        painter.setFont(self.font())
        painter.setPen(theme.color("dim"))
        painter.drawText(line, _RIGHT, "–" if slight else f"{bar.share:.0%}")
        words = line.adjusted(0, 0, -metrics.horizontalAdvance("100% "), 0)
        painter.setFont(bold(self.font()))
        painter.setPen(theme.color("dim" if slight else "text"))
        value = painter.fontMetrics().elidedText(bar.value, Qt.TextElideMode.ElideRight, int(words.width() / 2))
        painter.drawText(words, _RIGHT, value)
        room = int(words.width()) - painter.fontMetrics().horizontalAdvance(value) - 6
        painter.setFont(self.font())
        painter.drawText(words, _LEFT, metrics.elidedText(bar.name, Qt.TextElideMode.ElideMiddle, room))
        painter.setPen(Qt.PenStyle.NoPen)
        for share, color in ((1.0, theme.color("border", 140)), (0.0 if slight else bar.share, theme.color("point"))):
            painter.setBrush(color)
            painter.drawRoundedRect(QRectF(line.left(), line.bottom() - 1, share * line.width(), _THICK), 2, 2)
