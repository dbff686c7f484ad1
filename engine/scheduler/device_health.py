"""The devices of one run, and whether each can be trusted.

A broken GPU fails every kernel. So a failure is held back until the device has shown, on a kernel that passed before,
that it still works. One that cannot is set aside, and its candidates go to the others unblamed.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.model import Case, Result, Status
from engine.devices.batch import Entry
from engine.scheduler.pending import PendingTasks
from engine.search.planner import Task
from engine.session.leaderboard import Leaderboard
from engine.workers import jobs
from engine.workers.worker import Worker

_TRIALS = 3  # that a device may fail in a row
_BLAMELESS_DEATHS = 8  # of its worker, with no candidate found at fault in between
_TRIAL_TIMEOUT_S = 300


@dataclass(eq=False)
class DeviceSlot:
    """A worker with its GPU, or with its share of the CPU."""

    worker: Worker
    gpu: jobs.Card
    held: list[tuple[Task, str, Result]] = field(default_factory=list)  # failures, each with its artefact
    proven: int = -1  # the life of the worker in which it passed its trial
    on_trial: bool = False
    doubted: bool = False
    failed_trials: int = 0
    blameless_deaths: int = 0

    @property
    def ready(self) -> bool:
        return self.proven == self.worker.life and not self.doubted

    def __str__(self) -> str:
        return f"GPU {self.gpu.name or self.gpu.number}"


class DeviceHealth:
    def __init__(
        self,
        live: Sequence[DeviceSlot],
        options: Options,
        board: Leaderboard,
        pending: PendingTasks,
        again: Callable[[Task, str], None],
    ) -> None:
        """`again` takes back a built task that a bad device has failed."""
        self.live = list(live)
        self._options, self._setup, self._pending, self._again = options, board.setup, pending, again
        self._controls: deque[tuple[Case, Entry]] = deque(maxlen=_TRIALS)
        self._on_gpus = board.setup.device == "gpu"
        passed = (each for p in board.plans for each in board.results(p).values() if each.status is Status.OK)
        for result in islice(passed, _TRIALS if self._on_gpus else 0):
            self.vouch(Case(result.problem), Entry(result.candidate, result.artefact))

    def try_out(self, station: DeviceSlot) -> None:
        def listen(reply: jobs.Reply) -> None:
            if isinstance(reply, jobs.Card):
                station.gpu = reply
            if not isinstance(reply, jobs.End):
                return
            station.on_trial = False
            if isinstance(reply, jobs.Done):
                station.proven, station.doubted, station.failed_trials = station.worker.life, False, 0
                self.convict(station)
            elif isinstance(reply, jobs.Disconnected):
                self.dropped(station, reply)
            else:
                station.failed_trials += 1
                station.worker.kill()
                final = isinstance(reply, jobs.SetupError) and (reply.by_link or not station.doubted)
                if final or station.failed_trials >= _TRIALS:
                    self.set_aside(station, reply)

        # A GPU that is broken from the start fails sooner than the others pass, so its trial waits for their control.
        busy = (other for other in self.live if other.gpu.name and not other.doubted and not other.worker.idle)
        if station.doubted and not self._controls and any(busy):
            return
        # Each trial has another control, lest one kernel that fails now and then condemn a sound device.
        controls = self._controls if station.doubted else ()
        control = controls[station.failed_trials % len(controls)] if controls else None
        station.on_trial = True
        job = jobs.HealthCheck(self._options, station.gpu.number, self._setup.versions, control)
        station.worker.start(job, listen, _TRIAL_TIMEOUT_S)

    def vouch(self, case: Case, entry: Entry) -> None:
        """This kernel has passed, in a job that went well."""
        if all(entry.candidate != known.candidate for _, known in self._controls):
            self._controls.appendleft((case, entry))

    def convict(self, station: DeviceSlot) -> None:
        """The device works, so the failures were the candidates' own."""
        held, station.held = station.held, []
        for task, _, result in held:
            station.blameless_deaths = 0
            self._pending.finish(task, result)

    def died(self, station: DeviceSlot, lost: jobs.Died) -> None:
        station.doubted = True
        station.blameless_deaths += self._on_gpus  # on the emulator, it is often another that finds the culprit
        if station.blameless_deaths >= _BLAMELESS_DEATHS and not station.held and len(self.live) > 1:
            self.set_aside(station, lost)

    def dropped(self, station: DeviceSlot, dropped: jobs.Disconnected) -> None:
        self._pending.tell(dropped.reason)
        self._acquit(station)
        if dropped.moved:
            station.gpu = jobs.Card(station.gpu.number, "")

    def set_aside(self, station: DeviceSlot, end: jobs.Died | jobs.SetupError) -> None:
        device = station if self._on_gpus else "A worker of the emulator"
        if isinstance(end, jobs.SetupError) and (end.by_link or (len(self.live) == 1 and not station.doubted)):
            raise UserError(end.reason)
        if len(self.live) == 1:
            raise UserError(f"{device} keeps failing, and there is no other to go on with: {end.reason}")
        self.live.remove(station)
        station.worker.kill()
        self._pending.tell(f"{device} keeps failing, and is set aside for this sweep: {end.reason}")
        self._acquit(station)

    def _acquit(self, station: DeviceSlot) -> None:
        held, station.held = station.held, []
        for task, artefact, _ in held:
            self._again(task, artefact)
