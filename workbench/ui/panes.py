"""The four panels, and the dividers between them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from workbench.ui.shapes.panel import ShapesPanel
from workbench.ui.support.settings import Memory

_WIDTHS, _HEIGHTS = [250, 770, 320], [400, 260]
_LEAST_PLOT = 660  # for its tabs and tools
_MARGINS = 36  # of the shapes panel, with its scroll bar


class Panes(QSplitter):
    """The shapes panel borrows room from the plot for as long as an op's many sizes need it."""

    def __init__(self, shapes: ShapesPanel, plot: QWidget, details: QWidget, results: QWidget) -> None:
        super().__init__(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=6)
        self._table = shapes.table
        self._borrowed = 0
        self.top = QSplitter(childrenCollapsible=False, handleWidth=6)
        for splitter, parts in ((self.top, (shapes, plot, details)), (self, (self.top, results))):
            for index, part in enumerate(parts):
                splitter.addWidget(part)
                splitter.setStretchFactor(index, int(part not in (shapes, details)))
        self.reset()
        shapes.table.measured.connect(self._fit)
        self.top.splitterMoved.connect(self._forgive)

    def reset(self) -> None:
        self._forgive()
        self.top.setSizes(_WIDTHS)
        self.setSizes(_HEIGHTS)

    def recall(self, memory: Memory) -> None:
        self.top.restoreState(memory.state("columns"))
        self.restoreState(memory.state("rows"))

    def remember(self, memory: Memory) -> None:
        self._borrow(0)
        memory.keep("columns", self.top.saveState())
        memory.keep("rows", self.saveState())

    def _forgive(self) -> None:
        self._borrowed = 0

    def _fit(self) -> None:
        if self.isVisible():
            shapes, plot, _ = self.top.sizes()
            more = min(self._table.needed_width + _MARGINS - shapes, plot - _LEAST_PLOT)
            self._borrow(max(0, self._borrowed + more))

    def _borrow(self, pixels: int) -> None:
        if more := pixels - self._borrowed:
            shapes, plot, details = self.top.sizes()
            self.top.setSizes([shapes + more, plot - more, details])
            self._borrowed += self.top.sizes()[0] - shapes
