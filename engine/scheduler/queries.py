"""Questions that a worker answers beside any sweep: which GPUs there are, a kernel's code, and a forecast."""

from collections.abc import Callable
from dataclasses import replace

from engine.core import commands, events
from engine.core.commands import Options, Query
from engine.core.errors import UserError
from engine.core.location import Location
from engine.core.model import Problem
from engine.session.recorder import Recorder
from engine.workers import jobs
from engine.workers.pool import Pool
from engine.workers.worker import Worker

_TIMEOUT_S = 180


class Queries:
    """They take turns. Of those that wait, only the latest of each kind is answered."""

    def __init__(self) -> None:
        self._waiting: dict[type, tuple[Query, Options]] = {}

    def add(self, query: Query, options: Options) -> None:
        self._waiting[type(query)] = query, options

    def advance(self, pool_at: Callable[[Location], Pool], recorder: Recorder) -> None:
        for query, options in list(self._waiting.values()):
            if (scout := pool_at(options.location).scout).idle:
                del self._waiting[type(query)]
                try:
                    self._start(query, options, scout, recorder)
                except UserError as error:
                    recorder.emit(_failure(query, str(error)))

    def _start(self, query: Query, options: Options, scout: Worker, recorder: Recorder) -> None:
        def listen(reply: jobs.Reply) -> None:
            if isinstance(reply, jobs.Disconnected):
                self._waiting.setdefault(type(query), (query, options))
            elif isinstance(reply, jobs.Died | jobs.SetupError):
                recorder.emit(_failure(query, reply.reason))
            elif isinstance(reply, jobs.Detected):
                recorder.emit(events.GpuFound(next(iter(reply.gpus), None), reply.gpus, options.location))
                scout.kill()  # it may have a hold on the GPU
            elif isinstance(reply, events.Forecast):
                assert isinstance(query, commands.EstimateCost)
                recorder.emit(replace(reply, number=query.number))
            elif isinstance(reply, events.Inspected):
                recorder.emit(reply)

        scout.start(_job(query, recorder), listen, _TIMEOUT_S)


def _job(query: Query, recorder: Recorder) -> jobs.Job:
    if isinstance(query, commands.FindGpu):
        return jobs.Detect()
    if isinstance(query, commands.Inspect):
        return jobs.Inspect(query.artefact)
    problems = list(dict.fromkeys(query.problems))
    sample = problems[:: -(-len(problems) // jobs.FORESEEN) or 1]
    return jobs.EstimateCost(query.options, tuple(sample), len(problems), _known(recorder, query.options, problems))


def _known(recorder: Recorder, options: Options, problems: list[Problem]) -> int:
    try:
        board = recorder.board
    except UserError:
        return 0
    setup = board.setup
    alike = options.op == setup.op and options.device in (None, setup.device)
    return sum(len(board.results(p)) for p in problems) if alike and options.target in (None, setup.target) else 0


def _failure(query: Query, reason: str) -> events.Event:
    if isinstance(query, commands.FindGpu):
        return events.GpuFound(None, (), query.options.location, reason)
    if isinstance(query, commands.Inspect):
        return events.Inspected(query.artefact, None, reason)
    return events.Forecast(number=query.number, error=reason)
