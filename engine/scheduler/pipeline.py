"""Carries tasks through the builders and then the measurers."""

from engine.core.events import Progress
from engine.ops.validation import Vocabulary
from engine.scheduler.build_queue import BuildQueue
from engine.scheduler.device_health import DeviceSlot
from engine.scheduler.pending import PendingTasks
from engine.scheduler.run_queue import RunQueue
from engine.search.planner import Planner, Task
from engine.workers.jobs import Card, Described
from engine.workers.pool import Pool
from engine.workers.worker import Worker


class Pipeline:
    def __init__(self, planner: Planner, pending: PendingTasks, pool: Pool, described: Described) -> None:
        """`described` has the instances that the lead worker found, and the GPUs that it would use."""
        capacity, options, board, gpus = pool.link.capacity, planner.options, planner.board, list(described.gpus)
        self._vocabulary = Vocabulary(board.op, described.instances)
        for problem in board.plans:  # earlier results run again as rivals and controls, without passing `add`
            for candidate in board.results(problem):
                self._vocabulary.require(problem, candidate)
        if not gpus:
            gpus = [Card(0, "")] * capacity.emulators
        elif capacity.gpus:  # a cluster shows each worker one, and tells which only then
            gpus = [gpus[0], *[Card(0, "")] * (min(capacity.gpus, options.most_gpus or capacity.gpus) - 1)]
        stations = [DeviceSlot(*pair) for pair in zip(pool.measurers(len(gpus)), gpus, strict=True)]
        self._pending, self.open = pending, pending.open
        self._measuring: RunQueue = RunQueue(planner, pending, stations, lambda task: self._building.add(task))
        self._building: BuildQueue = BuildQueue(planner, pending, pool.builders(), self._measuring.add)

    @property
    def finished(self) -> bool:
        return not self.open and self._measuring.idle

    @property
    def idle_builder(self) -> Worker | None:
        return next((worker for worker in self._building.workers if worker.idle), None)

    def add(self, task: Task, rank: int) -> None:
        """The lowest rank goes first, whatever the problem, so that every problem has an answer early."""
        self._vocabulary.require(task.problem, task.candidate)
        if self._pending.enter(task, rank):
            self._building.add(task)

    def dispatch(self) -> None:
        self._measuring.dispatch(self._building.awaited)
        self._building.dispatch()

    def progress(self, unplanned_share: float) -> Progress:
        builds, runs, units, tasks = (
            self._building.pace,
            self._measuring.pace,
            self._building.units,
            self._pending.total,
        )
        to_build, to_run = len(units) - builds.done, sum(map(len, self.open.values()))
        later = round(tasks * unplanned_share)
        building = builds.seconds_for(to_build, len(self._building.workers))
        running = runs.seconds_for(to_run + later, len(self._measuring.stations.live))
        left = max(building, running) if runs.done and (builds.done or not to_build) else None
        return Progress(builds.done, len(units), tasks - to_run, tasks + later, left)
