"""The engine: takes commands, coordinates the workers and emits events, all on the one thread that calls `serve`."""

import queue
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from engine.core import commands, events
from engine.core.commands import Command, Options
from engine.core.errors import UserError
from engine.core.location import Location
from engine.core.model import Candidate, Problem
from engine.estimator.history import remember
from engine.export.writers import export
from engine.scheduler.queries import Queries
from engine.scheduler.sweep import SweepRun
from engine.search.planner import Planner
from engine.session.leaderboard import ChosenRow, Leaderboard
from engine.session.recorder import Recorder
from engine.workers.pool import Pool
from engine.workers.worker import Message

_TICK_S = 0.2
_MESSAGES_A_TICK = 500


class Engine:
    def __init__(self, emit: Callable[[events.Event], None]) -> None:
        self._emit = emit
        self._inbox: queue.SimpleQueue[Command | Message] = queue.SimpleQueue()
        self._options = Options()  # of the last sweep
        self._run: SweepRun | None = None
        self._queries = Queries()
        self._pools: dict[Location, Pool] = {}
        self._reported = 0.0
        self._unwritable = False  # the session, and the user has been told

    def post(self, command: Command) -> None:
        """Safe from any thread, and from a signal handler."""
        self._inbox.put(command)

    def serve(self) -> None:
        self._recorder, self._serving = Recorder(self._emit), True
        try:
            while self._serving:
                for item in takewhile(lambda _: self._serving, self._arrivals()):
                    self._guarded(item)
                self._guarded(None)
        finally:
            for pool in self._pools.values():
                pool.close()
            self._recorder.close()

    @property
    def board(self) -> Leaderboard:
        """For a consumer that runs on the engine's own thread, as the command line does."""
        return self._recorder.board

    def _arrivals(self) -> list[Command | Message]:
        items: list[Command | Message] = []
        try:
            items.append(self._inbox.get(timeout=_TICK_S))
            while len(items) < _MESSAGES_A_TICK:
                items.append(self._inbox.get_nowait())
        except queue.Empty:
            pass
        return items

    def _guarded(self, item: Command | Message | None) -> None:
        """A command that fails leaves the sweep running. Any other failure ends it."""
        try:
            if item is None:
                self._tick()
            elif isinstance(item, Message):
                item.worker.deliver(item)
            else:
                self._obey(item)
        except UserError as error:
            self._emit(events.Failed(str(error)))
            if self._run and not isinstance(item, Command):
                self._end_run(stopped=True)
            elif not self._run and isinstance(
                item, commands.Sweep | commands.Choose | commands.Edit | commands.Remeasure
            ):
                self._emit(events.Finished(stopped=True))

    def _tick(self) -> None:
        self._queries.advance(self._pool_at, self._recorder)
        for location, pool in list(self._pools.items()):
            for worker in pool.all:
                worker.check_patience()
            in_use = not pool.scout.idle or (self._run and self._run.pool is pool)
            if not in_use and (
                location.ray or location != self._options.location
            ):  # a cluster's GPUs are wanted by others
                self._pools.pop(location).close()
        if self._run:
            self._run.advance()
        self._commit()
        if not self._run:
            return
        if (self._run.finished or time.monotonic() - self._reported >= _TICK_S) and (progress := self._run.progress()):
            self._reported = time.monotonic()
            self._emit(progress)
        if self._run.finished:
            self._end_run(stopped=False)

    def _commit(self) -> None:
        try:
            self._recorder.commit()
            self._unwritable = False
        except UserError:
            told, self._unwritable = self._unwritable, True
            if self._run or not told:
                raise

    def _obey(self, command: Command) -> None:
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
                self._run, self._options = SweepRun(command, self._recorder, self._pool_at(options.location)), options
            case commands.Choose(problem, candidate):
                self._edit(problem, candidate, self._row(problem).left_out)
                self._complete([problem])
            case commands.LeaveOut(problem, left_out):
                row = self._row(problem)
                self._edit(problem, row.candidate if row.by_hand else None, left_out)
                if self._run or self._lacks_work(problem):  # its partner of the other dtype may now choose anew
                    self._complete([problem])
            case commands.Edit(edits):
                for edit in edits:
                    self._require_swept(edit.problem)
                for edit in edits:
                    self._recorder.record(edit)
                self._complete([edit.problem for edit in edits])
            case commands.Remeasure(problems):
                for problem in problems:
                    self._require_swept(problem)
                self._complete(problems, time_again=True)
            case commands.Pause() | commands.Resume():
                if self._run:
                    self._run.paused = isinstance(command, commands.Pause)
                self._emit(events.Paused(bool(self._run and self._run.paused)))
            case commands.Export(path, allow_estimates, problems, export_options):
                board = self._recorder.board
                known = [
                    problem for problem in (board.plans if problems is None else problems) if problem in board.plans
                ]
                done = export(board, known, path, allow_estimates, export_options)
                self._emit(events.Previewed(done) if export_options.preview else done)
            case commands.Stop() | commands.Quit():
                self._serving = self._serving and not isinstance(command, commands.Quit)
                if self._run:
                    self._end_run(stopped=True)

    def _pool_at(self, location: Location) -> Pool:
        if location not in self._pools:
            self._pools[location] = Pool(location, self._inbox.put)
        return self._pools[location]

    def _require_idle(self) -> None:
        if self._run:
            raise UserError("a sweep is running: stop it first")

    def _require_swept(self, problem: Problem) -> None:
        if problem not in self._recorder.board.plans:
            raise UserError(f"{problem} has not been swept yet")

    def _row(self, problem: Problem) -> ChosenRow:
        self._require_swept(problem)
        return self._recorder.board.row(problem)

    def _edit(self, problem: Problem, candidate: Candidate | None, left_out: bool) -> None:
        self._recorder.record(events.Edited(problem, candidate, left_out))

    def _lacks_work(self, problem: Problem) -> bool:
        board = self._recorder.board
        planner = Planner(board, self._options, (), search=False)
        rows = [board.row(member) for member in board.group(problem)]
        return any((row.candidate and not row.result) or planner.follow_ups(row.problem) for row in rows)

    def _complete(self, problems: Sequence[Problem], time_again: bool = False) -> None:
        """Get these problems' rows whatever they lack."""
        board = self._recorder.board
        if not self._run and (lacking := tuple(each for each in problems if time_again or self._lacks_work(each))):
            setup = board.setup
            options = replace(self._options, op=setup.op, err_ratio=setup.err_ratio, bias=board.bias)
            options = replace(options, instances=(), only="").settled(setup.device, setup.target)
            self._run = SweepRun(
                commands.Sweep(lacking, options), self._recorder, self._pool_at(options.location), within=setup
            )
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
            remember(self._recorder.board.setup, run.measured)
