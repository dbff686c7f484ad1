"""The main window: it lays out the panels, sends their commands to the engine, and hands them its events."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QDialog, QMainWindow, QVBoxLayout, QWidget

from engine import events
from engine.commands import Choose, Command, Export, LeaveOut, Options
from engine.errors import UserError
from engine.model import Problem
from engine.ops import NAMES, load_op
from engine.session import is_session
from engine.tables.model_config import is_config
from workbench.ui.cost_preview import Outlook
from workbench.ui.dialogs.lookup import Tables
from workbench.ui.engine_thread import EngineThread, MakeEngine
from workbench.ui.feed import Feed
from workbench.ui.inspector.baseline_lookup import Today
from workbench.ui.inspector.panel import Details
from workbench.ui.menus import Menus
from workbench.ui.panes import Panes
from workbench.ui.plots.panel import PlotPanel
from workbench.ui.results.actions import RowActions
from workbench.ui.results.editor import Editor
from workbench.ui.results.panel import ResultsPanel
from workbench.ui.selection import Selection
from workbench.ui.sessions import SUFFIX, Sessions
from workbench.ui.setup.key import Place
from workbench.ui.setup.selectors import ELSEWHERE, Selectors
from workbench.ui.shapes.panel import ShapesPanel
from workbench.ui.status_bar import Status
from workbench.ui.support import theme
from workbench.ui.support.background import Background
from workbench.ui.support.banner import Banner
from workbench.ui.support.settings import Memory
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import row
from workbench.ui.sweep_controls import Sweeps

TITLE = "CK Workbench"
_INVITATION = "Click Sweep to compile, verify and time the candidates of each shape."


class Window(QMainWindow):
    def __init__(self, make_engine: MakeEngine, options: Options, dtype: str | None, recall_op: bool = False) -> None:
        QApplication.setStyle("Fusion")
        super().__init__()
        self.setWindowTitle(TITLE)
        self.setAcceptDrops(True)
        self._exporting = False
        self._opening: Path | None = None  # the session that was asked for
        self._replaying = False  # the shapes list is being filled from that session
        self.memory = Memory()
        if recall_op and (op := self.memory.text("Op")) in NAMES:
            options = replace(options, op=op)
        self.engine = EngineThread(make_engine)
        self.feed = Feed(self.engine, self)
        self.sessions = Sessions()
        self.selectors = Selectors(options, dtype, self.memory)
        self.sweeps = Sweeps(self)
        self.sweep_button, self.stop_button = self.sweeps.sweep_button, self.sweeps.stop_button
        self.banner = Banner()
        self.shapes = ShapesPanel(self.selectors)
        self.plot = PlotPanel()
        self.details = Details()
        self.results = ResultsPanel(self.shapes.model)
        self.editor = Editor(self.results.model, self.shapes, self.feed, self)
        self.rows = RowActions(self.results.table, self.results.model, self.editor, self.selectors)
        self.outlook = Outlook(self.selectors, self.shapes.model, self.post)
        self.status = Status()
        self.today = Today(self.selectors)
        self.selection = Selection(self.shapes, self.results, self.plot, self.details, self.today)
        self.panes = Panes(self.shapes, self.plot, self.details, self.results)
        self.tables = Tables(self)
        self.menus = Menus(self)
        self.set_dark({"dark": True, "light": False}.get(self.memory.text("theme"), theme.desktop_is_dark()))
        self._lay_out()
        self._connect()
        self.refresh()

    @property
    def busy(self) -> bool:
        return self.sweeps.busy

    def start(self, file: Path | None) -> None:
        self.show()
        self.activateWindow()
        self.engine.start()
        if file:
            self.open([file])
        else:
            self.shapes.open_examples()
        self.sweep_button.setFocus()
        self.sweeps.find_gpu()

    def post(self, command: Command) -> None:
        """An edit goes by way of the editor, so that it can be undone."""
        if isinstance(command, Choose | LeaveOut):
            self.editor.take(command)
        else:
            self._exporting |= isinstance(command, Export)
            self.engine.post(command)

    def open(self, paths: Sequence[Path]) -> None:
        """One session, model config or file of measurements from AITER's tuner, or any number of files of shapes."""
        try:
            if not any(path.suffix == SUFFIX or is_session(path) for path in paths):
                if len(paths) == 1 and paths[0].suffix.lower() == ".csv":
                    self.tables.open_csv(paths[0])
                elif len(paths) == 1 and is_config(paths[0]):
                    self.tables.grid.load(paths[0])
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
        self.sweeps.sweep(problems, then)

    def set_dark(self, dark: bool) -> None:
        self.menus.dark.setChecked(dark)
        theme.apply(self, theme.DARK if dark else theme.LIGHT)
        self.selection.redraw()

    def refresh(self) -> None:
        """Bring the window into line with the selectors. Results from any other place than theirs are not shown."""
        place, board, shapes = self.selectors.place, self.feed.board, self.shapes.model
        self._replaying &= not self.busy
        shown = board if board and Place.of(board.setup) == place else None
        if shown is not self.results.model.board:
            if self.results.model.board:
                self.editor.forget()
            self.results.banner.clear()
            self.results.model.set_board(shown)
        self.status.show_place(place)
        obstacle = place.obstacle or ("" if shapes.problems or shapes.working else "Add some shapes, then click Sweep.")
        self.sweep_button.setToolTip(tooltip(obstacle or "Compile, verify and time the candidates of each shape (F5)"))
        self.plot.invite("This shape has no results yet." if self.busy else obstacle or _INVITATION)
        for control in (self.sweep_button, self.menus.sweep):
            control.setEnabled(not (self.busy or obstacle))
        for each in (self.stop_button, self.menus.stop, self.sweeps.pause_button, self.menus.pause):
            each.setEnabled(self.busy)
        self.results.show_table(self.selectors.tables.get(place.op))
        self.menus.refresh()
        self.outlook.renew(wanted=place.device is not None and not (self.busy or obstacle or shapes.working))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasText():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        if paths := [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]:
            self.open(paths)
        else:
            self.shapes.add_text(event.mimeData().text(), "dropped text")

    def closeEvent(self, event: QCloseEvent) -> None:
        self.memory.keep("geometry", self.saveGeometry())
        self.panes.remember(self.memory)
        self.hide()
        self.memory.save()
        for sheet in self.findChildren(QDialog):
            sheet.hide()
        self.outlook.renew(wanted=False)
        for part in (self.feed, self.selection, self.results.model, self.editor.slices):
            part.stop()
        for background in self.findChildren(Background):
            background.stop()
        self.engine.close()

    def _lay_out(self) -> None:
        gap, centre = QWidget(), QWidget()
        self.setCentralWidget(centre)
        layout = QVBoxLayout(centre)
        layout.setContentsMargins(8, 4, 8, 2)
        buttons = self.sweep_button, self.sweeps.pause_button, self.stop_button
        layout.addLayout(row(self.selectors, gap, *buttons, stretch=gap))
        layout.addWidget(self.banner)
        layout.addWidget(self.panes, 1)
        for each in (self.menus.undo, self.menus.redo, self.rows.lock, self.rows.remeasure, self.rows.fewest):
            self.results.add_tool(each)
        self.setStatusBar(self.status)
        room = self.screen().availableSize()
        self.resize(room.boundedTo(QSize(1600, 960).expandedTo(room * 0.75)))
        self.restoreGeometry(self.memory.state("geometry"))
        self.panes.recall(self.memory)

    def _connect(self) -> None:
        self.feed.arrived.connect(self._take)
        self.feed.arrived.connect(self.selection.take)
        self.feed.changed.connect(self.results.model.touch)
        self.feed.changed.connect(self.selection.touch)
        for signal in (self.selectors.changed, self.shapes.model.working_changed, self.shapes.model.appended):
            signal.connect(self.refresh)
        self.selectors.changed.connect(self.selection.redraw)
        self.selectors.picked.connect(self._recall)
        self.selectors.moved.connect(self.banner.clear)
        self.selectors.moved.connect(self.sweeps.find_gpu)
        self.selectors.site_asked.connect(self.menus.site.trigger)
        self.selectors.filter_asked.connect(self.menus.instances.trigger)
        self.shapes.model.working_changed.connect(self.sweeps.go_on)
        self.shapes.open_asked.connect(self.menus.ask_to_open)
        self.shapes.grid_asked.connect(self.menus.grid.trigger)
        self.shapes.opened.connect(self.memory.note_file)
        self.shapes.op_changed.connect(self.editor.forget)
        self.shapes.op_changed.connect(self.results.filter.clear)
        self.shapes.op_changed.connect(lambda: self.status.note(""))
        self.results.export_asked.connect(lambda command: self.tables.export.begin(command))
        self.selection.commanded.connect(self.post)
        self.editor.commanded.connect(self._post_edit)
        self.editor.told.connect(self.results.banner.say)
        self.editor.noted.connect(self.status.note)
        self.outlook.changed.connect(lambda: self.status.show_outlook(self.outlook.text))

    def _recall(self) -> None:
        if self._opening is None and (command := self.sessions.to_recall(self.selectors.place)):
            self.post(command)

    def _post_edit(self, command: Command, words: str) -> None:
        self.results.banner.clear()
        if not isinstance(command, LeaveOut):
            self.sweeps.begin_edit(words)
        self.engine.post(command)

    def _take(self, event: events.Event) -> None:
        match event:
            case events.GpuFound():
                self.selectors.gpu_found(event)
                if event.error and event.error in self.selectors.place.obstacle:
                    self.banner.say("error", self.selectors.place.obstacle, [f"Device > {ELSEWHERE} tries again."])
                self.sweeps.go_on()
            case events.Forecast():
                self.outlook.take(event)
            case events.SessionUsed(path, replay):
                self.sessions.used(path, replay)
                self.memory.note_file(path)
                self._replaying, self._opening = replay and self._opening is not None, None
                self.status.note("Session opened" if replay else "Session saved")
                self.setWindowTitle(f"{path.name} – {TITLE}")
                self.refresh()
            case events.Started():
                self.sessions.started(Place.of(event.setup))
                if self._replaying and self.feed.board and not self.feed.board.plans:
                    self.editor.forget()
                    self.results.filter.clear()
                    self.shapes.empty_for(load_op(event.setup.op))
                    self.selectors.adopt_search(event)
                self.today.retry()
                if not self.sessions.recalled or Place.of(event.setup) == self.selectors.place:
                    self.selectors.adopt(event)
                else:  # the user has moved on
                    self.refresh()
            case events.Planned(plans) if self._replaying:
                if not self.shapes.model.problems:
                    self.selectors.adopt_dtype(plans[0].problem.dtype)
                self.shapes.model.add([(plan.problem, plan.calls) for plan in plans])
            case events.Notice(message):
                self.banner.add(message)
            case events.Previewed() | events.Exported() | events.Failed() if self._exporting or not isinstance(
                event, events.Failed
            ):
                self._exporting = False
                self.tables.export.take(event)
            case _:
                if isinstance(event, events.Failed):
                    self._opening = None
                self.sweeps.take(event)
