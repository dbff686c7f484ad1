"""Tells a broken device from a broken kernel.

A broken GPU fails every kernel. So a failure is held back until the device passes a canary: a kernel that passed
before. A device that cannot is quarantined, and its tasks go to the other devices with no failure recorded.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from engine.core.errors import UserError
from engine.core.model import Case, Result, Status
from engine.devices.batch import Entry
from engine.scheduler.pending import PendingTasks
from engine.search.planner import Planner, Task
from engine.workers import jobs
from engine.workers.worker import Worker

_ATTEMPTS = 3  # health checks that a device may fail in a row
_UNEXPLAINED_DEATHS = 8  # of its worker, with no candidate found at fault in between
_TIMEOUT_S = 300


@dataclass(eq=False)
class DeviceSlot:
    """A measuring worker with its GPU, or with its share of the CPU."""

    worker: Worker
    gpu: jobs.Card
    held: dict[Task, tuple[str, Result]] = field(default_factory=dict)  # unconfirmed failures, with their artefacts
    healthy_generation: int = -1  # the worker's generation when it last passed a health check
    in_health_check: bool = False
    doubted: bool = False  # it must pass a canary before it gets more work
    failed_health_checks: int = 0
    unexplained_deaths: int = 0

    @property
    def ready(self) -> bool:
        return self.healthy_generation == self.worker.generation and not self.doubted

    def __str__(self) -> str:
        return f"GPU {self.gpu.name or self.gpu.number}"


class DeviceHealth:
    """The health checks and quarantine of a run's devices. `requeue` takes back a task that a bad device failed."""

    def __init__(
        self, slots: Sequence[DeviceSlot], planner: Planner, pending: PendingTasks, requeue: Callable[[Task, str], None]
    ) -> None:
        self.live, board = list(slots), planner.board
        self._options, self._setup, self._pending, self._requeue = planner.options, board.setup, pending, requeue
        self._tables = planner.tables
        self._canaries: deque[tuple[Case, Entry]] = deque(maxlen=_ATTEMPTS)
        self._on_gpus = board.setup.device == "gpu"
        passed = (each for p in board.plans for each in board.results(p).values() if each.status is Status.OK)
        for result in islice(passed, _ATTEMPTS if self._on_gpus else 0):
            self.add_canary(Case(result.problem), Entry(result.candidate, result.artefact))

    def health_check(self, slot: DeviceSlot) -> None:
        def on_reply(reply: jobs.Reply) -> None:
            if isinstance(reply, jobs.Card):
                slot.gpu = reply
            if not isinstance(reply, jobs.End):
                return
            slot.in_health_check = False
            if isinstance(reply, jobs.Done):
                slot.healthy_generation, slot.doubted, slot.failed_health_checks = slot.worker.generation, False, 0
                self.commit_failures(slot)
            elif isinstance(reply, jobs.Disconnected):
                self.disconnected(slot, reply)
            else:
                slot.failed_health_checks += 1
                slot.worker.kill()
                final = isinstance(reply, jobs.SetupError) and (reply.by_link or not slot.doubted)
                if final or slot.failed_health_checks >= _ATTEMPTS:
                    self.quarantine(slot, reply)

        # A GPU that is broken from the start fails sooner than the others pass, so it waits for them to give a canary.
        busy = (other for other in self.live if other.gpu.name and not other.doubted and not other.worker.idle)
        if slot.doubted and not self._canaries and any(busy):
            return
        # Each attempt has another canary, so that one flaky kernel cannot condemn a sound device.
        canaries = self._canaries if slot.doubted else ()
        canary = canaries[slot.failed_health_checks % len(canaries)] if canaries else None
        slot.in_health_check = True
        job = jobs.HealthCheck(self._options, slot.gpu.number, self._setup.versions, canary, self._tables)
        slot.worker.start(job, on_reply, _TIMEOUT_S)

    def add_canary(self, case: Case, entry: Entry) -> None:
        """Remember a kernel that passed, for later health checks."""
        if entry.candidate.instance.is_public_op:  # it may take minutes to build, and fail by itself
            return
        if all(entry.candidate != known.candidate for _, known in self._canaries):
            self._canaries.appendleft((case, entry))

    def commit_failures(self, slot: DeviceSlot) -> None:
        """Record the held failures as the candidates' own, since the device has proved to work."""
        held, slot.held = slot.held, {}
        for task, (_, result) in held.items():
            slot.unexplained_deaths = 0
            self._pending.finish(task, result)

    def died(self, slot: DeviceSlot, death: jobs.Died) -> None:
        slot.doubted = True
        slot.unexplained_deaths += self._on_gpus  # on the emulator, another worker often finds the culprit
        if slot.unexplained_deaths >= _UNEXPLAINED_DEATHS and not slot.held and len(self.live) > 1:
            self.quarantine(slot, death)

    def disconnected(self, slot: DeviceSlot, end: jobs.Disconnected) -> None:
        self._pending.log(end.reason)
        self._requeue_failures(slot)
        if end.moved:
            slot.gpu = jobs.Card(slot.gpu.number, "")

    def quarantine(self, slot: DeviceSlot, end: jobs.Died | jobs.SetupError) -> None:
        device = slot if self._on_gpus else "A worker of the emulator"
        if isinstance(end, jobs.SetupError) and (end.by_link or (len(self.live) == 1 and not slot.doubted)):
            raise UserError(end.reason)
        if len(self.live) == 1:
            raise UserError(f"{device} keeps failing, and there is no other to go on with: {end.reason}")
        self.live.remove(slot)
        slot.worker.kill()
        self._pending.log(f"{device} keeps failing, and is set aside for this sweep: {end.reason}")
        self._requeue_failures(slot)

    def _requeue_failures(self, slot: DeviceSlot) -> None:
        held, slot.held = slot.held, {}
        for task, (artefact, _) in held.items():
            self._requeue(task, artefact)
