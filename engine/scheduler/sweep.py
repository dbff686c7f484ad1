"""One run of work: settle the set-up, plan the problems, and keep the pipeline fed until no problem needs more."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from engine.core.commands import Sweep
from engine.core.dialect import Dialect
from engine.core.errors import UserError
from engine.core.events import Notice, Planned, Preparing, Progress, Recorded, Skipped, Started
from engine.core.location import HERE
from engine.core.model import Candidate, Case, Check, Estimate, Incumbent, Plan, Problem, Result, Setup, Status
from engine.core.trust import was_disturbed
from engine.export.contest import Contest
from engine.export.existing import ExistingTable
from engine.ops import load_op
from engine.scheduler.pending import PendingTasks
from engine.scheduler.pipeline import Pipeline
from engine.search.filters import named_instances, require_some
from engine.search.planner import Planner, Task
from engine.session.recorder import Recorder, differences
from engine.tables.format import JsonFormat
from engine.tables.lookup import Lookup
from engine.tables.triton_config import config_incumbents
from engine.workers import jobs
from engine.workers.pool import Pool
from engine.workers.worker import Worker

_IN_FLIGHT = 256  # problems; the rest wait unplanned, so that each step costs the same however many there are
_SET_UP_TIMEOUT_S = 1800
_WARMED = 16  # builders
# These may have been the machine's fault and not the kernel's, so each run gives them one more try.
_PASSING = (Status.BUILD_FAILED, Status.CRASHED, Status.TIMEOUT)
_SETTINGS = ("top", "instances", "split_k", "warmup", "iters", "only")


class SweepRun:
    def __init__(self, sweep: Sweep, recorder: Recorder, pool: Pool, within: Setup | None = None) -> None:
        """With `within`, nothing is searched: the rows of that setup are completed, if this machine still is it."""
        self._options, self._recorder, self.pool, self._within = sweep.options, recorder, pool, within
        self._op, self._calls = load_op(sweep.options.op), sweep.calls
        self._asked = list(dict.fromkeys(sweep.problems))
        self._waiting: deque[Problem] = deque()
        self._changed: set[Problem] = set()
        self._tried: set[Task] = set()
        self._incumbents: Mapping[Problem, Incumbent] = {}
        self._contest: Contest | None = None
        self._pipeline: Pipeline | None = None
        self._again: set[Problem] = set()
        self._doubts: set[str] = set()
        self._planning = self.paused = False
        self.measured: list[Result] = []
        if sweep.options.location != HERE:
            recorder.emit(Preparing(f"Reaching {sweep.options.location}"))
        elif within:  # nothing else tells that leaving a row out has set work going
            recorder.emit(Preparing("Starting the workers"))
        self._ask(pool.lead, jobs.Describe(sweep.options), self._begin)
        if sweep.options.location == HERE and not within:  # while the lead imports torch, which takes seconds
            for builder in pool.builders()[:-1][:_WARMED]:
                builder.start(jobs.WarmUp(self._op.name), lambda _: None, _SET_UP_TIMEOUT_S)

    @property
    def finished(self) -> bool:
        return bool(
            self._pipeline and self._pipeline.finished and not (self._planning or self._waiting or self._changed)
        )

    def revisit(self, problems: Sequence[Problem], time_again: bool) -> None:
        self._changed.update(problems)
        if time_again:
            self._again.update(problems)

    def advance(self) -> None:
        if self._pipeline is None or self.paused:
            return
        changed, self._changed = self._changed, set()
        # An edit may have been made under the setup that this run has since replaced.
        changed = {problem for problem in changed if problem in self._recorder.board.plans}
        groups = dict.fromkeys(member for problem in changed for member in self._recorder.board.group(problem))
        for problem in sorted(groups, key=lambda problem: self._place.get(problem, -1)):
            self._review(problem, self._pipeline)
        if self._waiting and not self._planning and len(self._pipeline.open) <= _IN_FLIGHT // 2:
            # The lead has the catalog at hand; but from then on it has a device to keep busy.
            first = len(self._waiting) == len(self._place) and self.pool.lead.idle
            if ranker := self.pool.lead if first else self._pipeline.idle_builder:
                self._plan_more(ranker)
        self._pipeline.dispatch()

    def progress(self) -> Progress | None:
        if self._pipeline is None:
            return None
        return self._pipeline.progress(len(self._waiting) / max(1, len(self._place) - len(self._waiting)))

    def _ask(self, worker: Worker, job: jobs.Job, then: Callable[[list[Any]], None]) -> None:
        answers: list[jobs.Reply] = []

        def listen(reply: jobs.Reply) -> None:
            if isinstance(reply, jobs.Died):
                raise UserError(f"the worker could not get ready: {reply.reason}")
            if isinstance(reply, jobs.SetupError):
                raise UserError(reply.reason)
            if isinstance(reply, jobs.Disconnected):
                self._recorder.emit(Notice(reply.reason))
                self._ask(worker, job, then)
            elif isinstance(reply, jobs.Note):
                if self._pipeline is None:
                    self._recorder.emit(Preparing(reply.message))
            elif isinstance(reply, jobs.Done):
                then(answers)
            else:
                answers.append(reply)

        worker.start(job, listen, _SET_UP_TIMEOUT_S)

    def _begin(self, answers: list[jobs.Described]) -> None:
        (described,) = answers
        setup, self._instances, self._catalog = described.setup, described.instances, described.catalog
        self._machine = self.pool.link.machine
        if self._machine:
            setup = replace(setup, versions={**setup.versions, "machine": self._machine})
        if self._within and setup != self._within:
            raise UserError(f"this session cannot be added to, since {differences(self._within, setup)}")
        options = self._options = self._options.settled(setup.device, setup.target)
        require_some(self._op, self._instances, options.only)
        named = named_instances(self._instances, options.instances)
        if not self._within:
            self._read_table(setup, described.dialect)
        tuned = {problem for problem, held in self._incumbents.items() if held.tuned and options.skip_tuned}
        if tuned:
            self._recorder.emit(Skipped(frozenset(tuned)))

        groups: dict[object, list[Problem]] = {}
        for problem in self._asked:
            if problem not in tuned:
                groups.setdefault(self._op.group(problem), []).append(problem)
        self._place = {problem: place for place, problem in enumerate(p for group in groups.values() for p in group)}
        if self._within:
            self._changed.update(self._place)
        else:
            self._waiting.extend(self._place)
            settings, dialect = {name: getattr(options, name) for name in _SETTINGS}, described.dialect
            self._recorder.start(Started(setup, options.bias, settings, dialect, self._instances if dialect else ()))
        self._planner = Planner(self._recorder.board, options, named, search=not self._within)
        pending = PendingTasks(setup.source, self._take, lambda message: self._recorder.emit(Notice(message)))
        self._pipeline = Pipeline(self._planner, pending, self.pool, described)
        if not self._within:
            for remark in filter(None, (described.remark, self._strangers(described))):
                pending.tell(remark)

    def _read_table(self, setup: Setup, dialect: Dialect | None) -> None:
        """Learn what the user's table holds, and what each row would have to beat."""
        path, form = self._options.table, self._op.table
        if isinstance(form, JsonFormat):
            self._incumbents = config_incumbents(path, setup, self._instances, self._asked) if path else {}
            return
        reader = self._op.reader(dialect or form.latest, setup.target, self._instances)
        existing = ExistingTable(reader, path, setup.err_ratio) if path else None
        self._incumbents = existing.incumbents(self._asked) if existing else {}
        if dialect and form.aiter and setup.device == "gpu" and not self._options.force:
            self._contest = Contest(existing.lookup if existing else Lookup(reader), self._asked)

    def _strangers(self, described: jobs.Described) -> str:
        board, ours = self._recorder.board, {"", *(card.name for card in described.gpus)}
        timed = (next((each.gpu for each in board.results(p).values() if each.samples), "") for p in self._place)
        count = 0 if self.pool.link.capacity.gpus else sum(name not in ours for name in timed)
        return f"{count} of the problems were timed on other GPUs. Any that needs more is timed anew." if count else ""

    def _plan_more(self, ranker: Worker) -> None:
        problems = [self._waiting.popleft()]
        while self._waiting and (
            len(problems) < _IN_FLIGHT // 2 or self._op.group(self._waiting[0]) == self._op.group(problems[-1])
        ):
            problems.append(self._waiting.popleft())
        self._planning = True
        self._ask(ranker, jobs.Rank(self._options, tuple(problems), self._catalog), self._take_plans)

    def _take_plans(self, answers: list[jobs.Ranked]) -> None:
        @cache  # every plan lists the same candidates
        def candidate(place: int, split_k: int) -> Candidate:
            return Candidate(self._instances[place], split_k)

        def estimate(place: int, split_k: int, *figures: Any) -> Estimate:
            return Estimate(candidate(place, split_k), *figures)

        plans = []
        for ranked in answers:
            held = self._incumbents.get(ranked.problem)
            estimates = tuple(estimate(*row) for row in ranked.estimates)
            incumbent, rival = (held.candidate, held.rival or ranked.rival) if held else (None, ranked.rival)
            baseline = None if held and held.rival else ranked.baseline  # with that table, AITER runs the rival
            calls = self._calls.get(ranked.problem)
            plan = Plan(ranked.problem, estimates, baseline, incumbent, ranked.caveat, rival, calls, ranked.shipped)
            plans.append(replace(plan, displaced=self._contest.displaced(plan)) if self._contest else plan)
        if new := tuple(plan for plan in plans if plan != self._recorder.board.plans.get(plan.problem)):
            self._recorder.record(Planned(new))
        self._changed.update(plan.problem for plan in plans)
        self._planning = False

    def _review(self, problem: Problem, pipeline: Pipeline) -> None:
        results = self._recorder.board.results(problem)
        if problem in self._again and (chosen := self._recorder.board.row(problem).candidate):
            pipeline.add(Task(problem, chosen, Case(problem)), 0)  # its rivals join it
        self._again.discard(problem)
        for rank, candidate in enumerate(self._planner.candidates(problem)):
            task, known = Task(problem, candidate, Case(problem)), results.get(candidate)
            if known is None or (was_disturbed(known) and task not in self._tried):
                pipeline.add(task, rank)
                continue
            checks = ((each.case, each.status in _PASSING or bool(each.us and each.reason)) for each in known.checks)
            for case, again in [(task.case, known.status in _PASSING), *checks]:
                if again and Task(problem, candidate, case) not in self._tried:
                    pipeline.add(Task(problem, candidate, case), rank)
        # Estimates never change their order, so the best is checked as soon as it is in. A race can still be lost.
        rivals = [rank for task, rank in pipeline.open.get(problem, {}).items() if not task.is_check]
        timed = [result for result in results.values() if result.samples]
        if not rivals and len({result.gpu for result in timed}) > 1:  # a move to another GPU was cut short
            pipeline.add(Task(problem, timed[0].candidate, Case(problem)), 0)
        elif not rivals or (self._options.device == "emulator" and min(rivals) > 0):
            for task in self._planner.follow_ups(problem):
                pipeline.add(task, 0)
        if not pipeline.open.get(problem):
            pipeline.open.pop(problem, None)

    def _take(self, task: Task, result: Result) -> None:
        if (machine := self.pool.link.machine) != self._machine:
            raise UserError(f"{self._options.location} now leads to the machine {machine}, and not to {self._machine}")
        board = self._recorder.board
        known = board.results(task.problem).get(task.candidate)
        if result.status in _PASSING or was_disturbed(result):
            self._tried.add(task)
        if was_disturbed(result) and result.reason not in self._doubts:
            self._doubts.add(result.reason)
            self._recorder.emit(Notice(f"Some results were {result.reason}. Sweeping again measures them again."))
        if task.is_check:
            assert known
            us = result.ranking_us if result.us and result.source == "measured" else None
            others = (check for check in known.checks if check.case != task.case)
            result = replace(known, checks=(*others, Check(task.case, result.status, result.reason, us)))
        else:
            result = replace(result, candidate=task.candidate, checks=known.checks if known else ())
            if result.status is Status.OK and result.source == "estimated":
                result = replace(result, us=_estimated_us(board.plans[task.problem], task.candidate))
            elif result.status is Status.OK:
                self.measured.append(result)
        self._recorder.record(Recorded((result,)))
        self._changed.add(task.problem)


def _estimated_us(plan: Plan, candidate: Candidate) -> float | None:
    return next((estimate.us for estimate in plan.estimates if estimate.candidate == candidate), None)
