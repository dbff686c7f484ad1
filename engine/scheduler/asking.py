"""The jobs that get workers ready, and those that the work cannot go on without."""

from collections.abc import Callable
from typing import Any

from engine.core.errors import UserError
from engine.core.events import Notice, Preparing
from engine.workers import jobs
from engine.workers.pool import Pool
from engine.workers.worker import Worker

_SETUP_TIMEOUT_S = 1800
_MOST_WARMED = 16  # builders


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

    worker.start(job, on_reply, _SETUP_TIMEOUT_S)


def warm_up(pool: Pool, op: str) -> None:
    """Start the builders while the primary worker imports torch, which takes seconds."""
    for builder in pool.builders()[:-1][:_MOST_WARMED]:
        builder.start(jobs.WarmUp(op), lambda _: None, _SETUP_TIMEOUT_S)
