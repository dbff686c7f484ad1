"""Slow work on a thread of its own, with its outcome handed back on the window's."""

import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from engine.errors import UserError

T = TypeVar("T")


class Background(QObject):
    """Jobs run one at a time, in order. None may touch a widget."""

    reported = Signal(str)  # a job may emit this
    _ended = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.closing = False
        self.jobs = 0  # whose outcome has not been handed back yet
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="background")
        self._ended.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def run(self, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[UserError], object]) -> None:
        def job() -> None:
            try:
                self._ended.emit(partial(done, work()))
            except UserError as error:
                self._ended.emit(partial(failed, error))
            except Exception as error:
                traceback.print_exc()
                self._ended.emit(partial(failed, UserError(f"That went wrong unexpectedly: {error!r}")))

        if not self.closing:
            self.jobs += 1
            self._thread.submit(job)

    def report(self, message: str) -> None:
        """For a job that can be given up at this point, such as a download. It ends there if the window is closing."""
        if self.closing:
            raise UserError("the window was closed")
        self.reported.emit(message)

    def stop(self) -> None:
        """Wait for the job in hand, which may be writing one of the user's files."""
        self.closing = True
        self._thread.shutdown(cancel_futures=True)

    def _call(self, function: Callable[[], object]) -> None:
        self.jobs -= 1
        if not self.closing:
            function()
