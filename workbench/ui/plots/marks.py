"""The plots' symbols, the colours of instances, and the legend. Only a measurement is ever filled."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from pyqtgraph.graphicsItems.ScatterPlotItem import drawSymbol
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QBrush, QFont, QFontMetrics, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QWidget

from engine.core.model import Instance
from workbench.ui.support import theme
from workbench.ui.support.candidates import Kind


@dataclass(frozen=True)
class Mark:
    """The symbol, size and colour of a point."""

    label: str
    symbol: str  # as pyqtgraph names it
    size: int
    color: str  # as `theme.color` takes it
    filled: bool
    weight: float = 1.0
    alpha: int = 255

    def pen(self) -> QPen:
        pen = QPen(theme.color(self.color, self.alpha), self.weight)
        pen.setCosmetic(True)
        return pen

    def brush(self) -> QBrush:
        return QBrush(self.pen().color()) if self.filled else QBrush(Qt.BrushStyle.NoBrush)


KINDS: dict[Kind, Mark] = {
    "measured": Mark("measured", "o", 8, "neutral", True),
    "verified": Mark("verified, estimated", "o", 9, "neutral", False, 2.0),
    "pending": Mark("not tried, estimated", "o", 6, "dim", False),
    "failed": Mark("failed", "x", 11, "error", True, 0.5),
    "unsupported": Mark("unsupported", "x", 8, "dim", True, 0.2),
}
SPLIT_K = Mark("split-K", "t1", 9, "dim", False)
PUBLISHED = Mark("AMD published", "d", 11, "published", True)
TIE_BAND = Mark("tie band", "s", 11, "tie", True)
_SYMBOLS = ("o", "s", "t", "p")


def star(label: str, measured: bool, color: str) -> Mark:
    return Mark(label, "star", 19, color, measured, 1.6)


class Palette:
    """The colour and symbol of each instance. They are assigned on first use, and are the same in every plot."""

    def __init__(self) -> None:
        self._slots: dict[Instance, tuple[int, int]] = {}

    def assign(self, instances: Iterable[Instance]) -> None:
        """These are shown together, so a new one avoids the hues of the rest."""
        together = list(instances)
        for instance in together:
            if instance not in self._slots:
                near = Counter(self._slots[each][0] for each in together if each in self._slots)
                used = Counter(hue for hue, _ in self._slots.values())
                hue = min(range(len(theme.LIGHT.hues)), key=lambda hue: (near[hue], used[hue]))
                self._slots[instance] = hue, used[hue] % len(_SYMBOLS)

    def color(self, instance: Instance) -> str:
        return theme.colors().hues[self._slots[instance][0]] if instance in self._slots else theme.colors().neutral

    def mark(self, instance: Instance, kind: Kind) -> Mark:
        if instance not in self._slots or kind in ("failed", "unsupported"):
            return KINDS[kind]
        return replace(KINDS[kind], color=self.color(instance), symbol=_SYMBOLS[self._slots[instance][1]])


class Legend(QWidget):
    """A plot's title and legend, which flows onto as many lines as it needs."""

    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.entries: Mapping[Mark, str] = {}
        self._positions: list[QRectF] = []

    def set_entries(self, title: str, entries: Mapping[Mark, str]) -> None:
        if (title, entries) != (self.title, self.entries):
            self.title, self.entries = title, entries
            self._flow()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._flow()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(theme.color("dim"))
            for (mark, text), position in zip(self.entries.items(), self._positions, strict=True):
                painter.drawText(position.adjusted(18, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, text)
                painter.save()
                painter.translate(position.left() + 8, position.center().y())
                drawSymbol(painter, mark.symbol, min(mark.size, 13), mark.pen(), mark.brush())
                painter.restore()
            painter.setPen(theme.color("text"))
            painter.setFont(bold(self.font()))
            title = painter.fontMetrics().elidedText(self.title, Qt.TextElideMode.ElideMiddle, self.width())
            line = QRectF(0, 0, self.width(), self.fontMetrics().height() + 4)
            painter.drawText(line, Qt.AlignmentFlag.AlignVCenter, title)

    def _flow(self) -> None:
        height, top = self.fontMetrics().height() + 4, 0
        left = QFontMetrics(bold(self.font())).horizontalAdvance(self.title) + 14
        self._positions = []
        for text in self.entries.values():
            width = self.fontMetrics().horizontalAdvance(text) + 27
            if left and left + width - 8 > self.width():
                left, top = 0, top + height
            self._positions.append(QRectF(left, top, width, height))
            left += width
        self.setFixedHeight(top + height)
        self.update()


def bold(font: QFont) -> QFont:
    made = QFont(font)
    made.setBold(True)
    return made


def small(font: QFont) -> QFont:
    made = QFont(font)
    made.setPointSizeF(0.85 * font.pointSizeF())
    return made
