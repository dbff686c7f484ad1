"""The two ways to do slow work without freezing the window: `IdleTask` on its thread, and `Background` off it."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar
from weakref import WeakSet

from PySide6.QtCore import SIGNAL, QCoreApplication, QEvent, QObject, Qt, QTimer, Signal
from shiboken6 import isValid

from engine.core.errors import UserError

T = TypeVar("T")
# Long work as a generator. It yields None where it may be interrupted, or a function to run in the background, whose
# result is sent back to it.
Steps = Generator[Callable[[], Any] | None, Any, T]
SLICE_S = 0.006  # the longest that idle work should hold the window's thread
_REPAINT_S = 0.002  # of CPU time; more than this between two slices was a repaint or user input


def advance(steps: Iterator[object]) -> bool:
    """Take as many steps as fit in one slice, and return whether they have ended."""
    deadline = time.perf_counter() + SLICE_S
    return all(time.perf_counter() < deadline for _ in steps)


class Background(QObject):
    """A thread that runs jobs in order, and hands each result to the window's thread. No job may touch a widget."""

    reported = Signal(str)  # a job's progress message
    _ended = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.closing = False
        self._jobs = 0  # whose result has not been handed back yet
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="background")
        self._ended.connect(self._hand_back, Qt.ConnectionType.QueuedConnection)
        scheduler().tasks.add(self)

    @property
    def pending(self) -> bool:
        return self._jobs > 0 and not self.closing

    def run(self, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[UserError], object]) -> None:
        def job() -> None:
            try:
                self._ended.emit(partial(done, work()))
            except UserError as error:
                self._ended.emit(partial(failed, error))
            except Exception as error:
                traceback.print_exc()
                self._ended.emit(partial(failed, UserError(f"Unexpected error: {error!r}")))

        if not self.closing:
            self._jobs += 1
            self._thread.submit(job)

    def report(self, message: str) -> None:
        """Show a job's progress, such as a download's. The job ends here if the window is closing."""
        if self.closing:
            raise UserError("the window was closed")
        self.reported.emit(message)

    def stop(self) -> None:
        """Drop the queued jobs, and wait for the running one, which may be writing one of the user's files."""
        self.closing = True
        self._thread.shutdown(cancel_futures=True)

    def _hand_back(self, function: Callable[[], object]) -> None:
        self._jobs -= 1
        if not self.closing:
            function()
            scheduler().signal_if_idle()


class IdleTask(QObject):
    """Work on the window's thread, in short slices. `start` schedules a call of `work`, and `run` does long work.

    A task that polls gives `has_work`, so that its waiting does not keep the window from counting as idle.
    """

    def __init__(
        self, parent: QObject, work: Callable[[], object] = lambda: None, has_work: Callable[[], bool] = lambda: True
    ) -> None:
        super().__init__(parent)
        self._work, self._has_work = work, has_work
        self._jobs: deque[Steps[None]] = deque()
        self._reply: object = None  # from the background, for the first job
        self._deadline = 0.0
        self._background = Background(self)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.start)
        scheduler().tasks.add(self)

    @property
    def pending(self) -> bool:
        return bool(self._jobs or self._timer.isActive() or self in scheduler().due) and self._has_work()

    def start(self, after_ms: int = 0) -> None:
        """A new delay replaces the last one, unless the task is already due."""
        if self in scheduler().due:
            return
        if after_ms:
            self._timer.start(after_ms)
        else:
            self._timer.stop()
            scheduler().add(self)

    def run(self, steps: Steps[None]) -> None:
        """Jobs run in order. A short one has ended by the time that this returns."""
        self._jobs.append(steps)
        if len(self._jobs) == 1:
            self.run_slice()

    def make_room(self) -> Steps[None]:
        """For a job to `yield from` before a costly step: wait for a new slice if half of this one is used."""
        if time.perf_counter() > self._deadline - SLICE_S / 2:
            self._deadline = 0.0
            yield None

    def stop(self) -> None:
        self._jobs, self._reply = deque(), None
        self._timer.stop()
        if self in scheduler().due:
            scheduler().due.remove(self)

    def run_slice(self) -> None:
        if not (jobs := self._jobs):
            self._work()
            return
        reply, self._reply, self._deadline = self._reply, None, time.perf_counter() + SLICE_S
        job, ended = None, True  # also if it raises, or it would hold up every later job
        try:
            job = jobs[0].throw(reply) if isinstance(reply, UserError) else jobs[0].send(reply)
            while job is None and jobs is self._jobs and time.perf_counter() < self._deadline:
                job = next(jobs[0])
            ended = False
        except StopIteration:
            pass
        finally:
            if ended:
                jobs.popleft()
            if job:
                self._background.run(job, partial(self._resume, jobs), partial(self._resume, jobs))
            elif jobs:
                self._resume(jobs, None)

    def _resume(self, jobs: deque[Steps[None]], reply: object) -> None:
        if jobs is self._jobs:  # else they were stopped
            self._reply = reply
            self.start()


class Scheduler(QObject):
    """Runs the idle tasks that are due, one slice at a time, so that input and repaints get in between them."""

    idle = Signal()  # some work has ended, and no other is pending

    def __init__(self) -> None:
        super().__init__(QCoreApplication.instance())
        self.tasks: WeakSet[IdleTask | Background] = WeakSet()
        self.due: deque[IdleTask] = deque()
        self._waited_from: float | None = None  # in the thread's CPU time; None once the wait has been extended
        self._timer = QTimer(self, singleShot=True, interval=1)
        self._timer.timeout.connect(self._run_next)

    @property
    def is_idle(self) -> bool:
        return not any(isValid(task) and task.pending for task in self.tasks)

    def add(self, task: IdleTask) -> None:
        self.due.append(task)
        if not self._timer.isActive():
            self._wait()

    def signal_if_idle(self) -> None:
        if self.receivers(SIGNAL("idle()")) and self.is_idle:
            self.idle.emit()

    def _wait(self) -> None:
        self._waited_from = time.thread_time()
        self._timer.start()

    def _run_next(self) -> None:
        """After a repaint the user goes first, but only once, so that a busy window still gets its work done."""
        QCoreApplication.sendPostedEvents(None, QEvent.Type.UpdateRequest)  # or a due repaint would follow the slice
        if self._waited_from is not None and time.thread_time() - self._waited_from > _REPAINT_S:
            self._waited_from = None
            self._timer.start()
        elif self.due:
            try:
                if isValid(task := self.due.popleft()):  # its window may be gone
                    task.run_slice()
            finally:
                if self.due:
                    self._wait()
            self.signal_if_idle()


scheduler = cache(Scheduler)
