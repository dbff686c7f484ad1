"""The main window: it lays out the panels, sends their commands to the engine, and hands them its events."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QDialog, QMainWindow, QVBoxLayout, QWidget

from engine.core import events
from engine.core.commands import Command, Export, Options
from engine.core.errors import UserError
from engine.ops import NAMES, load_op
from engine.session.store import is_session
from engine.shapes.models import is_model
from workbench.ui.dialogs.lookup import Dialogs
from workbench.ui.engine_thread import EngineThread, MakeEngine
from workbench.ui.feed import EventFeed
from workbench.ui.inspector.baseline_lookup import BaselineLookup
from workbench.ui.inspector.panel import Inspector
from workbench.ui.menus import Menus
from workbench.ui.panes import Panes
from workbench.ui.plots.panel import PlotPanel
from workbench.ui.results.actions import RowActions
from workbench.ui.results.editor import Editor
from workbench.ui.results.panel import ResultsPanel
from workbench.ui.selection import Selection
from workbench.ui.sessions import SUFFIX
from workbench.ui.setup.key import SetupKey
from workbench.ui.setup.selectors import ELSEWHERE, Selectors
from workbench.ui.shapes.panel import ShapesPanel
from workbench.ui.support import theme
from workbench.ui.support.settings import Settings
from workbench.ui.support.tasks import Background, IdleTask
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import row
from workbench.ui.sweep_controls import SweepControls
from workbench.ui.workspace import Workspace

TITLE = "CK Workbench"
_SWEEP_HINT = "Click Sweep to compile, verify and time the candidates of each shape."


class Window(QMainWindow):
    """Owns the panels and the engine's thread, and connects them."""

    def __init__(self, make_engine: MakeEngine, options: Options, dtype: str | None, recall_op: bool = False) -> None:
        QApplication.setStyle("Fusion")
        super().__init__()
        self.setWindowTitle(TITLE)
        self.setAcceptDrops(True)
        self._exporting = False
        self._opening: Path | None = None  # the session that was asked for
        self._replaying = False  # the shapes list is being filled from that session
        self.settings = Settings()
        if recall_op and (op := self.settings.text("Op")) in NAMES:
            options = replace(options, op=op)
        self.engine = EngineThread(make_engine)
        self.feed = EventFeed(self.engine, self)
        self.selectors = Selectors(options, dtype, self.settings)
        self.shapes, self.plot, self.inspector = ShapesPanel(self.selectors), PlotPanel(), Inspector()
        self.results = ResultsPanel(self.shapes.model)
        self.panes = Panes(self.shapes, self.plot, self.inspector, self.results)
        self.sweeps = SweepControls(self.selectors, self.results, self.post)
        self.sessions, self.status, self.banner = self.sweeps.sessions, self.sweeps.status, self.sweeps.banner
        self.sweep_button, self.stop_button = self.sweeps.sweep_button, self.sweeps.stop_button
        self.editor = Editor(self.results.model, self.shapes, self.feed, self)
        self.rows = RowActions(self.results.table, self.results.model, self.editor, self.selectors)
        self._baselines, self._background = BaselineLookup(self.selectors), Background(self)
        self._selection = Selection(self.panes, self._baselines)
        parts = self.selectors, self.panes, self.sweeps, self.feed
        workspace = Workspace(*parts, post=self.post, open_files=self.open, begin_export=self._begin_export)
        self.dialogs = Dialogs(self, workspace)
        self.menus = Menus(workspace, self.dialogs, self.panes, self.rows, self.sweeps, self.settings)
        self.set_dark({"dark": True, "light": False}.get(self.settings.text("theme"), theme.desktop_is_dark()))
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
        self._exporting |= isinstance(command, Export)
        self.engine.post(command)

    def open(self, paths: Sequence[Path]) -> None:
        """Open one session, model config or file of measurements from AITER's tuner, or any number of shape files."""
        try:
            if not any(path.suffix == SUFFIX or is_session(path) for path in paths):
                if len(paths) == 1 and paths[0].suffix.lower() == ".csv":
                    self._open_csv(paths[0])
                elif len(paths) == 1 and is_model(paths[0]):
                    self.dialogs["grid"].load(paths[0])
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
            self.banner.show_message("error", str(error))

    def set_dark(self, dark: bool) -> None:
        self.menus.dark.setChecked(dark)
        theme.apply(self, theme.DARK if dark else theme.LIGHT)
        self._selection.redraw()

    def refresh(self) -> None:
        """Update the controls to match the selectors. Results of any other op or device are hidden."""
        key, board, shapes = self.selectors.setup_key, self.feed.board, self.shapes.model
        self._replaying &= not self.busy
        shown = board if board and SetupKey.of(board.setup) == key else None
        if shown is not self.results.model.board:
            if self.results.model.board:
                self.editor.forget()
            self.results.banner.clear()
            self.results.model.set_board(shown)
        self.status.show_device(key)
        error = key.sweep_error or ("" if shapes.problems or shapes.working else "Add some shapes, then click Sweep.")
        self.sweep_button.setToolTip(tooltip(error or "Compile, verify and time the candidates of each shape (F5)"))
        self.plot.set_empty_text("This shape has no results yet." if self.busy else error or _SWEEP_HINT)
        for control in (self.sweep_button, self.menus.sweep):
            control.setEnabled(not (self.busy or error))
        for each in (self.stop_button, self.menus.stop, self.sweeps.pause_button, self.menus.pause):
            each.setEnabled(self.busy)
        self.results.show_table(self.selectors.tables.get(key.op))
        self.menus.save_as.setEnabled(board is not None)
        self.menus.refresh()
        self.sweeps.cost_preview.restart(wanted=key.device is not None and not (self.busy or error or shapes.working))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasText():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        if paths := [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]:
            self.open(paths)
        else:
            self.shapes.add_text(event.mimeData().text(), "dropped text")

    def closeEvent(self, event: QCloseEvent) -> None:
        self.settings.keep("geometry", self.saveGeometry())
        self.panes.save(self.settings)
        self.hide()
        self.settings.save()
        for dialog in self.findChildren(QDialog):
            dialog.hide()
        for task in self.findChildren(IdleTask):
            task.stop()
        for background in self.findChildren(Background):
            background.stop()
        self.engine.close()

    def _lay_out(self) -> None:
        gap, centre = QWidget(), QWidget()
        self.setCentralWidget(centre)
        layout = QVBoxLayout(centre)
        layout.setContentsMargins(8, 4, 8, 2)
        layout.addLayout(row(self.selectors, gap, self.sweeps, stretch=gap))
        layout.addWidget(self.banner)
        layout.addWidget(self.panes, 1)
        for each in (self.menus.undo, self.menus.redo, self.rows.lock, self.rows.remeasure, self.rows.fewest):
            self.results.add_tool(each)
        self.setMenuBar(self.menus)
        self.setStatusBar(self.status)
        room = self.screen().availableSize()
        self.resize(room.boundedTo(QSize(1600, 960).expandedTo(room * 0.75)))
        self.restoreGeometry(self.settings.state("geometry"))
        self.panes.restore(self.settings)

    def _connect(self) -> None:
        self.feed.arrived.connect(self._take)
        self.feed.arrived.connect(self._selection.take)
        self.feed.changed.connect(self.results.model.touch)
        self.feed.changed.connect(self._selection.touch)
        for signal in (self.selectors.changed, self.shapes.model.working_changed, self.shapes.model.appended):
            signal.connect(self.refresh)
        self.selectors.changed.connect(self._selection.redraw)
        self.selectors.picked.connect(self._recall)
        self.selectors.moved.connect(self.banner.clear)
        self.selectors.moved.connect(self.sweeps.find_gpu)
        self.selectors.trees.message.connect(self.banner.show_message)
        self.selectors.location_asked.connect(self.menus.location.trigger)
        self.selectors.filter_asked.connect(self.menus.instance_filter.trigger)
        self.shapes.model.working_changed.connect(self.sweeps.retry_if_waiting)
        self.shapes.open_asked.connect(self.menus.ask_to_open)
        self.shapes.grid_asked.connect(self.menus.grid.trigger)
        self.shapes.opened.connect(self.settings.note_file)
        self.shapes.op_changed.connect(self.editor.forget)
        self.shapes.op_changed.connect(self.results.filter.clear)
        self.shapes.op_changed.connect(lambda: self.status.note(""))
        self.results.export_asked.connect(self._begin_export)
        self._selection.commanded.connect(self.post)
        self.editor.commanded.connect(self.sweeps.post_edit)
        self.editor.message.connect(self.results.banner.show_message)
        self.editor.noted.connect(self.status.note)
        self._selection.chosen.connect(self.editor.choose)
        self.sweeps.busy_changed.connect(self.refresh)
        self.menus.theme_picked.connect(self.set_dark)

    def _recall(self) -> None:
        if self._opening is None and (command := self.sessions.to_recall(self.selectors.setup_key)):
            self.post(command)

    def _open_csv(self, path: Path) -> None:
        """As shapes, unless it is the list of candidates that AITER's tuner writes."""

        def is_profile() -> bool:
            from engine.workflows import import_profile as profile

            return profile.is_profile(path)

        def take(found: bool | UserError) -> None:
            if found is True:
                self.dialogs["import_profile"].load(path)
            else:
                self.shapes.open_files([path])

        self._background.run(is_profile, take, take)

    def _begin_export(self, command: Export, then: Callable[[], None] | None = None) -> None:
        self.dialogs["export"].begin(command, then)

    def _take(self, event: events.Event) -> None:
        match event:
            case events.GpuFound():
                self.selectors.gpu_found(event)
                if event.error and event.error in (error := self.selectors.setup_key.sweep_error):
                    self.banner.show_message("error", error, [f"To try again, choose Device > {ELSEWHERE}"])
                self.sweeps.retry_if_waiting()
            case events.SessionUsed(path, replay):
                self.sessions.used(path, replay)
                self.settings.note_file(path)
                self._replaying, self._opening = replay and self._opening is not None, None
                self.status.note("Session opened" if replay else "Session saved")
                self.setWindowTitle(f"{path.name} – {TITLE}")
                self.refresh()
            case events.Started():
                self.sessions.started(SetupKey.of(event.setup))
                if self._replaying and self.feed.board and not self.feed.board.plans:
                    self.editor.forget()
                    self.results.filter.clear()
                    self.shapes.empty_for(load_op(event.setup.op))
                    self.selectors.resume(event)
                    if event.settings.get("space") == "wide":
                        self.plot.show_search()
                self._baselines.retry()
                if not self.sessions.recalled or SetupKey.of(event.setup) == self.selectors.setup_key:
                    self.selectors.adopt(event)
                else:  # the user has moved on
                    self.refresh()
            case events.Planned(plans) if self._replaying:
                if not self.shapes.model.problems:
                    self.selectors.adopt_dtype(plans[0].problem.dtype)
                self.shapes.model.add([(plan.problem, plan.calls) for plan in plans])
            case events.Notice(message):
                self.banner.add(message)
            case events.Previewed() | events.Exported():
                self._exporting = False
                self.dialogs["export"].take(event)
            case events.Failed() if self._exporting:
                self._exporting = False
                self.dialogs["export"].take(event)
            case _:
                if isinstance(event, events.Failed):
                    self._opening = None
                self.sweeps.take(event)
