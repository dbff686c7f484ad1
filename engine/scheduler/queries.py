"""Queries that a worker answers even during a sweep: which GPUs there are, a kernel's code, and a sweep's cost."""

from collections.abc import Callable
from contextlib import suppress

from engine.core import commands, events
from engine.core.commands import Options, Query
from engine.core.errors import UserError
from engine.core.location import Location
from engine.ops import load_op
from engine.session.recorder import Recorder
from engine.workers import jobs
from engine.workers.pool import Pool
from engine.workers.worker import Worker

_TIMEOUT_S = 180


class Queries:
    """Runs queries one at a time. Of those that wait, only the latest of each kind is answered."""

    def __init__(self) -> None:
        self._waiting: dict[type, tuple[Query, Options]] = {}

    def add(self, query: Query, options: Options) -> None:
        self._waiting[type(query)] = query, options

    def advance(self, pool_at: Callable[[Location], Pool], recorder: Recorder) -> None:
        for query, options in list(self._waiting.values()):
            if (worker := pool_at(options.location).query_worker).idle:
                del self._waiting[type(query)]
                try:
                    self._start(query, options, worker, recorder)
                except UserError as error:
                    recorder.emit(_failure(query, str(error)))

    def _start(self, query: Query, options: Options, worker: Worker, recorder: Recorder) -> None:
        def on_reply(reply: jobs.Reply) -> None:
            if isinstance(reply, jobs.Disconnected):
                self._waiting.setdefault(type(query), (query, options))
            elif isinstance(reply, jobs.Died | jobs.SetupError):
                recorder.emit(_failure(query, reply.reason))
            elif isinstance(reply, events.Answer):
                recorder.emit(reply)
                if isinstance(reply, events.GpuFound):
                    worker.kill()  # it may have a hold on the GPU

        worker.start(_job(query, recorder), on_reply, _TIMEOUT_S)


def _job(query: Query, recorder: Recorder) -> jobs.Job:
    if not isinstance(query, commands.EstimateCost):
        return query
    problems = list(dict.fromkeys(query.problems))
    sample = problems[:: -(-len(problems) // jobs.FORECAST_SAMPLE) or 1]
    options, known = query.options, 0
    with suppress(UserError):  # the session has no results
        board = recorder.board_of(options.op)
        setup = board.setup
        if options.device in (None, setup.device) and options.target in (None, setup.target):
            known = sum(len(board.results(problem)) for problem in problems)
    axis = load_op(options.op).dynamic_axis
    whole, sampled = ({each.resized(**{axis: 1}) if axis else each for each in some} for some in (problems, sample))
    layers_each = len(whole) / max(1, len(sampled))
    return jobs.EstimateCost(options, tuple(sample), len(problems), known, query.number, layers_each)


def _failure(query: Query, reason: str) -> events.Event:
    if isinstance(query, commands.FindGpu):
        return events.GpuFound(None, (), query.options.location, reason)
    if isinstance(query, commands.Inspect):
        return events.Inspected(query.artefact, None, reason)
    return events.Forecast(number=query.number, error=reason)
