"""Idle tasks, background jobs, and the signal that both have ended."""

import threading
import time

import pytest
from PySide6.QtCore import QObject, QTimer

from engine.core.errors import UserError
from workbench.ui.support.tasks import SLICE_S, IdleTask, scheduler


@pytest.fixture
def parent(qapp):
    made = QObject()
    yield made
    made.deleteLater()


def until_idle(qtbot):
    qtbot.waitSignal(scheduler().idle, timeout=60_000).wait()


def test_tasks_that_are_due_together_let_events_in_between(qtbot, parent):
    order = []

    def work(name):
        order.append(name)
        QTimer.singleShot(0, lambda: order.append("event"))

    tasks = [IdleTask(parent, lambda name=name: work(name)) for name in "abc"]
    for task in (*tasks, tasks[0]):
        task.start()
    tasks[1].stop()
    until_idle(qtbot)
    assert order[:3] == ["a", "event", "c"] and not any(task.pending for task in tasks)


def test_long_jobs_run_in_order_a_slice_at_a_time(qtbot, parent):
    task, done = IdleTask(parent), []

    def steps(name):
        for step in range(2):
            done.append(f"{name}{step}")
            time.sleep(SLICE_S)
            yield None

    task.run(steps("a"))
    task.run(steps("b"))
    assert done == ["a0"] and not scheduler().is_idle
    until_idle(qtbot)
    assert done == ["a0", "a1", "b0", "b1"]


def test_a_job_gets_a_background_result_or_its_error_unless_it_was_stopped(qtbot, parent):
    task, got = IdleTask(parent), []

    def fail():
        raise UserError("no such file")

    def steps():
        got.append((yield threading.current_thread) is threading.main_thread())
        try:
            yield fail
        except UserError as error:
            got.append(str(error))

    task.run(steps())
    task.stop()
    task.run(steps())
    until_idle(qtbot)
    assert got == [False, "no such file"]
