"""The queue of built tasks: which batch goes to which device, and whose fault a worker's death is.

No two GPUs are quite alike, so all the times of one problem come from one. A problem that has to move is timed anew.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from engine.core.events import Preparing
from engine.core.model import Case, Problem, Result, Status
from engine.devices.batch import Entry, Measure
from engine.scheduler.crash_limit import CrashLimit, kernel_passed
from engine.scheduler.device_health import DeviceHealth, DeviceSlot
from engine.scheduler.pending import PendingTasks, Throughput
from engine.search.planner import Planner, Task
from engine.workers import jobs

_WAIT_FOR_BUILDS_S = 0.5  # a GPU races a problem's candidates best all at once, so it waits a little for the rest
_RACES_SENT, _JOBS_SENT = 2, 6  # a GPU has its next race in hand, so as never to wait for the engine or the network
_MOST_RETRIES = 3  # lost connections, or artefacts gone from the cache, before they count against a candidate


@dataclass
class _Batch:
    """Built tasks in one case of one problem."""

    rank: int
    since: float
    finishing: bool = False  # it checks, or times again, a candidate that has a result
    artefacts: dict[Task, str] = field(default_factory=dict)


@dataclass
class _Job:
    """A batch that a worker has in hand."""

    problem: Problem
    case: Case
    unanswered: dict[Task, str]
    timed: bool
    suspect: Task | None  # the task that it runs alone, if any
    begun: list[Task] | None = None  # the last two; None while the inputs are being made

    @property
    def likely(self) -> list[Task]:
        """The tasks that a death now points to. A GPU's faults surface late. If none has begun, any one will do."""
        if self.begun is None:
            return list(self.unanswered)[:1]
        return [task for task in self.begun if task in self.unanswered] or list(self.unanswered)


class RunQueue:
    """Sends built tasks to the devices in batches. `rebuild` takes back a task whose artefact has left the cache."""

    def __init__(
        self, planner: Planner, pending: PendingTasks, slots: Sequence[DeviceSlot], rebuild: Callable[[Task], None]
    ) -> None:
        self._planner, self._options, self._pending, self._rebuild = planner, planner.options, pending, rebuild
        self._board, self._on_gpus = planner.board, planner.board.setup.device == "gpu"
        self.health = DeviceHealth(slots, planner, pending, self.add)
        self.throughput = Throughput()
        self._ready: dict[tuple[Problem, Case], _Batch] = {}
        self._gpu_of: dict[Problem, str] = {}  # by name
        self._suspects: set[Task] = set()  # in a batch when its worker died, so now run alone
        self._retries: Counter[Task] = Counter()
        self._broken_inputs: dict[tuple[Problem, Case], tuple[Task, Status, str]] = {}  # inputs that took a worker down
        self._crash_limit = CrashLimit()
        self._last_case: dict[DeviceSlot, Case] = {}
        self._sent: dict[DeviceSlot, deque[_Job]] = {slot: deque() for slot in slots}

    @property
    def idle(self) -> bool:
        return all(slot.worker.idle or slot.in_health_check for slot in self.health.live)

    def add(self, task: Task, artefact: str) -> None:
        rank = self._pending.rank(task)
        if not (batch := self._ready.get((task.problem, task.case))):
            batch = self._ready[task.problem, task.case] = _Batch(rank, time.monotonic())
            if task.problem not in self._gpu_of:
                self._gpu_of[task.problem] = next((each.gpu for each in self._board.timed(task.problem)), "")
        batch.rank, batch.artefacts[task] = min(batch.rank, rank), artefact
        batch.finishing |= task.candidate in self._board.results(task.problem)

    def dispatch(self, awaited: Mapping[Problem, int]) -> None:
        """Give work to every device that can take it. `awaited` counts each problem's tasks that are not built yet."""
        self._fail_broken_inputs()
        for slot in self.health.live:
            if slot.worker.idle and slot.ready and (key := self._next_batch(slot, awaited)):
                self._crash_limit.abort_if_exceeded(task for tasks in self._pending.open.values() for task in tasks)
                self._measure(slot, *key)
        for index, slot in enumerate(self.health.live):
            if slot.worker.idle and not slot.ready and (slot.held or self._is_wanted(slot, index)):
                self.health.health_check(slot)
        for slot in self.health.live if self._on_gpus else ():
            while self._has_room(slot) and (key := self._next_batch(slot, awaited)):
                self._measure(slot, *key)

    def _fail_broken_inputs(self) -> None:
        for key in self._broken_inputs.keys() & self._ready.keys():
            first, status, reason = self._broken_inputs[key]
            if first not in self._pending.open.get(first.problem, ()):  # so the device was not at fault
                for task in self._ready.pop(key).artefacts:
                    self._pending.finish(task, self._pending.failure(task, status, reason))

    def _has_room(self, slot: DeviceSlot) -> bool:
        sent = self._sent[slot]
        return slot.ready and 0 < len(sent) < _JOBS_SENT and sum(job.timed for job in sent) < _RACES_SENT

    def _is_wanted(self, slot: DeviceSlot, index: int) -> bool:
        """Whether there will be a problem for this device. Its worker takes seconds to start, so it starts early."""
        problems = self._pending.open
        stuck = sum(s.in_health_check and not s.gpu.name and s.healthy_generation >= 0 for s in self.health.live)
        has_own = bool(slot.gpu.name) and any(self._gpu_of.get(each) == slot.gpu.name for each in problems)
        return bool(problems) and (index < len(problems) + stuck or has_own)

    def _next_batch(self, slot: DeviceSlot, awaited: Mapping[Problem, int]) -> tuple[Problem, Case] | None:
        """The batch to run next: suspects, then whole problems, then this worker's last inputs, then the best ranked.

        What finishes a row goes before any rank, since a sweep that is stopped exports only finished rows.
        """
        due = time.monotonic() - (_WAIT_FOR_BUILDS_S if self._on_gpus else 0)
        if busy := {job.problem for job in self._sent[slot]}:  # its leaders are not known yet, nor is there any hurry
            keys = [key for key in self._ready if not awaited[key[0]] and key[0] not in busy]
        else:
            keys = [key for key, batch in self._ready.items() if not awaited[key[0]] or batch.since <= due]
        if keys and self._on_gpus and len(self.health.live) > 1:
            keys = self._allowed(slot, keys)
        last, suspected = self._last_case.get(slot), {(task.problem, task.case) for task in self._suspects}

        def priority(key: tuple[Problem, Case]) -> tuple[int, ...]:
            batch = self._ready[key]
            overlap = min(map(self._crash_limit.overlap, batch.artefacts)) if self._crash_limit else 0
            partial = awaited[key[0]] > 0 and key[1] == Case(key[0])
            return key not in suspected, overlap, partial, key[1] != last, not batch.finishing, batch.rank

        return min(keys, key=priority, default=None)

    def _allowed(self, slot: DeviceSlot, keys: Sequence[tuple[Problem, Case]]) -> list[tuple[Problem, Case]]:
        """The batches that this GPU may take: its own problems, then its share of the rest, so that all get some."""
        live, name, problems = self.health.live, slot.gpu.name, self._pending.open
        own = [key for key in keys if self._gpu_of[key[0]] == name]
        if own and not self._crash_limit:
            return own
        if sum(self._gpu_of.get(problem) == name for problem in problems) * len(live) >= len(problems):
            return own
        taken = {other.gpu.name for other in live if other.gpu.name}
        return own + [key for key in keys if self._gpu_of[key[0]] not in taken]

    def _take_batch(self, slot: DeviceSlot, problem: Problem, case: Case) -> _Job:
        batch = self._ready.pop((problem, case)).artefacts
        suspect = next((task for task in batch if task in self._suspects), None)
        for task in [task for task in batch if suspect not in (None, task)]:
            self.add(task, batch.pop(task))
        self._gpu_of[problem] = slot.gpu.name
        if case == Case(problem) and not suspect and not self._suspects & self._pending.open[problem].keys():
            from_other_gpus = [result for result in self._board.timed(problem) if result.gpu != slot.gpu.name]
            for result in (*self._planner.leaders(problem), *from_other_gpus):
                if self._pending.add(task := Task(problem, result.candidate, case), 0):
                    batch[task] = result.artefact
        ordered = {task: batch[task] for task in sorted(batch, key=self._crash_limit.overlap)}
        return _Job(problem, case, ordered, self._planner.is_timed(problem, case), suspect)

    def _measure(self, slot: DeviceSlot, problem: Problem, case: Case) -> None:
        job = self._take_batch(slot, problem, case)
        batch, tasks, kept = job.unanswered, list(job.unanswered), self._planner.kept(problem)
        entries = tuple(Entry(task.candidate, batch[task], task.candidate in kept) for task in tasks)
        passed: Entry | None = None
        since = time.monotonic() if slot.worker.idle else 0.0

        def on_reply(reply: jobs.Reply) -> None:
            nonlocal since, passed
            if isinstance(reply, jobs.End):
                self._sent[slot].popleft()
            if isinstance(reply, jobs.Began):
                since = since or time.monotonic()
                self._broken_inputs.pop((problem, case), None)
                job.begun = [] if reply.entry is None else [*(job.begun or ())[-1:], tasks[reply.entry]]
            elif isinstance(reply, Result):
                task = Task(problem, reply.candidate, case)
                self.throughput.done += 1
                self.throughput.seconds += time.monotonic() - since if since else 0
                since, artefact = time.monotonic(), batch.pop(task)
                self._suspects.discard(task)
                if self._crash_limit and kernel_passed(reply):
                    self._crash_limit = CrashLimit()
                if self._on_gpus and reply.status in (Status.WRONG, Status.CRASHED):
                    slot.held[task] = artefact, reply
                else:
                    passed = Entry(task.candidate, artefact) if reply.status is Status.OK else passed
                    self._pending.finish(task, reply)
            elif isinstance(reply, Preparing):
                self._pending.log(reply.message)
            elif isinstance(reply, jobs.Missing):
                self._rebuild_missing(batch, reply)
            elif isinstance(reply, jobs.Done) and passed:
                self.health.add_canary(case, passed)
                self.health.commit_failures(slot)
                slot.doubted = False
            elif isinstance(reply, jobs.Done):
                slot.doubted = bool(slot.held)
            elif isinstance(reply, jobs.End):
                self._recover(slot, job, reply)

        self._last_case[slot] = case
        self._sent[slot].append(job)
        slot.worker.start(Measure(self._options, case, entries, job.timed), on_reply, self._options.timeout_s)

    def _rebuild_missing(self, batch: dict[Task, str], missing: jobs.Missing) -> None:
        for task, artefact in batch.items():
            self._retries[task] += artefact in missing.artefacts
            if artefact not in missing.artefacts:
                self.add(task, artefact)
            elif self._retries[task] <= _MOST_RETRIES:
                self._rebuild(task)
            else:
                reason = "it keeps leaving the cache before it can be run"
                self._pending.finish(task, self._pending.failure(task, Status.BUILD_FAILED, reason))
        batch.clear()

    def _recover(self, slot: DeviceSlot, job: _Job, end: jobs.Died | jobs.Disconnected | jobs.SetupError) -> None:
        """Requeue the tasks of a worker that has ended. A candidate is blamed only if it dies while running alone."""
        likely = [] if isinstance(end, jobs.SetupError) else job.likely
        if isinstance(end, jobs.Disconnected):
            self._retries.update(likely)
            likely = [task for task in likely if self._retries[task] > _MOST_RETRIES]  # it may take its machine down
        if job.suspect in likely and isinstance(end, jobs.Died):
            self._blame(slot, job, end)
        elif job.suspect and job.suspect in likely:
            self._suspects.discard(job.suspect)
            reason = "the machine was lost each time that it ran"
            self._pending.finish(job.suspect, self._pending.failure(job.suspect, Status.CRASHED, reason))
        else:
            self._suspects.update(likely)
            self._sent[slot].appendleft(job)
        while self._sent[slot]:
            for task, artefact in self._sent[slot].popleft().unanswered.items():
                self.add(task, artefact)
        if isinstance(end, jobs.Died):
            self.health.died(slot, end)
        elif isinstance(end, jobs.Disconnected):
            self.health.disconnected(slot, end)
        else:
            self.health.quarantine(slot, end)

    def _blame(self, slot: DeviceSlot, job: _Job, death: jobs.Died) -> None:
        failed, results, reason = job.unanswered, self._board.results(job.problem), death.reason
        has_passed = any(map(kernel_passed, results.values()))
        if job.begun is None:  # no kernel ran, so the others would fare no better
            reason = f"its inputs could not be made: {reason}"
            if others := self._ready.pop((job.problem, job.case), None):
                failed |= others.artefacts
            if not (job.case == Case(job.problem) and has_passed):
                self._broken_inputs[job.problem, job.case] = next(iter(failed)), death.status, reason
        slot.held |= {task: (failed[task], self._pending.failure(task, death.status, reason)) for task in failed}
        self._suspects.difference_update(failed)
        # What is only tried again does not count, so that a resumed sweep gets further.
        if not has_passed and (new := [task for task in failed if task.candidate not in results]):
            self._crash_limit.add_death(new, death.reason)
