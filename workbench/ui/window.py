"""The main window: it lays out the panels, sends their commands to the engine, and hands them its events."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QDialog, QMainWindow, QSplitter, QVBoxLayout, QWidget

from engine import events
from engine.commands import Choose, Command, Export, FindGpu, Options, Stop, Sweep
from engine.errors import UserError
from engine.model import Problem
from engine.session import is_session
from workbench.engine_thread import EngineThread, MakeEngine
from workbench.ui import theme
from workbench.ui.background import Background
from workbench.ui.banner import Banner
from workbench.ui.details import Details
from workbench.ui.feed import Feed
from workbench.ui.menus import Menus
from workbench.ui.place import Place
from workbench.ui.plot_panel import PlotPanel
from workbench.ui.results_panel import ResultsPanel
from workbench.ui.selection import Selection
from workbench.ui.selectors import Selectors
from workbench.ui.sessions import SUFFIX, Sessions
from workbench.ui.shapes_panel import ShapesPanel
from workbench.ui.status import Status
from workbench.ui.tables import Tables
from workbench.ui.text import tooltip
from workbench.ui.today import Today
from workbench.ui.widgets import button, row

TITLE = "CK Workbench"
_INVITATION = "Click Sweep to compile, verify and time the candidates of each shape."


class Window(QMainWindow):
    def __init__(self, make_engine: MakeEngine, options: Options, dtype: str | None) -> None:
        QApplication.setStyle("Fusion")
        super().__init__()
        self.setWindowTitle(TITLE)
        self.setAcceptDrops(True)
        self.busy = False
        self._failed = False  # the work in hand has gone wrong
        self._exporting = False
        self._sweep_waits = False  # for the search for a GPU to end
        self._then: Callable[[], None] | None = None  # what follows the sweep in hand
        self._opening: Path | None = None  # the session that was asked for
        self._replaying = False  # the shapes list is being filled from that session
        self.engine = EngineThread(make_engine)
        self.feed = Feed(self.engine, self)
        self.sessions = Sessions()
        self.selectors = Selectors(options, dtype)
        self.sweep_button = button("Sweep", "", self._sweep)
        self.stop_button = button("Stop", "End the sweep and keep every result so far (Shift+F5)", self._stop)
        self.banner = Banner()
        self.shapes = ShapesPanel(self.selectors)
        self.plot = PlotPanel()
        self.details = Details()
        self.results = ResultsPanel(self.shapes.model)
        self.status = Status()
        self.today = Today(self.selectors)
        self.selection = Selection(self.shapes, self.results, self.plot, self.details, self.today)
        self.tables = Tables(self)
        self.menus = Menus(self)
        self.set_dark(theme.desktop_is_dark())
        self._lay_out()
        self.feed.arrived.connect(self._take)
        self.feed.changed.connect(self.results.model.touch)
        self.feed.changed.connect(self.selection.touch)
        self.selectors.changed.connect(self._refresh)
        self.shapes.model.modelReset.connect(self._refresh)
        self.shapes.model.appended.connect(self._refresh)
        self.shapes.open_asked.connect(self.menus.ask_to_open)
        self.results.commanded.connect(self.post)
        self.results.export_asked.connect(lambda command: self.tables.export.begin(command))
        self.selectors.changed.connect(self.selection.redraw)
        self.selection.commanded.connect(self.post)
        self._refresh()

    def start(self, file: Path | None) -> None:
        self.show()
        self.activateWindow()
        self.sweep_button.setFocus()
        self.engine.start()
        if file:
            self.open([file])
        else:
            self.shapes.open_examples()
        self.post(FindGpu())

    def post(self, command: Command) -> None:
        if isinstance(command, Choose) and not self.busy:
            self.banner.clear()
            self._set_busy(True)
        self._exporting |= isinstance(command, Export)
        self.engine.post(command)

    def open(self, paths: Sequence[Path]) -> None:
        """One session, one file of measurements from AITER's tuner, or any number of files of shapes."""
        try:
            if not any(path.suffix == SUFFIX or is_session(path) for path in paths):
                if len(paths) == 1 and paths[0].suffix.lower() == ".csv":
                    self.tables.open_csv(paths[0])
                else:
                    self.shapes.open_files(paths)
            elif len(paths) > 1 or self.busy:
                raise UserError(
                    "Stop the sweep before opening a session." if self.busy else "Open a session by itself."
                )
            else:
                command = self.sessions.to_open(paths[0])
                self._opening = command.path
                self.banner.clear()
                self.post(command)
        except UserError as error:
            self.banner.say("error", str(error))

    def sweep_anew(self, problems: Sequence[Problem], then: Callable[[], None]) -> None:
        """Sweep in a new session, so that nothing is taken as known. `then` follows if the sweep runs to its end."""
        self._then = then
        self._sweep(problems)

    def set_dark(self, dark: bool) -> None:
        self.menus.dark.setChecked(dark)
        theme.apply(self, theme.DARK if dark else theme.LIGHT)
        self.plot.plot.restyle()
        self.selection.redraw()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasText():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        if paths := [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]:
            self.open(paths)
        else:
            self.shapes.add_text(event.mimeData().text(), "dropped text")

    def closeEvent(self, event: QCloseEvent) -> None:
        self.hide()
        for sheet in self.findChildren(QDialog):
            sheet.hide()
        for part in (self.feed, self.selection, self.results.model):
            part.stop()
        for background in self.findChildren(Background):
            background.stop()
        self.engine.close()

    def _lay_out(self) -> None:
        self.sweep_button.setObjectName("primary")
        self.sweep_button.setIcon(theme.icon("sweep"))
        self.stop_button.setIcon(theme.icon("stop"))
        top = _split(Qt.Orientation.Horizontal, {self.shapes: 250, self.plot: 800, self.details: 290}, self.plot)
        gap, centre = QWidget(), QWidget()
        self.setCentralWidget(centre)
        layout = QVBoxLayout(centre)
        layout.setContentsMargins(8, 4, 8, 2)
        layout.addLayout(row(4, self.selectors, gap, self.sweep_button, self.stop_button, stretch=gap))
        layout.addWidget(self.banner)
        layout.addWidget(_split(Qt.Orientation.Vertical, {top: 400, self.results: 260}, top), 1)
        self.setStatusBar(self.status)
        self.resize(self.screen().availableSize().boundedTo(QSize(1600, 960)))

    def _sweep(self, anew: Sequence[Problem] = ()) -> None:
        place = self.selectors.place
        self._set_busy(True)
        self._replaying = False
        self._sweep_waits = place.device is None
        self.banner.clear()
        self.results.banner.clear()
        if self._sweep_waits:
            self.status.show_step("Looking for a GPU…")
            return
        if place.obstacle:
            self._take(events.Failed(place.obstacle))
            self._take(events.Finished(stopped=False))
            return
        try:
            if session := self.sessions.to_sweep(place, bool(anew)):
                self.post(session)
        except UserError as error:
            self.banner.say("error", str(error))
        self.post(Sweep(tuple(anew or self.shapes.model.problems), self.selectors.options()))

    def _stop(self) -> None:
        if self._sweep_waits:
            self._sweep_waits = False
            self._take(events.Finished(stopped=True))
        else:
            self.post(Stop())

    def _take(self, event: events.Event) -> None:
        match event:
            case events.GpuFound(target):
                self.selectors.gpu_found(target)
                if self._sweep_waits:
                    self._sweep()
            case events.SessionUsed(path, replay):
                self.sessions.used(path, replay)
                self._replaying, self._opening = replay and self._opening is not None, None
                if not self.busy:
                    self.status.message.setText("Session opened" if replay else "Session saved")
                self.setWindowTitle(f"{path.name} – {TITLE}")
                self._refresh()
            case events.Started():
                self.sessions.started(Place.of(event.setup))
                if self._replaying and self.feed.board and not self.feed.board.plans:
                    self.shapes.replace(())
                    self.selectors.adopt_search(event)
                self.today.retry()
                self.selectors.adopt(event)
            case events.Planned(plans) if self._replaying:
                if not self.shapes.model.problems:
                    self.selectors.adopt_dtype(plans[0].problem.dtype)
                self.shapes.model.add([plan.problem for plan in plans])
            case events.Preparing(message):
                self._set_busy(True)
                self.status.show_step(message)
            case events.Progress():
                self._set_busy(True)
                self.status.show_progress(event)
            case events.Notice(message):
                self.banner.add(message)
            case events.Previewed() | events.Exported():
                self._exporting = False
                self.tables.export.take(event)
            case events.Failed() if self._exporting:
                self._exporting = False
                self.tables.export.take(event)
            case events.Failed(message):
                self._failed, self._opening = True, None
                self.banner.say("error", message)
            case events.Finished(stopped) if self.busy:
                self._set_busy(False)
                self.status.end("Failed" if self._failed else "Stopped" if stopped else "Done")
                self.results.model.rearrange()
                then, self._then = self._then, None
                if then and not (stopped or self._failed):
                    then()

    def _set_busy(self, busy: bool) -> None:
        if busy != self.busy:
            if busy:
                self._failed = self._replaying = False
                self.status.begin()
            self.busy = busy
            self.selectors.set_busy(busy)
            self._refresh()

    def _refresh(self) -> None:
        """Bring the window into line with the selectors. Results from any other place than theirs are not shown."""
        place, board = self.selectors.place, self.feed.board
        shown = board if board and Place.of(board.setup) == place else None
        if shown is not self.results.model.board:
            self.results.banner.clear()
            self.results.model.set_board(shown)
        self.status.show_place(place)
        obstacle = place.obstacle or ("" if self.shapes.model.problems else "Add some shapes, then click Sweep.")
        self.sweep_button.setToolTip(tooltip(obstacle or "Compile, verify and time the candidates of each shape (F5)"))
        self.plot.invite("This shape has no results yet." if self.busy else obstacle or _INVITATION)
        for control in (self.sweep_button, self.menus.sweep):
            control.setEnabled(not (self.busy or obstacle))
        for control in (self.stop_button, self.menus.stop):
            control.setEnabled(self.busy)
        self.results.show_table(self.selectors.tables.get(place.op))
        self.menus.forget_table.setEnabled(place.op in self.selectors.tables)
        self.menus.save_as.setEnabled(board is not None)


def _split(orientation: Qt.Orientation, sizes: dict[QWidget, int], growing: QWidget) -> QSplitter:
    splitter = QSplitter(orientation, childrenCollapsible=False, handleWidth=6)
    for index, part in enumerate(sizes):
        splitter.addWidget(part)
        splitter.setStretchFactor(index, int(part is growing or orientation == Qt.Orientation.Vertical))
    splitter.setSizes(list(sizes.values()))
    return splitter
