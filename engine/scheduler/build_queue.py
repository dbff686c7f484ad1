"""The queue of tasks to compile: which units build together, in what order, and whose fault a failure is."""

import heapq
import itertools
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Problem, Status
from engine.scheduler.pending import PendingTasks, Throughput
from engine.search.planner import Planner, Task
from engine.workers import jobs
from engine.workers.worker import Worker

UNITS_A_BUILD = 4


class BuildQueue:
    """Sends tasks to the builders, and passes each to `built` with its artefact. A unit is what compiles as one."""

    def __init__(
        self, planner: Planner, pending: PendingTasks, workers: Sequence[Worker], built: Callable[[Task, str], None]
    ) -> None:
        self._board, self._options, self._pending = planner.board, planner.options, pending
        self.workers, self._on_built = workers, built
        self.awaited: Counter[Problem] = Counter()
        self.units: set[Hashable] = set()
        self.throughput = Throughput()
        self._built: set[Hashable] = set()  # at least once; what is asked of them later is mostly in the cache
        self._unbuilt: dict[Hashable, list[Task]] = {}
        self._queue: list[tuple[int, int, Hashable]] = []  # a heap, by rank and then arrival
        self._order = itertools.count()
        self._building: set[Hashable] = set()
        self._alone: set[Hashable] = set()  # built singly, as a joint build of theirs failed
        self._ahead: dict[tuple[Case, Candidate], str] = {}  # artefacts of checks that are not asked for yet

    def add(self, task: Task) -> None:
        if task.candidate.instance.vendor:
            self._on_built(task, "")
        elif artefact := self._ahead.pop((task.case, task.candidate), None):
            self._on_built(task, artefact)
        else:
            unit = self._board.op.build_unit(task.case, task.candidate)
            self.units.add(unit)
            self._unbuilt.setdefault(unit, []).append(task)
            self.awaited[task.problem] += 1
            self._offer(unit, self._pending.rank(task))

    def dispatch(self) -> None:
        for worker in self.workers:
            if worker.idle and (units := self._next_units()):
                self._build(worker, units)

    def _offer(self, unit: Hashable, rank: int) -> None:
        heapq.heappush(self._queue, (rank, next(self._order), unit))

    def _next_units(self) -> list[Hashable]:
        """The next units to build together. That is faster, but first results should come soon and no builder idle."""
        most = max(1, min(UNITS_A_BUILD, 2 * len(self._built), len(self._unbuilt) // (2 * len(self.workers))))
        units: list[Hashable] = []
        while self._queue and len(units) < most:
            unit = self._queue[0][2]
            if unit in self._unbuilt and unit not in self._building:
                if units and self._alone.intersection([unit, units[0]]):
                    break
                units.append(unit)
                self._building.add(unit)
            heapq.heappop(self._queue)
        return units

    def _build(self, worker: Worker, units: Sequence[Hashable]) -> None:
        tasks, began = [task for unit in units for task in self._unbuilt.pop(unit)], time.monotonic()
        calls = [(task.case, task.candidate) for task in tasks]
        if not self._alone.intersection(units):  # a likely winner's checks cost least to build now
            first_ranked = [task for task in tasks if self._pending.rank(task) == 0 and not task.is_check]
            op, bias = self._board.op, self._board.bias
            for task in first_ranked:
                calls += [(case, task.candidate) for case in op.production_cases(task.problem, task.candidate, bias)]
        outcomes: Sequence[tuple[Status, str]] = ()

        def on_reply(reply: jobs.Reply) -> None:
            nonlocal outcomes
            if isinstance(reply, jobs.SetupError):
                raise UserError(reply.reason)
            if isinstance(reply, jobs.Builds):
                outcomes = reply.outcomes
            elif isinstance(reply, jobs.Done):
                ahead = zip(calls[len(tasks) :], outcomes[len(tasks) :], strict=True)
                self._ahead.update({call: text for call, (status, text) in ahead if status is Status.OK})
                take(outcomes)
            elif isinstance(reply, jobs.Died):
                take([(Status.BUILD_FAILED, f"the build was lost: {reply.reason}")] * len(tasks))
            elif isinstance(reply, jobs.Disconnected):
                self._pending.log(reply.reason)
                worker.start(job, on_reply, self._options.timeout_s)

        def take(outcomes: Sequence[tuple[Status, str]]) -> None:
            self._building.difference_update(units)
            self._built.update(units)
            self.throughput.done = len(self._built)
            self.throughput.seconds += time.monotonic() - began
            for task, (status, text) in zip(tasks, outcomes, strict=False):
                self.awaited[task.problem] -= 1
                if status is Status.OK:
                    self._on_built(task, text)
                elif status is Status.BUILD_FAILED and (len(units) > 1 or len(calls) > len(tasks)):  # find whose
                    self._alone.update(units)
                    self.add(task)
                else:
                    self._pending.finish(task, self._pending.failure(task, status, text))
            for unit in self._unbuilt.keys() & units:  # asked for again in the meantime
                self._offer(unit, 0)

        job = jobs.Build(self._options, tuple(calls), self._board.setup.versions)
        worker.start(job, on_reply, self._options.timeout_s)
