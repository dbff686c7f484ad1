"""Giving a worker a job that the work cannot go on without."""

from collections.abc import Callable
from typing import Any

from engine.core.errors import UserError
from engine.core.events import Notice, Preparing
from engine.workers import jobs
from engine.workers.worker import Worker

SETUP_TIMEOUT_S = 1800


def ask(
    worker: Worker, job: jobs.Job, then: Callable[[list[Any]], None], emit: Callable[[Notice | Preparing], None]
) -> None:
    """Call `then` with the job's answers. A lost connection repeats the job, and a failure raises `UserError`."""
    answers: list[jobs.Reply] = []

    def on_reply(reply: jobs.Reply) -> None:
        if isinstance(reply, jobs.Died):
            raise UserError(f"the worker could not get ready: {reply.reason}")
        if isinstance(reply, jobs.SetupError):
            raise UserError(reply.reason)
        if isinstance(reply, jobs.Disconnected):
            emit(Notice(reply.reason))
            ask(worker, job, then, emit)
        elif isinstance(reply, Preparing):
            emit(reply)
        elif isinstance(reply, jobs.Done):
            then(answers)
        else:
            answers.append(reply)

    worker.start(job, on_reply, SETUP_TIMEOUT_S)
