"""The engine: takes commands, coordinates the workers and emits events, all on the one thread that calls `serve`."""

import queue
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from engine.bundle.writing import export_bundle
from engine.core import commands, events
from engine.core.commands import Command, Options
from engine.core.errors import USE_EMULATOR, UserError
from engine.core.location import Location
from engine.core.model import Problem
from engine.estimator.history import remember
from engine.export.writers import export
from engine.scheduler.edits import Edits
from engine.scheduler.queries import Queries
from engine.scheduler.sweep import SweepRun
from engine.scheduler.tuning import Tuning
from engine.search.planner import Planner
from engine.session.boards import Boards
from engine.session.leaderboard import Leaderboard
from engine.session.recorder import Recorder
from engine.workers.pool import Pool
from engine.workers.worker import Message

_TICK_S = 0.2
_MESSAGES_A_TICK = 500
_ADVICE = (
    "The session's measurements, from {}, can be used without it, by `export`, `report`, `compare` and the "
    "window. To measure more, run this on that machine, or name it with --host"
)


class Engine:
    """Carries out the commands that are posted to it, and reports through `emit`."""

    def __init__(self, emit: Callable[[events.Event], None], open_pool: Callable[..., Pool] = Pool) -> None:
        self._emit, self._open_pool = emit, open_pool
        self._inbox: queue.SimpleQueue[Command | Message] = queue.SimpleQueue()
        self._options = Options()  # of the last sweep
        self._run: SweepRun | None = None
        self._tuning: Tuning | None = None
        self._revisits: dict[str, list[tuple[Sequence[Problem], bool]]] = {}  # by op, until another op's run has ended
        self._paused = False
        self._for_edits = False  # all the work in hand is to complete edits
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
        """Handle one item or, for None, schedule more work. A failure ends the op's sweep, unless it is a command's."""
        try:
            if item is None:
                self._tick()
            elif isinstance(item, Message):
                item.worker.deliver(item)
            else:
                self._execute(item)
        except UserError as error:
            self._fail(item, str(error))

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()
        with suppress(UserError):  # the user has been told that the session cannot be written
            self._recorder.commit()
        self._recorder.close()

    @property
    def busy(self) -> bool:
        return bool(self._run or self._tuning or self._revisits)

    @property
    def board(self) -> Leaderboard:
        """The results of the op that was started last."""
        return self._recorder.board_of()

    @property
    def boards(self) -> Boards:
        """The results so far, for a consumer on the engine's own thread, such as the command line."""
        return self._recorder.boards

    @cached_property
    def _recorder(self) -> Recorder:  # made late, as SQLite ties a connection to the thread that opens it
        return Recorder(self._emit)

    @cached_property
    def _edits(self) -> Edits:
        return Edits(self._recorder)

    def _fail(self, item: Command | Message | None, reason: str) -> None:
        of_the_work, cause = not (isinstance(item, Command) or self._unwritable), reason.removesuffix(USE_EMULATOR)
        if self._tuning and self._run and of_the_work:
            self._recorder.record(events.OpFailed(self._run.op, reason))
            self._end_run()
        elif self._for_edits and (of_the_work or isinstance(item, commands.Edit)) and not self._unwritable:
            if not self._edits.take_back(f"That cannot be done here: {cause}."):
                self._emit(events.Notice(f"The edit is made, but its rows cannot be run any further: {cause}."))
            self._finish(stopped=False)
        else:
            if cause != reason and (measured := self._recorder.measured):
                reason = f"{cause}. {_ADVICE.format(measured[0].target)}"
            self._emit(events.Failed(reason))
            if not self.busy if isinstance(item, commands.Work) else self.busy and not isinstance(item, Command):
                self._finish(stopped=True)

    def _arrivals(self) -> list[Command | Message]:
        items: list[Command | Message] = []
        with suppress(queue.Empty):
            while len(items) < _MESSAGES_A_TICK:
                items.append(self._inbox.get(block=not items, timeout=_TICK_S))
        return items

    def _tick(self) -> None:
        self._recorder.follow()
        self._queries.advance(self._pool, self._recorder)
        for location, pool in list(self._pools.items()):
            for worker in pool.all:
                worker.check_timeout()
            in_use = not pool.query_worker.idle or any(work and work.pool is pool for work in (self._run, self._tuning))
            if not in_use and (location.ray or location != self._options.location):  # others want a cluster's GPUs
                self._pools.pop(location).close()
        if self.busy and not self._run:
            self._go_on()
        if self._run:
            self._run.advance()
        self._edits.save_complete()
        self._commit()
        if run := self._run:
            if (run.finished or time.monotonic() - self._progress_at >= _TICK_S) and (progress := run.progress()):
                self._progress_at = time.monotonic()
                self._emit(replace(progress, stage=self._tuning.stage) if self._tuning else progress)
            if run.finished or (self._tuning and self._tuning.cuts_short(run)):
                self._end_run()
                self._go_on()

    def _commit(self) -> None:
        try:
            self._recorder.commit()
            self._unwritable = False
        except UserError:
            told, self._unwritable = self._unwritable, True
            if self.busy or not told:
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
            case commands.UseSession(path, copy_of, setup, read_only):
                self._require_idle()
                self._recorder.use(path, copy_of, setup, read_only)
            case commands.SaveSessionAs(path):
                self._recorder.save_as(path)
            case commands.Sweep(_, options):
                self._require_idle()
                self._recorder.require_writable()
                self._run, self._options = SweepRun(command, self._recorder, self._pool(options.location)), options
            case commands.Tune(_, options):
                self._require_idle()
                self._recorder.require_writable()
                self._tuning, self._options = Tuning(command, self._recorder, self._pool(options.location)), options
            case commands.Edit():
                self._edit(command)
            case commands.Remeasure(problems, op):
                self._recorder.require_writable()
                op, self._for_edits = self._swept(op, problems), False
                self._complete({op: problems}, time_again=True)
            case commands.Pause() | commands.Resume():
                self._paused = self.busy and isinstance(command, commands.Pause)
                for stopwatch in (work.stopwatch for work in (self._run, self._tuning) if work):
                    stopwatch.pause(self._paused)
                self._emit(events.Paused(self._paused))
            case commands.Export(path, allow_estimates, wanted, export_options, op):
                board = self._recorder.board_of(op)
                swept = [problem for problem in (board.plans if wanted is None else wanted) if problem in board.plans]
                done = export(board, swept, path, allow_estimates, export_options)
                self._emit(events.Previewed(done) if export_options.preview else done)
            case commands.ExportBundle():
                self._emit(export_bundle(command, self._recorder))
            case commands.Stop() | commands.Quit():
                self._serving = self._serving and not isinstance(command, commands.Quit)
                if self.busy:
                    self._finish(stopped=True)

    def _pool(self, location: Location) -> Pool:
        if location not in self._pools:
            self._pools[location] = self._open_pool(location, self._inbox.put)
        return self._pools[location]

    def _require_idle(self) -> None:
        if self.busy:
            raise UserError("a sweep is running: stop it first")

    def _swept(self, op: str, problems: Sequence[Problem]) -> str:
        """The name of the op that a command means, which must have swept these problems."""
        board = self._recorder.board_of(op)
        if unknown := [problem for problem in problems if problem not in board.plans]:
            raise UserError(f"{unknown[0]} has not been swept yet")
        return board.setup.op

    def _edit(self, command: commands.Edit) -> None:
        edits, edited = command.edits, dict[str, list[Problem]]()
        try:
            self._recorder.require_writable()
            edits = tuple(replace(edit, op=self._swept(edit.op or command.op, [edit.problem])) for edit in edits)
        except UserError as error:
            self._emit(events.Refused((edits,), f"Nothing was changed: {error}."))
        else:
            gpu = command.recorded and edits and self.boards[edits[0].op].setup.target
            made = self._edits.make(edits, f"That takes {gpu}, which this machine does not have." if gpu else "")
            for edit in edits if made and not gpu else ():
                edited.setdefault(edit.op, []).append(edit.problem)
        self._for_edits |= not self.busy
        self._complete(edited)

    def _complete(self, problems: Mapping[str, Sequence[Problem]], time_again: bool = False) -> None:
        """Build, verify and time whatever these rows of each op lack, in the current run or in a later one."""
        for op, some in problems.items():
            if self._run and self._run.op == op:
                self._run.revisit(some, time_again)
            else:
                self._revisits.setdefault(op, []).append((some, time_again))
        if not self._run:
            self._go_on()

    def _revisit(self, op: str) -> SweepRun | None:
        """A run for the op's rows that were edited or are to be timed again; None if they lack nothing."""
        board, revisits = self.boards[op], self._revisits.pop(op)
        planner, setup = Planner(board, self._options, (), search=False), board.setup

        def lacks_work(problem: Problem) -> bool:
            rows = map(board.row, board.group(problem) if problem in board.plans else ())
            return any((row.candidate and not row.result) or planner.follow_ups(row.problem) for row in rows)

        if not (lacking := tuple(each for some, again in revisits for each in some if again or lacks_work(each))):
            return None
        swept_with: dict[str, Any] = {**board.started.settings}
        options = replace(self._options, **{name: swept_with[name] for name in {"warmup", "iters"} & {*swept_with}})
        options = replace(options, op=op, err_ratio=setup.err_ratio, bias=board.bias)
        options = replace(options, space="list", budget_s=0.0, instances=(), only="", tiles=())
        options = options.settled(setup.device, setup.target)
        run = SweepRun(commands.Sweep(lacking, options), self._recorder, self._pool(options.location), setup)
        for some, again in revisits:
            run.revisit(some, again)
        return run

    def _go_on(self) -> None:
        """Start the next run, or finish. While a workload is being audited, or during a pause, wait."""
        tuning = self._tuning
        if (tuning and not tuning.audit) or (self._paused and self.busy):
            return
        while self._revisits and not self._run:
            self._run = self._revisit(next(iter(self._revisits)))
        if not self._run and tuning and (sweep := tuning.next_sweep()):
            self._run = SweepRun(sweep, self._recorder, tuning.pool)
        if not self._run:
            self._finish(stopped=False)

    def _end_run(self) -> None:
        run, self._run = self._run, None
        if run:
            run.pool.interrupt()
        if run and run.measured:
            remember(self.boards[run.op].setup, run.measured)

    def _finish(self, stopped: bool) -> None:
        if self._tuning:
            self._tuning.pool.interrupt()
        self._edits.take_back("The work was stopped before that." if stopped else "The run ended before that.")
        if not self._for_edits:
            with suppress(UserError):
                self._recorder.commit()
                self._recorder.tell_state()
        self._tuning, self._paused, self._for_edits = None, False, False
        self._revisits.clear()
        self._end_run()
        self._emit(events.Finished(stopped))
