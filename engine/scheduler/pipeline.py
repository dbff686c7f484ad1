"""Joins the build queue to the run queue."""

from collections.abc import Sequence

from engine.core.events import Progress
from engine.core.model import Case, Problem, Result
from engine.ops.validation import Vocabulary
from engine.scheduler.build_queue import BuildQueue
from engine.scheduler.device_health import DeviceSlot
from engine.scheduler.pending import PendingTasks
from engine.scheduler.run_queue import RunQueue
from engine.search.planner import Planner, Task
from engine.workers.jobs import Card, Described
from engine.workers.pool import Pool


class Pipeline:
    """Carries each task through a builder and then a device, and reports their progress."""

    def __init__(self, planner: Planner, pending: PendingTasks, pool: Pool, described: Described) -> None:
        capacity, options, board, gpus = pool.link.capacity, planner.options, planner.board, list(described.gpus)
        self._vocabulary = Vocabulary(board.op, described.instances)
        for problem in board.plans:  # earlier results run again as leaders and canaries, without passing `add`
            for candidate in board.results(problem):
                self._vocabulary.require(problem, candidate)
        if not gpus:
            gpus = [Card(0, "")] * capacity.emulators
        elif capacity.gpus:  # a cluster shows each worker one, and tells which only then
            gpus = [gpus[0], *[Card(0, "")] * (min(capacity.gpus, options.most_gpus or capacity.gpus) - 1)]
        slots = [DeviceSlot(*pair) for pair in zip(pool.measurers(len(gpus)), gpus, strict=True)]
        self._pending, self.open, self.builders = pending, pending.open, pool.builders()
        self._runs: RunQueue = RunQueue(planner, pending, slots, lambda task: self._builds.add(task))
        self._builds: BuildQueue = BuildQueue(planner, pending, self.builders, self._runs.add)

    @property
    def finished(self) -> bool:
        return not self.open and self._runs.idle

    @property
    def unbuilt(self) -> int:
        """The tasks that are waiting for a builder, or are with one."""
        return self._builds.awaited.total()

    @property
    def unfinished(self) -> int:
        return sum(map(len, self.open.values()))

    @property
    def builds_done(self) -> int:
        return self._builds.throughput.done

    def is_racing(self, problem: Problem) -> bool:
        """Whether any candidate is still to be timed at the problem's own size."""
        return any(not task.is_check for task in self.open.get(problem, ()))

    def add(self, task: Task, rank: int) -> None:
        """Queue a task. The lowest rank goes first, whatever the problem, so that each problem has an answer early."""
        self._vocabulary.require(task.problem, task.candidate)
        if self._pending.add(task, rank):
            self._builds.add(task)

    def race_again(self, results: Sequence[Result]) -> None:
        """Time these results of one problem again, all in one race. They need no build."""
        for result in results:
            if self._pending.add(task := Task(result.problem, result.candidate, Case(result.problem)), 0):
                self._runs.add(task, result.artefact)

    def dispatch(self) -> None:
        self._runs.dispatch(self._builds.awaited)
        self._builds.dispatch()

    def progress(self, unplanned_share: float) -> Progress:
        builds, runs = self._builds.throughput, self._runs.throughput
        units, tasks = self._builds.units, self._pending.total
        to_build, to_run = len(units) - builds.done, self.unfinished
        later = round(tasks * unplanned_share)
        building = builds.seconds_for(to_build, len(self._builds.workers))
        running = runs.seconds_for(to_run + later, len(self._runs.health.live))
        left = max(building, running) if runs.done and (builds.done or not to_build) else None
        return Progress(builds.done, len(units), tasks - to_run, tasks + later, left)
