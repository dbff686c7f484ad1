"""The thread that hosts the engine, and the queue through which its events reach the window."""

import threading
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from PySide6.QtCore import QThread

from engine.core.commands import Command, Quit
from engine.core.events import Edited, Event, Failed, Finished, Planned, Recorded

_PIECE = 250  # plans or results in one queued event, so that taking in a whole session can be spread over frames
_TURN_S = 0.25  # the longest that the engine waits for the window to take in a piece


class EngineLike(Protocol):
    """What the window needs of an engine. Tests supply their own."""

    def post(self, command: Command) -> None: ...

    def serve(self) -> None: ...


MakeEngine = Callable[[Callable[[Event], None]], EngineLike]


class EngineThread(QThread):
    """The engine's thread. Its events wait in `events`, as a signal for each would flood the event loop."""

    def __init__(self, make_engine: MakeEngine) -> None:
        super().__init__()
        self.events: deque[Event] = deque()
        self.taken = threading.Event()  # clear while the engine waits for the window
        self.taken.set()
        self._engine = make_engine(self._queue)

    def post(self, command: Command) -> None:
        self._engine.post(command)

    def close(self) -> None:
        if self.isRunning():
            self.requestInterruption()
            self.post(Quit())
            self.wait()

    def run(self) -> None:
        try:
            self._engine.serve()
        except Exception as error:
            traceback.print_exc()
            self._queue(Failed(f"The engine has ended, so restart CK Workbench. The cause: {error!r}"))
            self._queue(Finished(stopped=True))

    def _queue(self, event: Event) -> None:
        if isinstance(event, Recorded):
            self.events.extend(
                replace(event, results=event.results[at : at + _PIECE]) for at in range(0, len(event.results), _PIECE)
            )
        elif isinstance(event, Planned):
            self.events.extend(
                replace(event, plans=event.plans[at : at + _PIECE]) for at in range(0, len(event.plans), _PIECE)
            )
        else:
            self.events.append(event)
            if isinstance(event, Edited) and len(self.events) % _PIECE == 0:
                self._give_way()
            return
        if len(event.results if isinstance(event, Recorded) else event.plans) >= _PIECE:
            self._give_way()

    def _give_way(self) -> None:
        """Let the window catch up during a replay or a long edit: competing for the GIL slows every repaint."""
        if QThread.currentThread() is self and not self.isInterruptionRequested():
            self.taken.clear()
            self.taken.wait(_TURN_S)
