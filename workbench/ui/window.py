"""The main window: it lays out the panels, sends their commands to the engine, and hands them its events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QDialog, QMainWindow, QVBoxLayout, QWidget

from engine.core import events
from engine.core.commands import Command, Export, ExportBundle, Options, Sweep, Tune, UseSession
from engine.core.errors import UserError
from engine.ops import NAMES, load_op
from engine.session.file import is_session
from engine.session.leaderboard import Leaderboard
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
from workbench.ui.sessions import SUFFIX, latest
from workbench.ui.setup.key import SetupKey
from workbench.ui.setup.selectors import ELSEWHERE, Selectors
from workbench.ui.setup.session_bar import SessionBar
from workbench.ui.shapes.input import ShapesInput
from workbench.ui.support import theme
from workbench.ui.support.settings import Settings
from workbench.ui.support.tasks import Background, IdleTask
from workbench.ui.support.text import shortened, tooltip
from workbench.ui.support.widgets import row
from workbench.ui.sweep_controls import SweepControls
from workbench.ui.workspace import Workspace

TITLE = "CK Workbench"
_CHANGED = "The shapes have changed since the sweep. Click Sweep, which keeps the results so far, and then Export."
_SWEEP_HINT = "Click Sweep to compile, verify and time the candidates of each shape."
_DROP_HINT = "Drop a server log, a profiler trace or a model's config.json here, or click Sweep to try these examples."
_UNSWEPT = "This shape has no results. Sweep takes what is untuned or broken, and Edit > Sweep the selected rows any."


class Window(QMainWindow):
    """Owns the panels and the engine's thread, and connects them."""

    def __init__(self, make_engine: MakeEngine, options: Options, dtype: str | None, recall_op: bool = False) -> None:
        QApplication.setStyle("Fusion")
        super().__init__()
        self.setWindowTitle(TITLE)
        self.setAcceptDrops(True)
        self._exporting = ""  # the name of the dialog that waits for the engine's answer
        self._opening: Path | None = None  # the session that was asked for
        self._replaying = False  # the shapes list is being filled from that session
        self._only_read = False  # the session was opened to be read, and has not been swept here since
        self._following = False  # so, now that its replay has ended, any sweep in it is another program's
        self.settings, self.session_bar = Settings(), SessionBar()
        if recall_op and (op := self.settings.text("Op")) in NAMES:
            options = replace(options, op=op)
        self.engine = EngineThread(make_engine)
        self.feed = EventFeed(self.engine, self)
        self.selectors = Selectors(options, dtype, self.settings)
        self.shapes, self.plot, self.inspector = ShapesInput(self.selectors, self), PlotPanel(), Inspector()
        self.results = ResultsPanel(self.shapes, self.selectors)
        self.panes = Panes(self.plot, self.inspector, self.results)
        self.sweeps = SweepControls(self.selectors, self.results, self.post)
        self.sessions, self.status, self.banner = self.sweeps.sessions, self.sweeps.status, self.sweeps.banner
        self.sweep_button, self.stop_button = self.sweeps.sweep_button, self.sweeps.stop_button
        self.editor = Editor(self.results.model, self.shapes, self.feed, self)
        self.rows = RowActions(self.results.table, self.results.model, self.editor, self.selectors, self.shapes)
        self._baselines, self._background = BaselineLookup(self.selectors), Background(self)
        self._selection = Selection(self.panes, self.shapes, self.selectors, self._baselines)
        parts = self.selectors, self.shapes, self.panes, self.sweeps, self.feed
        workspace = Workspace(
            *parts, post=self.post, open_files=self.open, begin_export=self._begin_export, inspect=self._selection.pick
        )
        self.dialogs = Dialogs(self, workspace)
        self.menus = Menus(workspace, self.dialogs, self.panes, self.rows, self.sweeps, self.settings)
        self.set_dark({"dark": True, "light": False}.get(self.settings.text("theme"), theme.desktop_is_dark()))
        self._lay_out()
        self._connect()
        self.refresh()

    @property
    def busy(self) -> bool:
        return self.sweeps.busy

    def start(self, file: Path | None, setup: int | None = None) -> None:
        self.show()
        self.activateWindow()
        self.engine.start()
        if file:
            self.open([file], setup)
        else:
            self.shapes.open_examples()
            self._offer_last_session()
        self.sweep_button.setFocus()
        self.sweeps.find_gpu()

    def post(self, command: Command) -> None:
        if isinstance(command, Export | ExportBundle):
            self._exporting = "export" if isinstance(command, Export) else "bundle"
        elif isinstance(command, Sweep | Tune | UseSession):
            self._only_read, self._following = isinstance(command, UseSession) and command.read_only, False
        self.engine.post(command)

    def open(self, paths: Sequence[Path], setup: int | None = None) -> None:
        """Open one session or file of measurements from AITER's tuner, or any number of files with shapes."""
        self.results.resume_button.hide()
        try:
            if self.busy and (self.shapes.model.workload or not all(path.suffix.lower() == ".csv" for path in paths)):
                raise UserError("Stop the sweep before opening a session or another workload.")
            if not any(path.suffix == SUFFIX or is_session(path) for path in paths):
                if len(paths) == 1 and paths[0].suffix.lower() == ".csv":
                    self._open_csv(paths[0])
                else:
                    self.shapes.open_files(paths)
            elif len(paths) > 1 or self.busy:
                raise UserError(
                    "Stop the sweep before opening a session." if self.busy else "Open a session by itself."
                )
            else:
                self._open_session(self.sessions.to_open(paths[0], setup))
        except UserError as error:
            self.banner.show_message("error", str(error))

    def set_dark(self, dark: bool) -> None:
        self.menus.dark.setChecked(dark)
        theme.apply(self, theme.DARK if dark else theme.LIGHT)
        self._selection.redraw()

    def refresh(self) -> None:
        """Update the controls to match the selectors. Results of any other op or device are hidden."""
        key, shapes, model = self.selectors.setup_key, self.shapes.model, self.results.model
        self._replaying &= not self.busy
        if (shown := self._boards_to_show(key)).keys() != model.boards.keys() or _replaces(shown, model.boards):
            if _replaces(shown, model.boards):
                self.editor.forget()
            self.results.banner.clear()
            model.set_boards(shown)
        if self.busy:
            self.results.resume_button.hide()
        self.status.show_device(key)
        self.session_bar.refresh([board.setup for board in shown.values()], self.busy)
        error = self.sweeps.obstacle
        self.sweep_button.setToolTip(tooltip(error or "Compile, verify and time the candidates of each shape (F5)"))
        hint = _UNSWEPT if shapes.workload else _DROP_HINT if shapes.shape_list.examples else _SWEEP_HINT
        self.plot.set_empty_text("This shape has no results yet." if self.busy else error or hint)
        for control in (self.sweep_button, self.menus.sweep):
            control.setEnabled(not (self.busy or error))
        for each in (self.stop_button, self.menus.stop, self.sweeps.pause_button, self.menus.pause):
            each.setEnabled(self.busy)
        self.results.show_table(self.selectors.tables.get(key.op))
        self.menus.save_as.setEnabled(bool(self.feed.boards or self.feed.boards.audit))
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
        layout.addLayout(row(self.selectors, gap, self.sweeps, self.results.export_button, stretch=gap))
        layout.addWidget(self.session_bar)
        layout.addWidget(self.banner)
        layout.addWidget(self.panes, 1)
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
        self.sweeps.busy_changed.connect(self._selection.redraw)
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
        self.results.bar.open_asked.connect(self.menus.ask_to_open)
        self.selectors.op_followed.connect(self.menus.refresh)
        self.rows.sweep_asked.connect(self.sweeps.sweep_lines)
        self.shapes.opened.connect(self.settings.note_file)
        self.shapes.switched.connect(self.editor.forget)
        self.shapes.switched.connect(self.results.filter.clear)
        self.shapes.switched.connect(lambda: self.status.note(""))
        self.results.export_asked.connect(self._begin_export)
        self.results.bundle_asked.connect(self._begin_bundle)
        self._selection.commanded.connect(self.post)
        self.editor.commanded.connect(self.sweeps.post_edit)
        self.editor.message.connect(self.results.banner.show_message)
        self.editor.noted.connect(self.status.note)
        self._selection.chosen.connect(self.editor.choose)
        self.inspector.duplicated.connect(lambda *focus: self.dialogs["duplicate"].duplicate(*focus))
        self.sweeps.busy_changed.connect(self.refresh)
        self.session_bar.chosen.connect(self._show_setup)
        self.menus.theme_picked.connect(self.set_dark)

    @property
    def _is_on_show(self) -> bool:
        """Whether the selectors are still those of the session's results."""
        return self.sessions.may_hold(self.selectors.setup_key.of_session)

    def _boards_to_show(self, key: SetupKey) -> dict[str, Leaderboard]:
        boards = self.feed.boards
        if key.workload:
            own = self.sessions.holds(key.of_session)
            return {
                op: b
                for op, b in boards.items()
                if own and (b.setup.device, b.setup.target) == (key.device, key.target)
            }
        return {op: board for op, board in boards.items() if SetupKey.of(board.setup) == key and not boards.audit}

    def _offer_last_session(self) -> None:
        if path := latest(self.settings.files()):
            offer = self.results.resume_button
            offer.setText(f"Reopen {shortened(path.stem, 44)}".replace("&", "&&"))
            offer.setToolTip(tooltip(f"Go on with your last session, {path}"))
            offer.clicked.connect(lambda: self.open([path]))
            offer.show()

    def _open_session(self, command: UseSession) -> None:
        self._opening = command.path
        self.banner.clear()
        self.post(command)

    def _show_setup(self, number: int) -> None:
        if self.sessions.path:
            self._open_session(UseSession(self.sessions.path, setup=number, read_only=True))

    def _take_state(self, state: events.SessionState) -> None:
        self.session_bar.take(state)
        self.sweeps.watching, self._following = state.other_writer, self._only_read and not self._opening
        board = self.feed.board
        if len(state.setups) > 1 and (own := [each for each in state.setups if board and each.setup == board.setup]):
            self.sessions.shows(own[0])
        self.refresh()

    def _recall(self) -> None:
        if self._opening is None and (command := self.sessions.to_recall(self.selectors.setup_key.of_session)):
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

    def _begin_bundle(self) -> None:
        audit, workload = self.feed.boards.audit, self.shapes.model.workload
        if audit and workload and audit.workload.entries == workload.workload.entries:
            self.dialogs["bundle"].ask_where(workload.workload.name)
        else:
            self.results.banner.show_message("warning", _CHANGED)

    def _take_workload(self, audit: events.WorkloadAudited) -> None:
        if self._replaying:
            self.shapes.empty_for_workload()
        self.shapes.banner.clear()  # the table needs the room now, and the report repeats the notices
        key = replace(self.selectors.setup_key, device=audit.device, target=audit.target)
        if key.workload and (not self.sessions.recalled or self.sessions.holds(self.selectors.setup_key.of_session)):
            self.sessions.started(key.of_session)
            self.selectors.adopt_device(key, audit.device, audit.target)
            self.shapes.adopt(audit)

    def _take(self, event: events.Event) -> None:
        if self._following and isinstance(event, events.Record):
            self._replaying = self._is_on_show
            if not self._replaying:  # the user has moved on
                return
        match event:
            case events.SessionState():
                self._take_state(event)
            case events.GpuFound():
                self.selectors.gpu_found(event)
                if event.error and event.error in (error := self.selectors.setup_key.sweep_error):
                    self.banner.show_message("error", error, [f"To try again, choose Device > {ELSEWHERE}"])
                self.sweeps.retry_if_waiting()
            case events.SessionUsed(path, replay):
                asked = self._opening is not None or (self._following and self._is_on_show)  # or its file was replaced
                self.sessions.used(path, replay)
                self._following = self.sweeps.watching = False
                self.session_bar.forget()
                self.settings.note_file(path)
                self._replaying, self._opening = replay and asked, None
                self.status.note("Session opened" if replay else "Session saved")
                self.setWindowTitle(f"{path.name} – {TITLE}")
                self.refresh()
            case events.WorkloadAudited():
                self._take_workload(event)
            case events.Started() if self.feed.boards.audit:
                if self._replaying:
                    self.selectors.resume(event)
                    self.selectors.adopt(event)
                self._baselines.retry()
                self.selectors.changed.emit()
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
            case events.Planned(plans) if self._replaying and not self.feed.boards.audit:
                if not self.shapes.model.problems:
                    self.selectors.adopt_dtype(plans[0].problem.dtype)
                self.shapes.model.add([(plan.problem, plan.calls) for plan in plans])
            case events.Notice(message):
                self.banner.add(message)
            case events.Previewed() | events.Exported() | events.Bundled():
                self._exporting = ""
                self.dialogs["bundle" if isinstance(event, events.Bundled) else "export"].take(event)
            case events.Failed() if self._exporting:
                dialog, self._exporting = self._exporting, ""
                self.dialogs[dialog].take(event)
            case _:
                if isinstance(event, events.Failed):
                    self._opening = None
                self.sweeps.take(event)


def _replaces(new: Mapping[str, Leaderboard], old: Mapping[str, Leaderboard]) -> bool:
    return any(new.get(op) is not board for op, board in old.items())
