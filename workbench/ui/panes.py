"""The three panels, and the dividers between them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter

from workbench.ui.inspector.panel import Inspector
from workbench.ui.plots.panel import PlotPanel
from workbench.ui.results.panel import ResultsPanel
from workbench.ui.support.settings import Settings

_WIDTHS, _HEIGHTS = [940, 400], [370, 290]


class Panes(QSplitter):
    """The plot and the inspector, above the table."""

    def __init__(self, plot: PlotPanel, inspector: Inspector, results: ResultsPanel) -> None:
        super().__init__(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=6)
        self.plot, self.inspector, self.results = plot, inspector, results
        self.top = QSplitter(childrenCollapsible=False, handleWidth=6)
        for splitter, parts in ((self.top, (plot, inspector)), (self, (self.top, results))):
            for index, part in enumerate(parts):
                splitter.addWidget(part)
                splitter.setStretchFactor(index, int(part is not inspector))
        self.reset()

    def reset(self) -> None:
        self.top.setSizes(_WIDTHS)
        self.setSizes(_HEIGHTS)

    def restore(self, settings: Settings) -> None:
        self.top.restoreState(settings.state("widths"))
        self.restoreState(settings.state("rows"))

    def save(self, settings: Settings) -> None:
        settings.keep("widths", self.top.saveState())
        settings.keep("rows", self.saveState())
