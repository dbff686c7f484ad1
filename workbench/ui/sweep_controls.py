"""The work in hand: starting, pausing and stopping it, and showing how it goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from engine import events
from engine.commands import FindGpu, Pause, Resume, Stop, Sweep
from engine.errors import UserError
from engine.model import Problem
from workbench.ui import sessions
from workbench.ui.command_text import sweep_command
from workbench.ui.support import theme
from workbench.ui.support.background import Background
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import button, copy_text, icon_button, tool_icon

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PAUSE = "Pause: start nothing new until you resume (F6)"


class Sweeps:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._background = Background(window)
        self.busy = False
        self.paused = False
        self._failed = False
        self._waits = False  # for the search for a GPU to end, or for shapes to be read
        self._words = ""  # for the edit that the work is for
        self._then: Callable[[], None] | None = None  # what follows the sweep in hand
        self.sweep_button = button("Sweep", "", self.sweep)
        self.sweep_button.setObjectName("primary")
        self.sweep_button.setIcon(theme.icon("sweep"))
        self.pause_button = icon_button("pause", _PAUSE, lambda: window.post(Resume() if self.paused else Pause()))
        self.stop_button = icon_button("stop", "Stop, and keep every result so far (Shift+F5)", self._stop)

    def sweep(self, anew: Sequence[Problem] = (), then: Callable[[], None] | None = None) -> None:
        """With `anew`, those problems in a new session. `then` follows if the sweep runs to its end."""
        window = self._window
        place, shapes = window.selectors.place, window.shapes.model
        self._then = then
        if (focus := window.focusWidget()) is self.sweep_button or window.selectors.isAncestorOf(focus or window):
            window.results.table.setFocus()  # or Qt would pass the keyboard to whichever control stays enabled
        self._set_busy(True)
        self._waits = place.device is None or (shapes.working and not anew)
        window.banner.clear()
        window.results.banner.clear()
        if self._waits:
            window.status.show_step("Reading the shapes…" if place.device else "Looking for a GPU…")
        elif obstacle := place.obstacle or ("" if anew or shapes.problems else "There are no shapes to sweep."):
            self.take(events.Failed(obstacle))
            self.take(events.Finished(stopped=False))
        else:
            try:
                if session := window.sessions.to_sweep(place, bool(anew)):
                    window.post(session)
            except UserError as error:
                window.banner.say("error", str(error))
            window.post(Sweep(tuple(anew or shapes.problems), window.selectors.options(), shapes.listed.calls.copy()))

    def go_on(self) -> None:
        """Something that a sweep may be waiting for has happened."""
        if self._waits:
            self.sweep()

    def find_gpu(self) -> None:
        selectors = self._window.selectors
        if selectors.site.has_workers:
            self._window.post(FindGpu(selectors.options()))
        else:
            selectors.gpu_found(events.GpuFound(None, place=selectors.options().place))

    def begin_edit(self, words: str) -> None:
        """The engine answers with `Finished`, once the rows have what they lack."""
        if not self.busy:
            self._window.banner.clear()
            self._set_busy(True)
            self._words = words

    def copy_command(self) -> None:
        window = self._window
        op, options, listed = window.selectors.op, window.selectors.options(), window.shapes.model.listed
        problems, calls = (None, {}) if listed.examples else (listed.problems.copy(), listed.calls.copy())
        dtype = listed.dtype if listed.dtype != op.dtypes[0] else None
        estimates = window.results.allow_estimates.isChecked()

        def done(text: str) -> None:
            copy_text(text)
            details = text.splitlines()[:1]
            if op.split_k_by_default and not options.split_k:
                details.append(f"The command line always tries split-K for {op.name}.")
            window.banner.say("good", "This command is on the clipboard.", details)

        self._background.run(
            lambda: sweep_command(options, problems, calls, dtype, estimates, sessions.folder().parent / "shapes"),
            done,
            lambda error: window.banner.say("error", str(error)),
        )

    def take(self, event: events.Event) -> None:
        window = self._window
        match event:
            case events.Preparing(message):
                self._set_busy(True)
                window.status.show_step(message)
            case events.Progress():
                self._set_busy(True)
                window.status.show_progress(event)
            case events.Paused(paused):
                self._show_pause(paused)
            case events.Failed(message):
                self._failed = True
                window.banner.say("error", message)
            case events.Finished(stopped) if self.busy:
                self._show_pause(False)
                window.status.end("Failed" if self._failed else "Stopped" if stopped else "Done", self._words)
                self._set_busy(False)
                window.results.model.rearrange()
                then, self._then = self._then, None
                if then and not (stopped or self._failed):
                    then()

    def _stop(self) -> None:
        if self._waits:
            self._waits = False
            self.take(events.Finished(stopped=True))
        else:
            self._window.post(Stop())

    def _show_pause(self, paused: bool) -> None:
        self.paused = paused
        self.pause_button.setIcon(tool_icon("resume" if paused else "pause"))
        self.pause_button.setToolTip(tooltip("Resume (F6)" if paused else _PAUSE))
        self._window.menus.pause.setText("&Resume" if paused else "&Pause")
        self._window.status.show_pause(paused)

    def _set_busy(self, busy: bool) -> None:
        if busy != self.busy:
            self.busy = busy
            if busy:
                self._failed, self._words = False, ""
                self._window.status.begin()
            self._window.selectors.set_busy(busy)
            self._window.refresh()
