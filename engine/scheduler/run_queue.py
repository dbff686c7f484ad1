"""Keeps the devices busy: which batch goes where, and whose fault a worker's death is.

No two GPUs are quite alike, so all the times of one problem come from one. A problem that has to move is timed anew.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from engine.core.model import Case, Problem, Result, Status
from engine.devices.batch import Entry, Measure
from engine.scheduler.crash_limit import CrashLimit, is_sign_of_life
from engine.scheduler.device_health import DeviceHealth, DeviceSlot
from engine.scheduler.pending import PendingTasks, Throughput
from engine.search.planner import Planner, Task
from engine.workers import jobs

_WAIT_FOR_BUILDS_S = 0.5  # a GPU races a problem's candidates best all at once, so it waits a little for the rest
_RACES_SENT, _JOBS_SENT = 2, 6  # a GPU has its next race in hand, so as never to wait for the engine or the network
_MISHAPS = 3  # lost connections, or artefacts gone from the cache, before they count against a candidate


@dataclass
class _Batch:
    """Built tasks in one case of one problem."""

    rank: int
    since: float
    finishing: bool = False  # it checks, or times again, a candidate that has a result
    artefacts: dict[Task, str] = field(default_factory=dict)


@dataclass
class _Job:
    problem: Problem
    case: Case
    unanswered: dict[Task, str]
    timed: bool
    suspect: Task | None  # if it is one that runs alone
    begun: list[Task] | None = None  # the last two; None while the inputs are being made

    @property
    def likely(self) -> list[Task]:
        """Those that a death now points to. A GPU's faults surface late. Any one task can stand for the inputs."""
        if self.begun is None:
            return list(self.unanswered)[:1]
        return [task for task in self.begun if task in self.unanswered] or list(self.unanswered)


class RunQueue:
    def __init__(
        self, planner: Planner, pending: PendingTasks, stations: Sequence[DeviceSlot], rebuild: Callable[[Task], None]
    ) -> None:
        self._planner, self._options, self._pending, self._rebuild = planner, planner.options, pending, rebuild
        self._on_gpus = planner.board.setup.device == "gpu"
        self.stations = DeviceHealth(stations, planner.options, planner.board, pending, self.add)
        self.pace = Throughput()
        self._ready: dict[tuple[Problem, Case], _Batch] = {}
        self._homes: dict[Problem, str] = {}  # the name of its GPU
        self._suspects: set[Task] = set()  # in a batch when its worker died, so now run alone
        self._mishaps: Counter[Task] = Counter()
        self._unmade: dict[tuple[Problem, Case], tuple[Task, Status, str]] = {}  # inputs that took a worker down
        self._streak = CrashLimit()
        self._last_case: dict[DeviceSlot, Case] = {}
        self._sent: dict[DeviceSlot, deque[_Job]] = {station: deque() for station in stations}

    @property
    def idle(self) -> bool:
        return all(station.worker.idle or station.on_trial for station in self.stations.live)

    def add(self, task: Task, artefact: str) -> None:
        rank = self._pending.rank(task)
        if not (batch := self._ready.get((task.problem, task.case))):
            batch = self._ready[task.problem, task.case] = _Batch(rank, time.monotonic())
            if task.problem not in self._homes:
                self._homes[task.problem] = next((each.gpu for each in self._timed(task.problem)), "")
        batch.rank, batch.artefacts[task] = min(batch.rank, rank), artefact
        batch.finishing |= task.candidate in self._planner.board.results(task.problem)

    def dispatch(self, awaited: Mapping[Problem, int]) -> None:
        """`awaited` counts each problem's tasks that are still to be built."""
        self._fail_unmade()
        for station in self.stations.live:
            if station.worker.idle and station.ready and (key := self._next_batch(station, awaited)):
                self._streak.require_hope(task for tasks in self._pending.open.values() for task in tasks)
                self._measure(station, *key)
        for place, station in enumerate(self.stations.live):
            if station.worker.idle and not station.ready and (station.held or self._is_wanted(station, place)):
                self.stations.try_out(station)
        for station in self.stations.live if self._on_gpus else ():
            while self._has_room(station) and (key := self._next_batch(station, awaited)):
                self._measure(station, *key)

    def _fail_unmade(self) -> None:
        for key in self._unmade.keys() & self._ready.keys():
            first, status, reason = self._unmade[key]
            if first not in self._pending.open.get(first.problem, ()):  # so the device has been cleared
                for task in self._ready.pop(key).artefacts:
                    self._pending.finish(task, self._pending.failure(task, status, reason))

    def _has_room(self, station: DeviceSlot) -> bool:
        sent = self._sent[station]
        return station.ready and 0 < len(sent) < _JOBS_SENT and sum(job.timed for job in sent) < _RACES_SENT

    def _is_wanted(self, station: DeviceSlot, place: int) -> bool:
        """A worker takes seconds to start, so it starts while the builders work, if there is a problem for it."""
        problems = self._pending.open
        stuck = sum(other.on_trial and other.gpu.name == "" and other.proven >= 0 for other in self.stations.live)
        at_home = bool(station.gpu.name) and any(self._homes.get(each) == station.gpu.name for each in problems)
        return bool(problems) and (place < len(problems) + stuck or at_home)

    def _next_batch(self, station: DeviceSlot, awaited: Mapping[Problem, int]) -> tuple[Problem, Case] | None:
        """Suspects first; then whole problems; then the one whose inputs this worker has; then the best ranked.

        What finishes a row goes before any rank, since a sweep that is stopped exports only finished rows.
        """
        due = time.monotonic() - (_WAIT_FOR_BUILDS_S if self._on_gpus else 0)
        if busy := {job.problem for job in self._sent[station]}:  # its rivals are not known yet, nor is there any hurry
            keys = [key for key in self._ready if not awaited[key[0]] and key[0] not in busy]
        else:
            keys = [key for key, batch in self._ready.items() if not awaited[key[0]] or batch.since <= due]
        if keys and self._on_gpus and len(self.stations.live) > 1:
            keys = self._allowed(station, keys)
        last, suspected = self._last_case.get(station), {(task.problem, task.case) for task in self._suspects}

        def turn(key: tuple[Problem, Case]) -> tuple[int, ...]:
            batch = self._ready[key]
            likeness = min(map(self._streak.likeness, batch.artefacts)) if self._streak else 0
            partial = awaited[key[0]] > 0 and key[1] == Case(key[0])
            return key not in suspected, likeness, partial, key[1] != last, not batch.finishing, batch.rank

        return min(keys, key=turn, default=None)

    def _allowed(self, station: DeviceSlot, keys: Sequence[tuple[Problem, Case]]) -> list[tuple[Problem, Case]]:
        """Its own problems first. It takes on no more than its share, or the first GPU to start would have them all."""
        live, name, problems = self.stations.live, station.gpu.name, self._pending.open
        own = [key for key in keys if self._homes[key[0]] == name]
        if own and not self._streak:
            return own
        if sum(self._homes.get(problem) == name for problem in problems) * len(live) >= len(problems):
            return own
        taken = {other.gpu.name for other in live if other.gpu.name}
        return own + [key for key in keys if self._homes[key[0]] not in taken]

    def _timed(self, problem: Problem) -> list[Result]:
        return [result for result in self._planner.board.results(problem).values() if result.samples]

    def _take_batch(self, station: DeviceSlot, problem: Problem, case: Case) -> _Job:
        batch = self._ready.pop((problem, case)).artefacts
        suspect = next((task for task in batch if task in self._suspects), None)
        for task in [task for task in batch if suspect not in (None, task)]:
            self.add(task, batch.pop(task))
        self._homes[problem] = station.gpu.name
        if case == Case(problem) and not suspect and not self._suspects & self._pending.open[problem].keys():
            strays = [result for result in self._timed(problem) if result.gpu != station.gpu.name]
            for rival in (*self._planner.rivals(problem), *strays):
                if self._pending.enter(task := Task(problem, rival.candidate, case), 0):
                    batch[task] = rival.artefact
        ordered = {task: batch[task] for task in sorted(batch, key=self._streak.likeness)}
        return _Job(problem, case, ordered, self._planner.is_timed(problem, case), suspect)

    def _measure(self, station: DeviceSlot, problem: Problem, case: Case) -> None:
        job = self._take_batch(station, problem, case)
        batch, tasks, kept = job.unanswered, list(job.unanswered), self._planner.kept(problem)
        entries = tuple(Entry(task.candidate, batch[task], task.candidate in kept) for task in tasks)
        passed: Entry | None = None
        heard = time.monotonic() if station.worker.idle else 0.0

        def listen(reply: jobs.Reply) -> None:
            nonlocal heard, passed
            if isinstance(reply, jobs.End):
                self._sent[station].popleft()
            if isinstance(reply, jobs.Began):
                heard = heard or time.monotonic()
                self._unmade.pop((problem, case), None)
                job.begun = [] if reply.entry is None else [*(job.begun or ())[-1:], tasks[reply.entry]]
            elif isinstance(reply, jobs.Measured):
                result, task = reply.result, Task(problem, reply.result.candidate, case)
                self.pace.done += 1
                self.pace.seconds += time.monotonic() - heard if heard else 0
                heard, artefact = time.monotonic(), batch.pop(task)
                self._suspects.discard(task)
                if self._streak and is_sign_of_life(result):
                    self._streak = CrashLimit()
                if self._on_gpus and result.status in (Status.WRONG, Status.CRASHED):
                    station.held.append((task, artefact, result))
                else:
                    passed = Entry(task.candidate, artefact) if result.status is Status.OK else passed
                    self._pending.finish(task, result)
            elif isinstance(reply, jobs.Missing):
                self._fetch_again(batch, reply)
            elif isinstance(reply, jobs.Done) and passed:
                self.stations.vouch(case, passed)
                self.stations.convict(station)
                station.doubted = False
            elif isinstance(reply, jobs.Done):
                station.doubted = bool(station.held)
            elif isinstance(reply, jobs.End):
                self._recover(station, job, reply)

        self._last_case[station] = case
        self._sent[station].append(job)
        station.worker.start(Measure(self._options, case, entries, job.timed), listen, self._options.timeout_s)

    def _fetch_again(self, batch: dict[Task, str], missing: jobs.Missing) -> None:
        for task, artefact in batch.items():
            self._mishaps[task] += artefact in missing.artefacts
            if artefact not in missing.artefacts:
                self.add(task, artefact)
            elif self._mishaps[task] <= _MISHAPS:
                self._rebuild(task)
            else:
                reason = "it keeps leaving the cache before it can be run"
                self._pending.finish(task, self._pending.failure(task, Status.BUILD_FAILED, reason))
        batch.clear()

    def _recover(self, station: DeviceSlot, job: _Job, end: jobs.Died | jobs.Disconnected | jobs.SetupError) -> None:
        """A candidate is blamed only if it dies alone."""
        likely = [] if isinstance(end, jobs.SetupError) else job.likely
        if isinstance(end, jobs.Disconnected):
            self._mishaps.update(likely)
            likely = [task for task in likely if self._mishaps[task] > _MISHAPS]  # it may take its machine down
        if job.suspect in likely and isinstance(end, jobs.Died):
            self._blame(station, job, end)
        elif job.suspect and job.suspect in likely:
            self._suspects.discard(job.suspect)
            reason = "the machine was lost each time that it ran"
            self._pending.finish(job.suspect, self._pending.failure(job.suspect, Status.CRASHED, reason))
        else:
            self._suspects.update(likely)
            self._sent[station].appendleft(job)
        while self._sent[station]:
            for task, artefact in self._sent[station].popleft().unanswered.items():
                self.add(task, artefact)
        if isinstance(end, jobs.Died):
            self.stations.died(station, end)
        elif isinstance(end, jobs.Disconnected):
            self.stations.dropped(station, end)
        else:
            self.stations.set_aside(station, end)

    def _blame(self, station: DeviceSlot, job: _Job, lost: jobs.Died) -> None:
        failed, results, reason = job.unanswered, self._planner.board.results(job.problem), lost.reason
        has_passed = any(map(is_sign_of_life, results.values()))
        if job.begun is None:  # no kernel ran, so the others would fare no better
            reason = f"its inputs could not be made: {reason}"
            if others := self._ready.pop((job.problem, job.case), None):
                failed |= others.artefacts
            if not (job.case == Case(job.problem) and has_passed):
                self._unmade[job.problem, job.case] = next(iter(failed)), lost.status, reason
        station.held += [(task, failed[task], self._pending.failure(task, lost.status, reason)) for task in failed]
        self._suspects.difference_update(failed)
        # What is only tried again does not count, so that a resumed sweep gets further.
        if not has_passed and (new := [task for task in failed if task.candidate not in results]):
            self._streak.extend(new, lost.reason)
