"""One run of a sweep: find the setup, plan the problems, and feed the pipeline until no problem needs more."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from engine.core.commands import Sweep
from engine.core.errors import UserError
from engine.core.events import Notice, Planned, Preparing, Progress, Recorded, Skipped, Started
from engine.core.location import HERE
from engine.core.model import Candidate, Case, Check, Estimate, Incumbent, Plan, Problem, Result, Setup, Status
from engine.core.trust import was_disturbed
from engine.export.contest import Contest
from engine.export.deployed import users_tables
from engine.export.writers import read_standing
from engine.ops import load_op
from engine.ops.ck.tiles.request import requested_instances
from engine.scheduler.asking import ask, warm_up
from engine.scheduler.pending import PendingTasks
from engine.scheduler.pipeline import Pipeline
from engine.scheduler.stopwatch import Stopwatch
from engine.scheduler.wide_search import WideSearch
from engine.search.filters import named_instances, require_some
from engine.search.planner import Planner, Task
from engine.search.rounds import Request
from engine.session.recorder import OpRecorder, Recorder, differences
from engine.tables.cells import quoted
from engine.tables.registry import reading_order
from engine.workers import jobs
from engine.workers.pool import Pool
from engine.workers.worker import Worker

_IN_FLIGHT = 256  # problems; the rest wait unplanned, so that each step costs the same however many there are
# These may have been the machine's fault and not the kernel's, so each run gives them one more try.
_RETRIED = (Status.BUILD_FAILED, Status.CRASHED, Status.TIMEOUT)
_SETTINGS = ("top", "instances", "split_k", "warmup", "iters", "only", "space", "budget_s", "tiles")


class SweepRun:
    """A sweep in progress. With `existing`, it only completes rows of that setup, which this machine must match."""

    def __init__(self, sweep: Sweep, recorder: Recorder, pool: Pool, existing: Setup | None = None) -> None:
        self._options, self.pool, self._existing = sweep.options, pool, existing
        self.op, self._recorder = sweep.options.op, OpRecorder(recorder, sweep.options.op)
        self._op, self._calls = load_op(sweep.options.op), sweep.calls
        self._asked = list(dict.fromkeys(sweep.problems))
        self._waiting: deque[Problem] = deque()
        self._changed: set[Problem] = set()
        self._retried: set[Task] = set()
        self._incumbents: Mapping[Problem, Incumbent] = {}
        self._contest: Contest | None = None
        self._pipeline: Pipeline | None = None
        self._search: WideSearch | None = None
        self._to_time_again: set[Problem] = set()
        self._disturbances: set[str] = set()
        self._planning, self.stopwatch = False, Stopwatch()
        self.measured: list[Result] = []
        if sweep.options.location != HERE:
            recorder.emit(Preparing(f"Reaching {sweep.options.location}"))
        elif existing:  # so that the user sees that an edit has started work
            recorder.emit(Preparing("Starting the workers"))
        self._ask(pool.primary, jobs.Describe(sweep.options), self._begin)
        if sweep.options.location == HERE and not existing:
            warm_up(pool, self.op)

    @property
    def finished(self) -> bool:
        planned = not (self._planning or self._waiting or self._changed or (self._search and not self._search.finished))
        return planned and self._pipeline is not None and self._pipeline.finished

    @property
    def keeps_its_own_time(self) -> bool:
        """Whether it is a search with a budget, which leaves itself the time to check its winners."""
        return bool(self._options.budget_s)

    def revisit(self, problems: Sequence[Problem], time_again: bool) -> None:
        self._changed.update(problems)
        if time_again:
            self._to_time_again.update(problems)

    def advance(self) -> None:
        if self._pipeline is None or self.stopwatch.paused:
            return
        # An edit may have been made under the setup that this run has since replaced.
        changed = {problem for problem in self._changed if problem in self._recorder.board.plans}
        self._changed.clear()
        groups = dict.fromkeys(member for problem in changed for member in self._recorder.board.group(problem))
        for problem in sorted(groups, key=lambda problem: self._order.get(problem, -1)):
            self._review(problem, self._pipeline)
        if self._waiting and not self._planning and len(self._pipeline.open) <= _IN_FLIGHT // 2:
            # The primary worker has the catalog loaded, but after the first plans it has a device to keep busy.
            first = len(self._waiting) == len(self._order) and self.pool.primary.idle
            if ranker := self.pool.primary if first else next((w for w in self.pool.builders() if w.idle), None):
                self._plan_more(ranker)
        if self._search:
            self._search.advance(self._propose, len(self._waiting))
            if self._search.out_of_time:
                self._waiting.clear()
        self._pipeline.dispatch()

    def progress(self) -> Progress | None:
        if self._pipeline is None:
            return None
        progress = self._pipeline.progress(len(self._waiting) / max(1, len(self._order) - len(self._waiting)))
        return self._search.progress(progress) if self._search else progress

    def _propose(self, builder: Worker, request: Request, then: Callable[[list[Any]], None]) -> None:
        self._ask(builder, jobs.Propose(self._options, request, self._catalog), then)

    def _ask(self, worker: Worker, job: jobs.Job, then: Callable[[list[Any]], None]) -> None:
        def tell(event: Notice | Preparing) -> None:
            if isinstance(event, Notice) or self._pipeline is None:
                self._recorder.emit(event)

        ask(worker, job, then, tell)

    def _begin(self, answers: list[jobs.Described]) -> None:
        (described,) = answers
        setup, self._instances, self._catalog = described.setup, described.instances, described.catalog
        self._machine, self._left_out = self.pool.link.machine, described.left_out
        if self._machine:
            setup = replace(setup, versions={**setup.versions, "machine": self._machine})
        if self._existing and setup != self._existing:
            raise UserError(f"this session cannot be added to, since {differences(self._existing, setup)}")
        options = self._options = self._options.settled(setup.device, setup.target, self._op.has_wide_space)
        listed = tuple(each for each in self._instances if not each.is_new)
        require_some(self._op, listed, options.only)
        named = named_instances(listed, options.instances)
        self._tiled = tuple(requested_instances(self._op.tile_rules, options.tiles, setup.target, listed))
        # A kernel that has no compiler here is still AITER's to run, so a row must beat it as it would assembly.
        listed = tuple(each for each in listed if each.backend not in self._left_out)
        if not self._existing:
            standing = read_standing(options.table, setup, described.dialect, listed, self._asked)
            self._incumbents, self._contest = standing[0], standing[1] if setup.device == "gpu" else None
        self._races_aiter = described.runs_aiter
        tuned = {problem for problem, held in self._incumbents.items() if held.tuned and options.skip_tuned}
        if tuned:
            self._recorder.emit(Skipped(frozenset(tuned)))

        groups: dict[object, list[Problem]] = {}
        for problem in self._asked:
            if problem not in tuned:
                groups.setdefault(self._op.group(problem), []).append(problem)
        self._order = {problem: index for index, problem in enumerate(p for group in groups.values() for p in group)}
        if self._existing:
            self._changed.update(self._order)
        else:
            self._waiting.extend(self._order)
            settings, dialect = {name: getattr(options, name) for name in _SETTINGS}, described.dialect
            settings["aiter"] = described.aiter
            settings |= {"list_end": described.list_end} if described.list_end else {}
            instances = listed if dialect else ()
            self._recorder.whole.start(Started(setup, options.bias, settings, dialect, instances))
        board = self._recorder.board
        earlier = (result.found_s or 0.0 for problem in board.plans for result in board.results(problem).values())
        self._swept_before_s = max(earlier, default=0.0)
        kind = self._op.table.aiter if self._races_aiter else None
        tables = users_tables(reading_order(options.table, kind)) if kind and options.table else ()
        self._planner = Planner(self._recorder.board, options, named, not self._existing, self._tiled, tables)
        pending = PendingTasks(setup.source, self._record, lambda message: self._recorder.emit(Notice(message)))
        self._pipeline = Pipeline(self._planner, pending, self.pool, described)
        if options.space == "wide":
            self._search = WideSearch(self._recorder, self._pipeline, options, self.stopwatch, self._changed.update)
        if not self._existing:
            for remark in filter(None, (described.remark, self._other_gpus_notice(described))):
                pending.log(remark)

    def _other_gpus_notice(self, described: jobs.Described) -> str:
        board, ours = self._recorder.board, {"", *(card.name for card in described.gpus)}
        timed = (next((each.gpu for each in board.timed(p)), "") for p in self._order)
        count = 0 if self.pool.link.capacity.gpus else sum(name not in ours for name in timed)
        return f"{count} of the problems were timed on other GPUs. Any that needs more is timed anew." if count else ""

    def _plan_more(self, ranker: Worker) -> None:
        problems, waiting, group = [self._waiting.popleft()], self._waiting, self._op.group
        while waiting and (len(problems) < _IN_FLIGHT // 2 or group(waiting[0]) == group(problems[-1])):
            problems.append(waiting.popleft())
        self._planning = True
        self._ask(ranker, jobs.Rank(self._options, tuple(problems), self._catalog), self._take_plans)

    def _take_plans(self, answers: list[jobs.Ranked]) -> None:
        @cache  # every plan lists the same candidates
        def candidate(index: int, split_k: int) -> Candidate:
            return Candidate(self._instances[index], split_k)

        plans, contest, captures = [], self._contest, not self._options.force
        for ranked in answers:
            problem = ranked.plan.problem
            estimates = tuple(Estimate(candidate(index, split), *rest) for index, split, *rest in ranked.estimates)
            if self._left_out:
                estimates = tuple(each for each in estimates if each.candidate.instance.backend not in self._left_out)
            estimates += self._earlier_tiles(problem, estimates)
            plan = replace(ranked.plan, estimates=estimates, calls=self._calls.get(problem))
            if held := self._incumbents.get(problem):
                baseline = None if held.rival else plan.baseline  # with that table, AITER runs the rival
                plan = replace(plan, baseline=baseline, incumbent=held.candidate, rival=held.rival or plan.rival)
            plans.append(replace(plan, displaced=contest.displaced(plan)) if contest and captures else plan)
        if contest and self._races_aiter:
            plans = contest.with_public_op(plans, self._op.public_function, captures)
        self._tell_of_refused_tiles(plans)
        plans = self._with_skips_explained(plans)
        if search := self._search:
            plans = [search.opened(plan) if plan.estimates else plan for plan in plans]  # else the op refuses it
        if new := tuple(plan for plan in plans if plan != self._recorder.board.plans.get(plan.problem)):
            self._recorder.record(Planned(new))
        if search:
            search.add(plans)
        self._changed.update(plan.problem for plan in plans)
        self._planning = False

    def _earlier_tiles(self, problem: Problem, estimates: Sequence[Estimate]) -> tuple[Estimate, ...]:
        """The estimates of the new instances that earlier sweeps tried, which stay in the plan."""
        board = self._recorder.board
        tried = {each for each in board.results(problem) if each.instance.is_new}
        tried = tried and tried - {each.candidate for each in estimates}
        return tuple(each for each in board.plans[problem].estimates if each.candidate in tried) if tried else ()

    def _tell_of_refused_tiles(self, plans: Sequence[Plan]) -> None:
        tiled, refused = set(self._tiled), []
        for plan in plans if tiled else ():
            reasons = [each.unsupported for each in plan.estimates if each.candidate.instance in tiled]
            if reasons and all(reasons):
                refused.append(f"{plan.problem}: {reasons[0]}")
        self._tell_of("No instance of the tile supports", refused)

    def _with_skips_explained(self, plans: Sequence[Plan]) -> list[Plan]:
        """Tell of rows that have no candidate which was asked for. One that has nothing to try is refused."""
        group, named = self._op.group, self._planner.named
        served = {group(plan.problem) for plan in plans if not plan.estimates or self._planner.has_wanted(plan)}
        skipped = {plan.problem for plan in plans if group(plan.problem) not in served}
        wanted = " or ".join(each.label for each in named) or f"any instance of the filter {quoted(self._options.only)}"
        why = f"AITER's tuner would not try {wanted}"
        self._tell_of(f"{why} for", [str(plan.problem) for plan in plans if plan.problem in skipped])
        board = self._recorder.board
        idle = {each for each in skipped if named and not (self._tiled or any(map(board.results, board.group(each))))}
        return [replace(plan, estimates=(), caveat=f"{why} here") if plan.problem in idle else plan for plan in plans]

    def _tell_of(self, fact: str, cases: Sequence[str]) -> None:
        if cases:
            more = f" (and {len(cases) - 1:,} more)" * (len(cases) > 1)
            self._recorder.emit(Notice(f"{fact} {cases[0]}{more}."))

    def _review(self, problem: Problem, pipeline: Pipeline) -> None:
        """Queue whatever this problem still needs."""
        results = self._recorder.board.results(problem)
        if problem in self._to_time_again and (chosen := self._recorder.board.row(problem).candidate):
            pipeline.add(Task(problem, chosen, Case(problem)), 0)  # the leaders join it
        self._to_time_again.discard(problem)
        for rank, candidate in enumerate(self._planner.candidates(problem)):
            task, known = Task(problem, candidate, Case(problem)), results.get(candidate)
            if known is None or (was_disturbed(known) and task not in self._retried):
                pipeline.add(task, rank)
                continue
            checks = ((each.case, each.status in _RETRIED or bool(each.us and each.reason)) for each in known.checks)
            for case, again in [(task.case, known.status in _RETRIED), *checks]:
                if again and Task(problem, candidate, case) not in self._retried:
                    pipeline.add(Task(problem, candidate, case), rank)
        if self._search and not pipeline.is_racing(problem) and self._search.claim_last_race(problem):
            pipeline.race_again(self._planner.last_race(problem))
        # Estimates never change their order, so the best is checked as soon as it is in. A race can still be lost.
        open_ranks = [rank for task, rank in pipeline.open.get(problem, {}).items() if not task.is_check]
        timed = self._recorder.board.timed(problem)
        if not open_ranks and len({result.gpu for result in timed}) > 1:  # a move to another GPU was cut short
            pipeline.add(Task(problem, timed[0].candidate, Case(problem)), 0)
        elif not open_ranks or (self._options.device == "emulator" and min(open_ranks) > 0):
            finals = self._planner.finals(problem) if self._search and not self._search.is_searched(problem) else []
            for task in (*self._planner.follow_ups(problem), *finals):
                pipeline.add(task, 0)
        if not pipeline.open.get(problem):
            pipeline.open.pop(problem, None)

    def _record(self, task: Task, result: Result) -> None:
        if (machine := self.pool.link.machine) != self._machine:
            raise UserError(f"{self._options.location} now leads to the machine {machine}, and not to {self._machine}")
        board = self._recorder.board
        known = board.results(task.problem).get(task.candidate)
        if result.status in _RETRIED or was_disturbed(result):
            self._retried.add(task)
        if was_disturbed(result) and result.reason not in self._disturbances:
            self._disturbances.add(result.reason)
            self._recorder.emit(Notice(f"Some results were {result.reason}. Sweeping again measures them again."))
        if task.is_check:
            assert known
            us = result.ranking_us if result.us and result.source == "measured" else None
            others = (check for check in known.checks if check.case != task.case)
            result = replace(known, checks=(*others, Check(task.case, result.status, result.reason, us)))
        else:
            result = replace(result, candidate=task.candidate, checks=known.checks if known else ())
            if result.status is Status.OK and result.source == "estimated":
                estimates = board.plans[task.problem].estimates
                result = replace(result, us=next((e.us for e in estimates if e.candidate == task.candidate), None))
            elif result.status is Status.OK:
                self.measured.append(result)
        found_s = known.found_s if known else round(self._swept_before_s + self.stopwatch.seconds, 3)
        self._recorder.record(Recorded((replace(result, found_s=found_s),)))
        self._changed.add(task.problem)
