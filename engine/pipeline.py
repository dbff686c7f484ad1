"""Carries tasks through the builders and then the measurers, keeping all of them busy."""

import heapq
import itertools
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from engine.events import Progress
from engine.model import Candidate, Case, Problem, Result, Status
from engine.search.agenda import Agenda, Task
from engine.workers import jobs
from engine.workers.pool import Pool
from engine.workers.process import Lost, Worker

UNITS_A_BUILD = 4
_WAIT_FOR_BUILDS_S = 0.5  # a GPU races a problem's candidates best all at once, so it waits a little for the rest


@dataclass
class _Pace:
    """How much of one kind of work is done, and how long that took."""

    done: int = 0
    seconds: float = 0.0

    def seconds_for(self, count: int, workers: int) -> float:
        return self.seconds / self.done * count / min(workers, count) if self.done and count else 0.0


@dataclass
class _Batch:
    """Built tasks in one case of one problem."""

    rank: int
    since: float
    artefacts: dict[Task, str] = field(default_factory=dict)


class Pipeline:
    def __init__(self, agenda: Agenda, pool: Pool, finish: Callable[[Task, Result], None]) -> None:
        """`finish` is called for each task. A rival that is timed again is a task too."""
        self._agenda, self._pool, self._finish_with = agenda, pool, finish
        self._options, self._setup = agenda.options, agenda.board.setup
        self.open: dict[Problem, dict[Task, int]] = {}  # every unfinished task, with its rank
        self._unbuilt: dict[Hashable, list[Task]] = {}
        self._unit_queue: list[tuple[int, int, Hashable]] = []
        self._building: set[Hashable] = set()
        self._built_alone: set[Hashable] = set()  # their build failed in company
        self._ahead: dict[tuple[Case, Candidate], str] = {}  # artefacts of checks that are not asked for yet
        self._awaiting_build: Counter[Problem] = Counter()
        self._ready: dict[tuple[Problem, Case], _Batch] = {}
        self._suspects: set[Task] = set()  # in a batch when its worker died, so now run alone
        self._last_case: dict[Worker, Case] = {}
        self._order = itertools.count()
        self._units: set[Hashable] = set()
        self._built: set[Hashable] = set()  # at least once; what is asked of them later is mostly in the cache
        self._builds, self._runs, self._tasks = _Pace(), _Pace(), 0

    def add(self, task: Task, rank: int) -> None:
        """The lowest rank goes first, whatever the problem, so that every problem has an answer early."""
        if task in self.open.setdefault(task.problem, {}):
            return
        self.open[task.problem][task] = rank
        self._tasks += 1
        if task.candidate.instance.vendor:
            self._make_ready(task, "")
        elif artefact := self._ahead.pop((task.case, task.candidate), None):
            self._make_ready(task, artefact)
        else:
            self._queue(task)

    def dispatch(self) -> None:
        for worker in self._pool.measurers(self._setup.device):
            if worker.idle and (key := self._next_batch(worker)):
                self._measure(worker, *key)
        for worker in self._pool.builders:
            if worker.idle and (units := self._next_units()):
                self._build(worker, units)

    def progress(self, unplanned_share: float) -> Progress:
        to_build = len(self._units) - len(self._built)
        to_run = sum(map(len, self.open.values()))
        building = self._builds.seconds_for(to_build, len(self._pool.builders))
        later = round(self._tasks * unplanned_share)
        running = self._runs.seconds_for(to_run + later, len(self._pool.measurers(self._setup.device)))
        left = max(building, running) if self._runs.done and (self._builds.done or not to_build) else None
        return Progress(len(self._built), len(self._units), self._tasks - to_run, self._tasks + later, left)

    def _queue(self, task: Task) -> None:
        unit = self._agenda.board.op.build_unit(task.case, task.candidate)
        self._units.add(unit)
        self._unbuilt.setdefault(unit, []).append(task)
        self._awaiting_build[task.problem] += 1
        self._offer(unit, self.open[task.problem][task])

    def _offer(self, unit: Hashable, rank: int) -> None:
        heapq.heappush(self._unit_queue, (rank, next(self._order), unit))

    def _next_units(self) -> list[Hashable]:
        """Units compile faster together, but the first results should come soon, and no builder be left idle."""
        most = max(1, min(UNITS_A_BUILD, 2 * len(self._built), len(self._unbuilt) // (2 * len(self._pool.builders))))
        units: list[Hashable] = []
        while self._unit_queue and len(units) < most:
            unit = self._unit_queue[0][2]
            if unit in self._unbuilt and unit not in self._building:
                if units and self._built_alone.intersection([unit, units[0]]):
                    break
                units.append(unit)
                self._building.add(unit)
            heapq.heappop(self._unit_queue)
        return units

    def _build(self, worker: Worker, units: Sequence[Hashable]) -> None:
        tasks, began = [task for unit in units for task in self._unbuilt.pop(unit)], time.monotonic()

        def take(outcomes: Sequence[tuple[Status, str]]) -> None:
            self._building.difference_update(units)
            self._built.update(units)
            self._builds.done = len(self._built)
            self._builds.seconds += time.monotonic() - began
            ahead = zip(calls[len(tasks) :], outcomes[len(tasks) :], strict=False)
            self._ahead.update({call: text for call, (status, text) in ahead if status is Status.OK})
            for task, (status, text) in zip(tasks, outcomes, strict=False):
                self._awaiting_build[task.problem] -= 1
                if status is Status.OK:
                    self._make_ready(task, text)
                elif status is Status.BUILD_FAILED and (len(units) > 1 or len(calls) > len(tasks)):  # whose fault?
                    self._built_alone.update(units)
                    self._queue(task)
                else:
                    self._fail(task, status, text)
            for unit in self._unbuilt.keys() & units:  # asked for again in the meantime
                self._offer(unit, 0)

        def listen(reply: jobs.Reply | Lost) -> None:
            if isinstance(reply, jobs.Builds):
                take(reply.outcomes)
            elif isinstance(reply, Lost):
                take([(Status.BUILD_FAILED, f"the build was lost: {reply.reason}")] * len(tasks))

        calls = [(task.case, task.candidate) for task in tasks]
        if not self._built_alone.intersection(units):  # a favourite will need its checks, which cost least now
            favourites = [task for task in tasks if self.open[task.problem][task] == 0 and not task.is_check]
            op, bias = self._agenda.board.op, self._agenda.board.bias
            calls += [
                (case, t.candidate) for t in favourites for case in op.production_cases(t.problem, t.candidate, bias)
            ]
        worker.start(jobs.Build(self._options, tuple(calls)), listen, self._options.timeout_s)

    def _make_ready(self, task: Task, artefact: str) -> None:
        rank = self.open[task.problem][task]
        batch = self._ready.setdefault((task.problem, task.case), _Batch(rank, time.monotonic()))
        batch.rank, batch.artefacts[task] = min(batch.rank, rank), artefact

    def _next_batch(self, worker: Worker) -> tuple[Problem, Case] | None:
        """Whole problems first; then the one whose inputs this worker has already; then the best ranked."""
        due = time.monotonic() - (_WAIT_FOR_BUILDS_S if self._setup.device == "gpu" else 0)
        keys = [key for key, batch in self._ready.items() if not self._awaiting_build[key[0]] or batch.since <= due]
        last = self._last_case.get(worker)
        return min(
            keys,
            key=lambda key: (self._awaiting_build[key[0]] > 0, key[1] != last, self._ready[key].rank),
            default=None,
        )

    def _measure(self, worker: Worker, problem: Problem, case: Case) -> None:
        batch = self._ready.pop((problem, case)).artefacts
        suspect = next((task for task in batch if task in self._suspects), None)
        for task in [task for task in batch if suspect not in (None, task)]:
            self._make_ready(task, batch.pop(task))
        timed = case == Case(problem)
        if timed and not suspect and not self._suspects & self.open[problem].keys():
            for rival in self._agenda.rivals(problem):
                if (task := Task(problem, rival.candidate, case)) not in self.open[problem]:
                    batch[task], self.open[problem][task] = rival.artefact, 0
                    self._tasks += 1
        tasks, kept = list(batch), self._agenda.kept(problem)
        entries = tuple(jobs.Entry(task.candidate, batch[task], task.candidate in kept) for task in tasks)
        culprit, heard = suspect, time.monotonic()

        def listen(reply: jobs.Reply | Lost) -> None:
            nonlocal culprit, heard
            if isinstance(reply, jobs.Began):
                culprit = suspect if reply.entry is None else tasks[reply.entry]
            elif isinstance(reply, jobs.Measured):
                self._runs.done += 1
                self._runs.seconds += time.monotonic() - heard
                heard = time.monotonic()
                task = Task(problem, reply.result.candidate, case)
                del batch[task]
                self._finish(task, reply.result)
            elif isinstance(reply, Lost):
                self._recover(batch, culprit, reply)

        self._last_case[worker] = case
        worker.start(jobs.Measure(self._options, case, entries, timed), listen, self._options.timeout_s)

    def _recover(self, unanswered: dict[Task, str], culprit: Task | None, lost: Lost) -> None:
        """After a worker's death. A candidate is blamed only if it dies alone, since a GPU's faults surface late."""
        for task, artefact in unanswered.items():
            if task in self._suspects:
                self._fail(task, lost.status, lost.reason)
                continue
            if task == culprit or culprit not in unanswered:
                self._suspects.add(task)
            self._make_ready(task, artefact)

    def _fail(self, task: Task, status: Status, reason: str) -> None:
        self._finish(task, Result(task.case.problem, task.candidate, status, self._setup.source, reason=reason))

    def _finish(self, task: Task, result: Result) -> None:
        del self.open[task.problem][task]
        self._suspects.discard(task)
        self._finish_with(task, result)
