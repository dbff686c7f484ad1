"""The area under the plot tabs, which is also what gets saved as a picture."""

from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from pathlib import Path

from PySide6.QtCore import QBuffer, QByteArray, QPoint, Qt
from PySide6.QtGui import QImage, QPaintDevice, QPainter
from PySide6.QtWidgets import QScrollBar, QVBoxLayout, QWidget

from engine.core.files import replacing, require_replaceable
from workbench.ui.plots.bars import BarsView
from workbench.ui.plots.canvas import PlotCanvas
from workbench.ui.plots.chart import Chart, Point, Table
from workbench.ui.plots.layers import LayersView
from workbench.ui.plots.marks import Legend
from workbench.ui.support import theme
from workbench.ui.support.rich_text import RichText
from workbench.ui.support.text import shortened
from workbench.ui.support.widgets import label, row

_MARGIN = 12  # around a saved picture


class PlotPage(QWidget):
    """A chart's title and legend, its plot, any table or bars beside it, and any summary or caveat below."""

    def __init__(self, describe: Callable[[Point], str]) -> None:
        super().__init__()
        self.legend, self.plot, self.table = Legend(), PlotCanvas(describe), RichText("Figures and parameters")
        self.rows = QScrollBar(Qt.Orientation.Vertical)
        self.rows.setAccessibleName("Shapes shown")
        self.caveat = label(style="caveat", shrinks=True)
        self.caveat.setWordWrap(True)
        self.bars, self.summary = BarsView(), label(shrinks=True)
        self.summary.setWordWrap(True)
        self.layers = LayersView()
        middle = row(self.plot, self.layers, self.rows, self.table, self.bars)
        middle.setStretchFactor(self.plot, 35)
        middle.setStretchFactor(self.layers, 35)
        middle.setStretchFactor(self.table, 65)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.legend)
        layout.addLayout(middle, 1)
        layout.addWidget(self.summary)
        layout.addWidget(self.caveat)
        for view in (self.plot, self.layers):
            view.wheeled.connect(lambda rows: self.rows.setValue(self.rows.value() + rows))

    def show_chart(self, chart: Chart) -> None:
        first, shown, total = chart.scroll
        self.rows.blockSignals(True)
        self.rows.setRange(0, total - shown)
        self.rows.setPageStep(shown)
        self.rows.setValue(first)
        self.rows.blockSignals(False)
        self.rows.setVisible(shown < total)
        self.table.setVisible(chart.table is not None)
        self.table.show_html(
            f"<table width='100%' cellspacing='0'>{''.join(_rows(chart.table))}</table>" if chart.table else ""
        )
        self.bars.show_bars(chart.bars)
        self.plot.setVisible(chart.layers is None)
        self.layers.show_layers(chart.layers, first)
        for line, text in ((self.summary, chart.summary), (self.caveat, chart.caveat)):
            line.setText(text)
            line.setVisible(bool(text))
        self.legend.set_entries(chart.title, chart.legend if chart.points or chart.layers else {})
        self.plot.draw(chart)

    def saver(self, path: Path) -> Callable[[], None]:
        """Paint it now, and return the rest of the work, which any thread may do.

        It is an SVG if it is named so, and otherwise a PNG of twice the size on the screen.
        """
        from PySide6.QtSvg import QSvgGenerator

        box = self.rect().adjusted(0, 0, 2 * _MARGIN, 2 * _MARGIN)
        if path.suffix.lower() == ".svg":
            buffer, drawing = QBuffer(), QSvgGenerator()
            drawing.setOutputDevice(buffer)
            drawing.setResolution(self.logicalDpiX())
            drawing.setSize(box.size())
            drawing.setViewBox(box)
            drawing.setTitle(self.plot.chart.title)
            drawing.setDescription(self.plot.chart.caveat)
            self._paint(drawing)
            return partial(_write, path, buffer.data())
        image = QImage(box.size() * 2, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(2)
        self._paint(image)
        return partial(_write_png, path, image)

    def _paint(self, device: QPaintDevice) -> None:
        with QPainter(device) as painter, self.plot.as_shapes():
            painter.fillRect(0, 0, self.width() + 2 * _MARGIN, self.height() + 2 * _MARGIN, theme.color("panel"))
            self.render(painter, QPoint(_MARGIN, _MARGIN), renderFlags=QWidget.RenderFlag.DrawChildren)


def _write_png(path: Path, image: QImage) -> None:
    buffer = QBuffer()
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    _write(path, buffer.data())


def _write(path: Path, content: QByteArray) -> None:
    require_replaceable(path, "a picture", rb"\x89PNG|\s*<")
    with replacing(path) as draft:
        draft.write_bytes(content.data())


def _rows(table: Table) -> Iterator[str]:
    colors, pad = theme.colors(), "padding: 1px 4px; white-space: nowrap"
    names = ((escape(name).replace(" ", "<br>", 1), color) for name, color in table.headings)
    heads = (
        f"<td align='right' style='{pad}; border-bottom: 3px solid {color}'><b>{name}</b></td>" for name, color in names
    )
    yield f"<tr><td></td>{''.join(heads)}</tr>"
    for name, cells, is_parameter in table.rows:
        same = is_parameter and len(set(cells)) == 1
        marked = f"background: {colors.warning_ground}; color: {colors.warning}; font-weight: bold"
        styles = [
            marked if is_parameter and cell != cells[0] else f"color: {colors.dim}" * (same or not name)
            for cell in cells
        ]
        line = (
            f"<td align='right' style='{pad}; {style}'>{escape(cell)}</td>"
            for cell, style in zip(cells, styles, strict=True)
        )
        yield f"<tr><td style='{pad}; color: {colors.dim}'>{escape(shortened(name, 19))}</td>{''.join(line)}</tr>"
