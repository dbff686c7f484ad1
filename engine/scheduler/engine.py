"""The engine: takes commands, coordinates the workers and emits events, all on the one thread that calls `serve`."""

import queue
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from engine.core import commands, events
from engine.core.commands import Command, Options
from engine.core.errors import UserError
from engine.core.location import Location
from engine.core.model import Problem
from engine.estimator.history import remember
from engine.export.writers import export
from engine.scheduler.queries import Queries
from engine.scheduler.sweep import SweepRun
from engine.search.planner import Planner
from engine.session.leaderboard import Leaderboard
from engine.session.recorder import Recorder
from engine.workers.pool import Pool
from engine.workers.worker import Message

_TICK_S = 0.2
_MESSAGES_A_TICK = 500


class Engine:
    """Carries out the commands that are posted to it, and reports through `emit`."""

    def __init__(self, emit: Callable[[events.Event], None], open_pool: Callable[..., Pool] = Pool) -> None:
        self._emit, self._open_pool = emit, open_pool
        self._inbox: queue.SimpleQueue[Command | Message] = queue.SimpleQueue()
        self._options = Options()  # of the last sweep
        self._run: SweepRun | None = None
        self._queries = Queries()
        self._pools: dict[Location, Pool] = {}
        self._serving, self._progress_at = True, 0.0
        self._unwritable = False  # the session cannot be written, and the user has been told

    def post(self, command: Command) -> None:
        """Queue a command. Safe from any thread, and from a signal handler."""
        self._inbox.put(command)

    def serve(self) -> None:
        """Handle commands and workers' messages until `Quit`."""
        with closing(self):
            while self._serving:
                for item in takewhile(lambda _: self._serving, self._arrivals()):
                    self.step(item)
                self.step(None)

    def step(self, item: Command | Message | None) -> None:
        """Handle one item or, for None, schedule more work. A failure ends the sweep, unless it is a command's."""
        try:
            if item is None:
                self._tick()
            elif isinstance(item, Message):
                item.worker.deliver(item)
            else:
                self._execute(item)
        except UserError as error:
            self._emit(events.Failed(str(error)))
            if self._run and not isinstance(item, Command):
                self._end_run(stopped=True)
            elif not self._run and isinstance(item, commands.Work):
                self._emit(events.Finished(stopped=True))

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()
        self._recorder.close()

    @property
    def busy(self) -> bool:
        return self._run is not None

    @property
    def board(self) -> Leaderboard:
        """The results so far, for a consumer on the engine's own thread, such as the command line."""
        return self._recorder.board

    @cached_property
    def _recorder(self) -> Recorder:  # made late, as SQLite ties a connection to the thread that opens it
        return Recorder(self._emit)

    def _arrivals(self) -> list[Command | Message]:
        items: list[Command | Message] = []
        with suppress(queue.Empty):
            while len(items) < _MESSAGES_A_TICK:
                items.append(self._inbox.get(block=not items, timeout=_TICK_S))
        return items

    def _tick(self) -> None:
        self._queries.advance(self._pool, self._recorder)
        for location, pool in list(self._pools.items()):
            for worker in pool.all:
                worker.check_timeout()
            in_use = not pool.query_worker.idle or (self._run and self._run.pool is pool)
            if not in_use and (location.ray or location != self._options.location):  # others want a cluster's GPUs
                self._pools.pop(location).close()
        if self._run:
            self._run.advance()
        self._commit()
        if run := self._run:
            if (run.finished or time.monotonic() - self._progress_at >= _TICK_S) and (progress := run.progress()):
                self._progress_at = time.monotonic()
                self._emit(progress)
            if run.finished:
                self._end_run(stopped=False)

    def _commit(self) -> None:
        try:
            self._recorder.commit()
            self._unwritable = False
        except UserError:
            told, self._unwritable = self._unwritable, True
            if self._run or not told:
                raise

    def _execute(self, command: Command) -> None:
        match command:
            case commands.FindGpu(options):
                self._options = replace(self._options, **{name: getattr(options, name) for name in commands.WHERE})
                self._queries.add(command, options)
            case commands.EstimateCost(_, options):
                self._queries.add(command, options)
            case commands.Inspect():
                self._queries.add(command, self._options)
            case commands.UseSession(path, copy_of):
                self._require_idle()
                self._recorder.use(path, copy_of)
            case commands.SaveSessionAs(path):
                self._recorder.save_as(path)
            case commands.Sweep(_, options):
                self._require_idle()
                self._run, self._options = SweepRun(command, self._recorder, self._pool(options.location)), options
            case commands.Edit(edits):
                self._require_swept(problems := tuple(edit.problem for edit in edits))
                for edit in edits:
                    self._recorder.record(edit)
                self._complete(problems)
            case commands.Remeasure(problems):
                self._require_swept(problems)
                self._complete(problems, time_again=True)
            case commands.Pause() | commands.Resume():
                if self._run:
                    self._run.stopwatch.pause(isinstance(command, commands.Pause))
                self._emit(events.Paused(bool(self._run and self._run.stopwatch.paused)))
            case commands.Export(path, allow_estimates, wanted, export_options):
                plans = self.board.plans
                swept = [problem for problem in (plans if wanted is None else wanted) if problem in plans]
                done = export(self.board, swept, path, allow_estimates, export_options)
                self._emit(events.Previewed(done) if export_options.preview else done)
            case commands.Stop() | commands.Quit():
                self._serving = self._serving and not isinstance(command, commands.Quit)
                if self._run:
                    self._end_run(stopped=True)

    def _pool(self, location: Location) -> Pool:
        if location not in self._pools:
            self._pools[location] = self._open_pool(location, self._inbox.put)
        return self._pools[location]

    def _require_idle(self) -> None:
        if self._run:
            raise UserError("a sweep is running: stop it first")

    def _require_swept(self, problems: Sequence[Problem]) -> None:
        if unknown := [problem for problem in problems if problem not in self.board.plans]:
            raise UserError(f"{unknown[0]} has not been swept yet")

    def _lacks_work(self, problem: Problem) -> bool:
        planner = Planner(self.board, self._options, (), search=False)
        rows = map(self.board.row, self.board.group(problem))
        return any((row.candidate and not row.result) or planner.follow_ups(row.problem) for row in rows)

    def _complete(self, problems: Sequence[Problem], time_again: bool = False) -> None:
        """Build, verify and time whatever these problems' rows lack, in the current run or in a new one."""
        if not self._run and (lacking := tuple(each for each in problems if time_again or self._lacks_work(each))):
            setup = self.board.setup
            swept_with: dict[str, Any] = {**self.board.started.settings}
            options = replace(self._options, **{name: swept_with[name] for name in {"warmup", "iters"} & {*swept_with}})
            options = replace(options, op=setup.op, err_ratio=setup.err_ratio, bias=self.board.bias)
            options = replace(options, space="list", budget_s=0.0, instances=(), only="")
            options = options.settled(setup.device, setup.target)
            self._run = SweepRun(commands.Sweep(lacking, options), self._recorder, self._pool(options.location), setup)
        if self._run:
            self._run.revisit(problems, time_again)
        else:
            self._emit(events.Finished(stopped=False))

    def _end_run(self, stopped: bool) -> None:
        run, self._run = self._run, None
        assert run
        run.pool.interrupt()
        self._emit(events.Finished(stopped))
        if run.measured:
            remember(self.board.setup, run.measured)
