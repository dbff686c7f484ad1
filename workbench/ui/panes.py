"""The four panels, and the dividers between them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter

from workbench.ui.inspector.panel import Inspector
from workbench.ui.plots.panel import PlotPanel
from workbench.ui.results.panel import ResultsPanel
from workbench.ui.shapes.panel import ShapesPanel
from workbench.ui.support.settings import Settings

_WIDTHS, _HEIGHTS = [250, 770, 320], [400, 260]
_LEAST_PLOT = 660  # for its tabs and tools
_MARGINS = 36  # of the shapes panel, with its scroll bar


class Panes(QSplitter):
    """The layout of the panels. The Shapes panel borrows width from the plot while an op's many sizes need it."""

    def __init__(self, shapes: ShapesPanel, plot: PlotPanel, inspector: Inspector, results: ResultsPanel) -> None:
        super().__init__(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=6)
        self.shapes, self.plot, self.inspector, self.results = shapes, plot, inspector, results
        self._borrowed = 0
        self.top = QSplitter(childrenCollapsible=False, handleWidth=6)
        for splitter, parts in ((self.top, (shapes, plot, inspector)), (self, (self.top, results))):
            for index, part in enumerate(parts):
                splitter.addWidget(part)
                splitter.setStretchFactor(index, int(part not in (shapes, inspector)))
        self.reset()
        shapes.table.measured.connect(self._fit)
        self.top.splitterMoved.connect(self._forget_borrowed)

    def reset(self) -> None:
        self._borrowed = 0
        self.top.setSizes(_WIDTHS)
        self.setSizes(_HEIGHTS)

    def restore(self, settings: Settings) -> None:
        self.top.restoreState(settings.state("columns"))
        self.restoreState(settings.state("rows"))

    def save(self, settings: Settings) -> None:
        self._borrow(0)
        settings.keep("columns", self.top.saveState())
        settings.keep("rows", self.saveState())

    def _forget_borrowed(self) -> None:
        self._borrowed = 0

    def _fit(self) -> None:
        if self.isVisible():
            shapes, plot, _ = self.top.sizes()
            more = min(self.shapes.table.needed_width + _MARGINS - shapes, plot - _LEAST_PLOT)
            self._borrow(max(0, self._borrowed + more))

    def _borrow(self, pixels: int) -> None:
        if more := pixels - self._borrowed:
            shapes, plot, inspector = self.top.sizes()
            self.top.setSizes([shapes + more, plot - more, inspector])
            self._borrowed += self.top.sizes()[0] - shapes
