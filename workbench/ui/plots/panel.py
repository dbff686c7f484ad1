"""The plot panel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QTabBar, QWidget

from engine.core.errors import UserError
from engine.ops.base import Op
from workbench.ui.plots.chart import Chart, Layers
from workbench.ui.plots.charts import across, heat_map, instances, roofline, search, workload
from workbench.ui.plots.charts.base import OPEN, PINNED, ChartOptions, LoadedTimings, Maker, describe
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.page import PlotPage
from workbench.ui.sessions import SUFFIX
from workbench.ui.support.advice import for_window
from workbench.ui.support.banner import Banner
from workbench.ui.support.tasks import Background, IdleTask, Steps
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import Dropdown, FileMode, Panel, button, file_dialog, row

SIDES = (f"Sessions and tables (*{SUFFIX} *.csv)",)
_PAUSE_MS = 400  # between redraws of a costly plot, while results stream in
_AROUND_ROWS = 110  # pixels of the legend and the slanted labels
_PICTURES = {"PNG image (*.png)": "png", "SVG drawing (*.svg)": "svg"}


def _compare(focus: Focus, options: ChartOptions) -> Steps[Chart]:
    yield partial(import_module, "workbench.ui.plots.charts.comparison")  # it brings the readers of tables with it
    from workbench.ui.plots.charts import comparison

    return (yield from comparison.make(focus, options))


@dataclass(eq=False)
class _Tab:
    """One plot's tab: the function that makes its chart, and the state of its controls."""

    title: str
    tip: str
    make: Maker | None  # None for the workload's, which is not of one shape
    log: bool | None = True  # None where it has no scale
    subject: object = None


class PlotPanel(Panel):
    """The plots in their tabs, with their controls. Only the chart in view is ever made."""

    def __init__(self) -> None:
        super().__init__()
        self._tabs = self._layers, self._instances, self._search, self._across, self._heat, _, self._compare = (
            _Tab("Workload", "Time by layer, today and with the chosen rows", None, None),
            _Tab("Instances", "Latency per instance, for the current shape", instances.make),
            _Tab("Search", "The best latency so far against time, and which parameters mattered", search.make),
            _Tab("Across M", "Where the winner changes as one size grows", across.make),
            _Tab("Heat map", "Each instance's slowdown from each shape's best", heat_map.make, None),
            _Tab("Roofline", "Each row against the GPU's rated bandwidth and peak", roofline.make),
            _Tab("Compare", "Compare pinned instances, dtypes, or another session or table", _compare),
        )
        self._op: Op | None = None
        self._focus: Focus | None = None
        self._workload: workload.WorkloadFocus | None = None
        self._loaded: list[LoadedTimings] = []
        self._first_row: int | None = None
        self._offers: list[tuple[str, object]] = []
        self.tabs = QTabBar(expanding=False, drawBase=False, usesScrollButtons=False)
        self.tabs.setObjectName("plots")
        self.tabs.setAccessibleName("Plots")
        for tab in self._tabs:
            self.tabs.setTabToolTip(self.tabs.addTab(tab.title), tooltip(tab.tip))
        self.tabs.setCurrentIndex(self._tabs.index(self._instances))
        self.tabs.setTabVisible(self._tabs.index(self._layers), False)
        self.subject = Dropdown("Subject", "What to plot")
        self.subject.setMaximumWidth(190)
        self.measure = Dropdown("Measure", "What the y axis shows")
        self.measure.offer([("Slowdown", "slowdown"), ("Latency", "latency"), ("TFLOP/s", "rate")], None)
        self.columns = Dropdown("Instances shown", "How many instances to plot")
        self.columns.offer([("Best 12", 12), ("Best 30", 30), ("All", None)], 30)
        self.log = QCheckBox("log")
        self.log.setToolTip(tooltip("Use a logarithmic scale"))
        self.save_button = button("Save…", "Save this plot as PNG or SVG", self._ask_to_save)
        self.page = PlotPage(lambda point: describe(self._focus.board if self._focus else None, point))
        self.plot, self.banner = self.page.plot, Banner()
        self._builder, self._background = IdleTask(self), Background(self)
        self._later = IdleTask(self, self._refresh)
        gap = QWidget()
        self._controls = row(gap, self.subject, self.measure, self.columns, self.log, self.save_button, stretch=gap)
        self._header = row(self.tabs)
        self._header.addLayout(self._controls, 1)
        self.body.setContentsMargins(10, 4, 10, 6)
        self.body.setSpacing(5)
        self.body.addLayout(self._header)
        self.body.addWidget(self.banner)
        self.body.addWidget(self.page, 1)
        self.tabs.currentChanged.connect(self._switch)
        self.subject.activated.connect(self._take_subject)
        self.measure.activated.connect(self._draw)
        self.columns.activated.connect(self._draw)
        self.log.clicked.connect(self._take_log)
        self.page.rows.valueChanged.connect(self._scroll)
        self.page.layers.resized.connect(IdleTask(self, self._redraw_layers).start)
        self._switch()

    def follow(self, op: Op) -> None:
        if op is not self._op:
            self._op = op
            self._name_across(across.usual_size(op))
            self._arrange()

    def show_focus(self, focus: Focus | None) -> None:
        before, self._focus = self._focus, focus
        if self._tab is self._layers:
            return
        if focus and focus == before and self._costly:
            self.touch()
            return
        if not (focus and any(each.problem == focus.problem for each in self.plot.chart.points)):
            self._first_row = None
        self._draw()

    def show_workload(self, focus: workload.WorkloadFocus | None) -> None:
        """The Workload tab is there while a workload is listed, and comes to the front with a new one."""
        before, self._workload, at = self._workload, focus, self._tabs.index(self._layers)
        if focus is None and self._tab is self._layers:
            self.tabs.setCurrentIndex(self._tabs.index(self._instances))
        if (focus is None) != (before is None):
            self.tabs.setTabVisible(at, focus is not None)
            self.tabs.updateGeometry()
        if focus and not (before and before.name == focus.name) and self._tab is not self._layers:
            self.tabs.setCurrentIndex(at)
        elif focus and self._tab is self._layers:
            if before and before.audited is focus.audited and before.current is focus.current:
                self.touch()
            else:
                self._first_row = None
                self._draw()

    def touch(self) -> None:
        """Redraw soon, as some shape has new results."""
        if self._costly and not self._later.pending:
            self._later.start(_PAUSE_MS)

    def set_empty_text(self, text: str) -> None:
        """What to say while there is nothing to plot."""
        self.plot.empty_text = for_window(text)
        self.plot.viewport().update()

    def go_to(self, tab: int) -> None:
        if self.tabs.isTabVisible(tab):
            self.tabs.setCurrentIndex(tab)
            (self.page.layers if self._tab is self._layers else self.plot).setFocus()

    def show_search(self) -> None:
        self.tabs.setCurrentIndex(self._tabs.index(self._search))

    def show_comparison(self, sides: Sequence[LoadedTimings]) -> None:
        """Add these to the Compare tab's choices, and show the first."""
        names = {each.name for each in sides}
        self._loaded = [*(each for each in self._loaded if each.name not in names), *sides]
        self._compare.subject = sides[0]
        self.banner.clear()
        self.tabs.setCurrentIndex(self._tabs.index(self._compare))
        self._draw()

    def _ask_to_save(self) -> None:
        dialog = file_dialog(self, "Save the plot", list(_PICTURES), lambda paths: self._save(paths[0]), "png")
        dialog.filterSelected.connect(lambda name: dialog.setDefaultSuffix(_PICTURES.get(name, "png")))
        dialog.selectFile(self._tab.title.lower().replace(" ", "-"))
        dialog.open()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()
        if self._tab is self._heat:
            self.touch()

    @property
    def _tab(self) -> _Tab:
        return self._tabs[self.tabs.currentIndex()]

    @property
    def _costly(self) -> bool:
        """Whether the plot in view is costly to make: it is of many shapes, or fits a model."""
        tab = self._tab
        return tab is not self._instances and not (tab is self._compare and tab.subject in (None, PINNED))

    def _switch(self) -> None:
        tab = self._tab
        self.log.setVisible(tab.log is not None)
        self.log.setChecked(bool(tab.log))
        self.measure.setVisible(tab is self._across)
        self.columns.setVisible(tab in (self._instances, self._heat))
        self.subject.hide()
        self.banner.clear()
        self._offers, self._first_row = [], None
        self._draw()

    def _refresh(self) -> None:
        if self._builder.pending:
            self._later.start(_PAUSE_MS)
        else:
            self._draw()

    def _draw(self) -> None:
        self._later.stop()
        self._builder.stop()
        tab, rows = self._tab, max(4, (self.page.height() - _AROUND_ROWS) // (self.fontMetrics().height() + 1))
        options = ChartOptions(
            bool(tab.log), self.columns.value, tab.subject, self.measure.value, rows, self._first_row, self._loaded
        )
        if tab is self._layers and self._workload:
            self._builder.run(self._build(workload.make(self._workload)))
        elif self._focus and tab.make:
            self._builder.run(self._build(tab.make(self._focus, options)))
        elif tab is self._compare and self._loaded:
            from workbench.ui.plots.charts import comparison

            self._builder.run(self._build(comparison.of_files(tab.subject, options)))
        else:
            self._show(Chart())

    def _build(self, steps: Steps[Chart]) -> Steps[None]:
        try:
            chart = yield from steps
        except UserError as error:
            chart = Chart(empty_text=str(error))
        yield from self._builder.make_room()
        self._show(chart)

    def _show(self, chart: Chart) -> None:
        if self._tab is self._across and chart.subject:
            self._name_across(chart.subject)
        if chart.offers and (chart.offers != self._offers or chart.subject != self.subject.value):
            self._offers = chart.offers
            self.subject.offer(chart.offers, chart.subject)
        self.subject.setVisible(len(self._offers) > 1)
        if self._tab is self._heat and chart.points:
            self._first_row = chart.scroll[0]
        if chart.layers:
            chart.scroll = self._scroll_of(chart.layers)
        self.save_button.setEnabled(bool(chart.points or chart.layers or (chart.bars and chart.bars.rows)))
        self._arrange()
        self.page.show_chart(chart)

    def _scroll_of(self, layers: Layers) -> tuple[int, int, int]:
        """Unless the user has scrolled, the rows move only as far as is needed to show the selected one."""
        total, first, at = len(layers.rows), self._first_row, layers.selected
        shown = min(total, self.page.layers.room)
        if first is None:
            first = self.page.rows.value() if self.plot.chart.layers else 0
            first = first if at is None else min(at, max(first, at - shown + 1))
        return min(first, total - shown), shown, total

    def _redraw_layers(self) -> None:
        """Scrolling and resizing need no new chart."""
        if (chart := self.plot.chart).layers:
            chart.scroll = self._scroll_of(chart.layers)
            self.page.show_chart(chart)

    def _name_across(self, size: object) -> None:
        self.tabs.setTabText(self._tabs.index(self._across), f"Across {size}")

    def _arrange(self) -> None:
        """The controls go below the tabs when there is no room beside them."""
        self._controls.invalidate()  # or it would count those that have just been hidden
        room = self.tabs.sizeHint().width() + self._controls.sizeHint().width() <= self.width() - 28
        self._header.setDirection(QBoxLayout.Direction.LeftToRight if room else QBoxLayout.Direction.TopToBottom)

    def _take_subject(self) -> None:
        if self.subject.value == OPEN:
            self.subject.offer(self._offers, self._tab.subject)
            file_dialog(self, "Compare with", SIDES, lambda paths: self._read(paths[0]), FileMode.ExistingFile).open()
        else:
            self._tab.subject = self.subject.value
            self._draw()

    def _take_log(self, log: bool) -> None:
        self._tab.log = log
        self._draw()

    def _scroll(self, first: int) -> None:
        self._first_row = first
        (self._redraw_layers if self._tab is self._layers else self._draw)()

    def _read(self, path: Path) -> None:
        from workbench.ui.plots.charts import comparison

        op = self._focus.board.op if self._focus else None
        self._background.run(lambda: comparison.read(path, op), self.show_comparison, self._show_error)

    def _save(self, path: Path) -> None:
        if path.suffix.lower()[1:] in _PICTURES.values():
            self.banner.clear()
            self._background.run(self.page.saver(path), lambda _: None, self._show_error)
        else:
            self._show_error(UserError(f"{path}: a plot's name must end in .png or .svg"))

    def _show_error(self, error: UserError) -> None:
        self.banner.show_message("error", str(error))
