"""Builds and emulates given calls in this machine's workers, with no plan and no session."""

import queue
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.events import Preparing
from engine.core.location import HERE
from engine.core.model import Candidate, Case, Result, Status
from engine.devices.batch import Entry, Measure
from engine.workers import jobs
from engine.workers.pool import Pool
from engine.workers.worker import Message, Worker

_TICK_S = 0.2


class Trial(NamedTuple):
    """One candidate to try in some cases, in order, until it fails."""

    options: Options  # settled
    candidate: Candidate
    cases: tuple[Case, ...]


class Failure(NamedTuple):
    """The case in which a trial failed, and how."""

    case: Case
    built: bool
    status: Status
    reason: str


def run_trials(
    trials: Sequence[Trial], report: Callable[[str], None], stopped: Callable[[], bool]
) -> Iterator[tuple[Trial, Failure | None]]:
    """Yield each trial as it ends. A worker that crashes or hangs costs only the trial that it had."""
    inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
    waiting, ended = deque(trials), deque[tuple[Trial, Failure | None]]()

    def build(worker: Worker, trial: Trial, number: int) -> None:
        if number == len(trial.cases):
            ended.append((trial, None))
        else:
            start(worker, trial, number, jobs.Build(trial.options, ((trial.cases[number], trial.candidate),)))

    def start(worker: Worker, trial: Trial, number: int, job: jobs.Job) -> None:
        worker.start(job, partial(hear, worker, trial, number, isinstance(job, Measure), []), trial.options.timeout_s)

    def hear(worker: Worker, trial: Trial, number: int, built: bool, said: list[jobs.Reply], reply: jobs.Reply) -> None:
        case = trial.cases[number]
        match reply, said[-1] if said else None:
            case Preparing(message), _:
                report(message)
            case jobs.SetupError(reason), _:
                raise UserError(reason)
            case jobs.Done(), jobs.Builds([(Status.OK, artefact)]):
                start(worker, trial, number, Measure(trial.options, case, (Entry(trial.candidate, artefact),), False))
            case jobs.Done(), Result(status=Status.OK):
                build(worker, trial, number + 1)
            case jobs.Done(), jobs.Missing():
                raise UserError("a kernel left the cache just after it was built: is something clearing the cache?")
            case (jobs.Died(status, reason), _) | (
                jobs.Done(),
                jobs.Builds([(status, reason)]) | Result(status=status, reason=reason),
            ):
                ended.append((trial, Failure(case, built, status, reason)))
            case _:
                said.append(reply)

    with closing(Pool(HERE, inbox.put)) as pool:
        workers = pool.measurers(pool.link.capacity.emulators)
        while not stopped() and (waiting or not all(worker.idle for worker in workers)):
            for worker in workers:
                if worker.idle and waiting:
                    build(worker, waiting.popleft(), 0)
                worker.check_timeout()
            with suppress(queue.Empty):
                message = inbox.get(timeout=_TICK_S)
                message.worker.deliver(message)
            while ended:
                yield ended.popleft()
