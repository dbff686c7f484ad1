"""The Sweep, Pause and Stop buttons, and the state of the running sweep."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from engine.core import events
from engine.core.commands import Command, Edit, FindGpu, Options, Pause, Resume, Stop, Sweep, Tune, UseSession
from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops import load_op
from engine.session.leaderboard import Leaderboard
from engine.workflows.sweep_request import require_reachable, sweep_request
from workbench.ui.command_text import sweep_command, tune_command
from workbench.ui.cost_preview import CostPreview
from workbench.ui.results.panel import ResultsPanel
from workbench.ui.sessions import SessionFiles
from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.line import Line
from workbench.ui.shapes.workload_list import WorkloadList
from workbench.ui.status_bar import StatusBar
from workbench.ui.support import theme
from workbench.ui.support.banner import Banner
from workbench.ui.support.settings import data_folder
from workbench.ui.support.tasks import IdleTask, Steps
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import button, copy_text, icon_button, row, tool_icon

_ALL_TUNED = (
    "Nothing here is untuned. To try to beat AITER's rows, select some and choose Edit > Sweep the selected rows."
)
_PAUSE = "Pause: start no new builds or runs until you resume (F6)"


class SweepControls(QWidget):
    """Starts, pauses and stops sweeps, and shows their progress in `status` and their errors in `banner`."""

    busy_changed = Signal()
    pause_changed = Signal(bool)

    def __init__(self, selectors: Selectors, results: ResultsPanel, post: Callable[[Command], None]) -> None:
        super().__init__()
        self._selectors, self._results, self._shapes, self._post = selectors, results, results.model.shapes, post
        self.sessions, self.status, self.banner = SessionFiles(), StatusBar(), Banner()
        self.cost_preview = CostPreview(selectors, results.model, post)
        self.busy = False
        self.watching = False  # another program is writing the session
        self._paused = self._failed = self._refused = False
        self._waits = False  # for the search for a GPU to end, or for shapes to be read
        self._only: Sequence[Line] = ()  # of a workload, if the user has picked the rows to sweep
        self._trial: tuple[Sequence[Problem], str] | None = None  # the problems and the tile, in a sweep of one tile
        self._edit = ""  # describes the edit that the engine is working on, if this is no sweep
        self._then: Callable[[], None] | None = None  # what follows the running sweep
        self._starter, self._copier = IdleTask(self), IdleTask(self)
        self.sweep_button = button("Sweep", "", self.sweep)
        self.sweep_button.setObjectName("primary")
        self.sweep_button.setIcon(theme.icon("sweep"))
        self.pause_button = icon_button("pause", _PAUSE, lambda: post(Resume() if self._paused else Pause()))
        self.stop_button = icon_button("stop", "Stop, and keep every result so far (Shift+F5)", self._stop)
        self.setLayout(row(self.sweep_button, self.pause_button, self.stop_button))
        self.cost_preview.changed.connect(lambda: self.status.show_cost(self.cost_preview.text))

    @property
    def obstacle(self) -> str:
        """Why Sweep has nothing to do, or cannot do it."""
        shapes, selectors = self._shapes, self._selectors
        if self.watching and self.sessions.holds(selectors.setup_key.of_session):
            return "Another program is writing this session. To sweep a copy, choose File > Save session as."
        if (error := selectors.setup_key.sweep_error) or shapes.working:
            return error
        if (workload := shapes.workload) is None:
            return "" if shapes.problems else "Add some shapes, then click Sweep."
        return "" if workload.untuned(*selectors.narrowing) or self._results.model.boards else _ALL_TUNED

    def sweep_lines(self, lines: Sequence[Line]) -> None:
        """Sweep these lines of the workload, tuned or not."""
        self._only = lines
        self.sweep()

    def try_tile(self, board: Leaderboard, problems: Sequence[Problem], tile: str) -> None:
        """Sweep these problems of the results that are shown, with this one of `Options.tiles`."""
        if self.busy:
            raise UserError("A sweep is running. Wait for it to end, or stop it.")
        if self._results.model.boards.get(board.setup.op) is not board:
            raise UserError("The results that this instance came from are no longer shown.")
        self._trial, workload = (problems, tile), self._shapes.workload
        lines = (Line.of(board.op, each) for each in problems)
        self.sweep_lines([each for each in lines if each in workload.audits] if workload else ())

    def sweep(self, anew: Sequence[Problem] = (), then: Callable[[], None] | None = None) -> None:
        """Sweep the listed shapes, or those of `anew` in a new session. `then` follows if the sweep completes."""
        key, shapes, focus = self._selectors.setup_key, self._shapes, self.window().focusWidget()
        self._then = then
        if focus is self.sweep_button or self._selectors.isAncestorOf(focus or self):
            self._results.table.setFocus()  # or Qt would pass the keyboard to whichever control stays enabled
        self._set_busy(True)
        self._waits = key.device is None or (shapes.working and not anew)
        self.banner.clear()
        self._results.banner.clear()
        if self._waits:
            self.status.show_step("Reading the shapes…" if key.device else "Looking for a GPU…")
        elif error := key.sweep_error or ("" if anew or shapes.listed.lines else "There are no shapes to sweep."):
            self._refuse(error)
        else:
            self._starter.run(self._start(tuple(anew or shapes.problems), bool(anew)))

    def retry_if_waiting(self) -> None:
        if self._waits:
            self.sweep()

    def find_gpu(self) -> None:
        selectors = self._selectors
        if selectors.location.has_workers:
            self._post(FindGpu(selectors.options()))
        else:
            selectors.gpu_found(events.GpuFound(None, location=selectors.options().location))

    def post_edit(self, command: Command, description: str) -> None:
        """The engine answers with `Finished`, once it has run whatever the edited rows still need."""
        self._results.banner.clear()
        if not self.busy:
            self.banner.clear()
            self._set_busy(True)
            self._edit = description
        if isinstance(command, Edit) and self._selectors.gpu_is_absent:
            command = replace(command, recorded=True)
        self._post(command)

    def copy_command(self) -> None:
        op, options, shapes = self._selectors.op, self._selectors.options(), self._shapes.shape_list
        if workload := self._shapes.workload:
            copy_text(text := tune_command(options, workload.origin.paths, workload.origin.tp, workload.origin.ep))
            self.banner.show_message("good", "This command is on the clipboard.", [text])
            return
        problems, calls = (None, {}) if shapes.examples else (shapes.problems.copy(), shapes.calls.copy())
        dtype = shapes.dtype if shapes.dtype != op.dtypes[0] else None
        estimates, folder = self._results.allow_estimates.isChecked(), data_folder() / "shapes"

        def steps() -> Steps[None]:
            try:
                text = yield partial(sweep_command, options, problems, calls, dtype, estimates, folder)
            except UserError as error:
                self.banner.show_message("error", str(error))
                return
            copy_text(text)
            details = text.splitlines()[:1]
            if op.split_k_by_default and not options.split_k:
                details.append(f"The command line always tries split-K for {op.name}.")
            self.banner.show_message("good", "This command is on the clipboard.", details)

        self._copier.run(steps())

    def take(self, event: events.Event) -> None:
        match event:
            case events.Forecast():
                self.cost_preview.take(event)
            case events.Preparing(message):
                self._set_busy(True)
                self.status.show_step(message)
            case events.Progress():
                self._set_busy(True)
                self.status.show_progress(event)
            case events.Paused(paused):
                self._show_pause(paused)
            case events.Failed(message):
                self._failed = True
                self.banner.show_message("error", message)
            case events.Refused(_, message):
                self._refused = bool(self._edit)
                self._results.banner.show_message("warning", message)
            case events.OpFailed(op, message):
                self.banner.add(f"{op} could not be swept: {message}")
                theme.set_tone(self.banner, "warning")
            case events.Finished(stopped) if self.busy and not self._starter.pending:  # else it is an edit's
                self._finish(stopped)

    def _start(self, problems: tuple[Problem, ...], anew: bool) -> Steps[None]:
        use: UseSession | None = None
        try:
            use = self.sessions.to_sweep(self._selectors.setup_key.of_session, anew)
        except UserError as error:  # the sweep still runs, with its results in memory
            self.banner.show_message("error", str(error))
        options, calls = self._selectors.options(), self._shapes.shape_list.calls.copy()
        if self._trial:
            problems, tile = tuple(self._trial[0]), self._trial[1]
            named = options.instances if options.device == "gpu" else ()
            options = replace(options, tiles=(tile,), space="list", budget_s=0.0, instances=named)
        request: Sweep | Tune
        try:
            if workload := self._shapes.workload:
                request = yield partial(
                    _tune_request, workload, options, self._selectors.chosen_err_ratio, self._wanted(workload)
                )
            else:
                request = yield partial(
                    sweep_request, problems, options, calls, use.path if use else self.sessions.path
                )
        except UserError as error:
            self._refuse(str(error))
            return
        if use:
            self._post(use)
        if options.budget_s or (options.space == "wide" and not self._shapes.workload):  # else each op has its own end
            self.status.expect_search(options.budget_s)
        self._post(request)

    def _wanted(self, workload: WorkloadList) -> Sequence[Line] | None:
        """None for all that is untuned or broken."""
        narrowing = self._selectors.narrowing
        return self._only or (workload.untuned(*narrowing) if any(narrowing) else None)

    def _refuse(self, reason: str) -> None:
        self.take(events.Failed(reason))
        self._finish(stopped=False)

    def _stop(self) -> None:
        if self._waits or self._starter.pending:
            self._waits = False
            self._starter.stop()
            self._finish(stopped=True)
        else:
            self._post(Stop())

    def _finish(self, stopped: bool) -> None:
        self._only, self._trial = (), None
        self._show_pause(False)
        outcome = "Not done" if self._refused else "Failed" if self._failed else "Stopped" if stopped else "Done"
        self.status.end(outcome, self._edit)
        self._set_busy(False)
        self._results.model.rearrange()
        then, self._then = self._then, None
        if then and not (stopped or self._failed):
            then()

    def _show_pause(self, paused: bool) -> None:
        self._paused = paused
        self.pause_button.setIcon(tool_icon("resume" if paused else "pause"))
        self.pause_button.setToolTip(tooltip("Resume (F6)" if paused else _PAUSE))
        self.status.show_pause(paused)
        self.pause_changed.emit(paused)

    def _set_busy(self, busy: bool) -> None:
        if busy != self.busy:
            self.busy = busy
            if busy:
                self._failed, self._refused, self._edit = False, False, ""
                self.status.begin()
            self._selectors.set_busy(busy)
            self._results.bar.set_busy(busy)
            self.busy_changed.emit()


def _tune_request(
    workload: WorkloadList, options: Options, err_ratio: float | None, lines: Sequence[Line] | None
) -> Tune:
    require_reachable(options)
    audits = workload.audits
    wholes = (line if line in audits else Line.of(load_op(line.op), line.problems[0]) for line in lines or ())
    return Tune(
        workload.workload, options, err_ratio, None if lines is None else frozenset(audits[e].entry for e in wholes)
    )
