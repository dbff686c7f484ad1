"""The wide search of one run: has builders propose candidates, early enough that none of them waits for work."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from engine.core.commands import QUICK, Options
from engine.core.events import Notice, Planned, Progress
from engine.core.model import Candidate, Displaced, Estimate, Plan, Problem
from engine.core.text import counted
from engine.scheduler.pipeline import Pipeline
from engine.scheduler.stopwatch import Stopwatch
from engine.search.planner import FINALISTS
from engine.search.rounds import Proposal, Request, Rounds
from engine.session.recorder import OpRecorder
from engine.workers.worker import Worker

Ask = Callable[[Worker, Request, Callable[[list[Any]], None]], None]
_CAVEAT = "each is what the search expected when it proposed the candidate"
_TASKS_TO_FINISH = 2 * FINALISTS  # a problem's checks and its races at the ends of its bucket


class WideSearch:
    """Grows the plans of a run. `changed` is told of each problem that then has new work."""

    def __init__(
        self,
        recorder: OpRecorder,
        pipeline: Pipeline,
        options: Options,
        stopwatch: Stopwatch,
        changed: Callable[[Iterable[Problem]], None],
    ) -> None:
        self._recorder, self._pipeline, self._options, self._changed = recorder, pipeline, options, changed
        self._board, self._stopwatch = recorder.board, stopwatch
        self._rounds = Rounds(self._board, options, len(pipeline.builders))
        self._awaited = 0  # candidates that are being proposed
        self._last_race_due: set[Problem] = set()
        self._first_results: tuple[float, int] | None = None  # when, and how many
        self.is_searched, self.out_of_time = self._rounds.is_searched, False

    @property
    def finished(self) -> bool:
        return not (self._rounds or self._awaited)

    def opened(self, plan: Plan) -> Plan:
        """A plan of the fixed list as the start of a search. It keeps what earlier sweeps have tried.

        A search that has ended goes on only if it is given a budget.
        """
        board, problem = self._board, plan.problem
        earlier, tried = board.plans.get(problem, Plan(problem, ())), board.results(problem)
        kept = tuple(each for each in earlier.estimates if earlier.search != "none" or each.candidate in tried)
        if board.op.tile_rules:
            kept = tuple({each.candidate: each for each in (*kept, *self._to_beat(plan))}.values())
        ended = earlier.search == "ended" and not self._options.budget_s
        baseline, incumbent = (each and self._with_id(each) for each in (plan.baseline, plan.incumbent))
        displaced = [replace(each, candidate=self._with_id(each.candidate)) for each in plan.displaced]
        if (held := incumbent or baseline) and not (held.instance.vendor or self._options.force):
            displaced += [Displaced(size, held) for size in (problem, *board.bucket(problem).ends)]
        opened = replace(plan, baseline=baseline, incumbent=incumbent, displaced=tuple(dict.fromkeys(displaced)))
        return replace(opened, estimates=kept, caveat=_CAVEAT, search="ended" if ended else "growing")

    def add(self, plans: Sequence[Plan]) -> None:
        growing = [plan.problem for plan in plans if plan.search == "growing"]
        self._rounds.add(growing)
        self._last_race_due.update(growing)

    def claim_last_race(self, problem: Problem) -> bool:
        """Whether its search has stopped and its last race is yet to be run, which the caller then sees to."""
        due = problem in self._last_race_due and not self.is_searched(problem)
        if due:
            self._last_race_due.remove(problem)
        return due

    def advance(self, ask: Ask, unplanned: int) -> None:
        """Ask idle builders for proposals while there is little left to build."""
        builders, affordable = self._pipeline.builders, self._affordable()
        draining = self._pipeline.unfinished + self._awaited > len(builders)  # the pace is better known after that
        if affordable <= 0 and not draining and (self._rounds or (unplanned and not self.out_of_time)):
            self._run_out(unplanned)
        for builder in (each for each in builders if each.idle):
            if affordable <= 0 or self._pipeline.unbuilt + self._awaited >= 2 * len(builders):
                break
            if not (request := self._rounds.next_request(self._pipeline.is_racing, affordable)):
                break
            self._awaited += request.count
            affordable -= request.count
            ask(builder, request, partial(self._take, request))

    def progress(self, progress: Progress) -> Progress:
        """The pipeline's progress, with the candidates that are still to be proposed."""
        if self.finished:
            return progress
        later, rate = self._rounds.expected_candidates(), self._tasks_a_second()
        left = (progress.candidates - progress.verified + later) / rate if rate else None
        if self._options.budget_s:
            left = max(0.0, self._options.budget_s - self._stopwatch.seconds)
            later = round(max(0, self._affordable())) if rate else later
        grown = replace(progress, builds=progress.builds + later, candidates=progress.candidates + later)
        return replace(grown, seconds_left=left)

    def _to_beat(self, plan: Plan) -> list[Estimate]:
        """What a search of CK's tiles starts with: AITER's list or, if it is limited, the best estimates of that."""
        top, supported = self._options.top, [each for each in plan.estimates if not each.unsupported]
        return supported[: -(-top // 2) if top else QUICK if self._options.budget_s else None]

    def _take(self, request: Request, answers: list[Proposal]) -> None:
        self._awaited -= request.count
        self._record(self._rounds.take(request.problem, answers[0]))
        self._changed([request.problem])

    def _run_out(self, unplanned: int) -> None:
        searched = [each for each in self._board.plans if self.is_searched(each)]
        untried = unplanned + sum(not self._board.plans[each].estimates for each in searched)
        self.out_of_time = True
        self._record(self._rounds.stop_all())
        self._changed(searched)
        if untried:
            left = f"{counted(untried, 'problem')} could be searched. Sweep again with the session to go on."
            self._recorder.emit(Notice(f"The budget ran out before {left}"))

    def _record(self, plans: Sequence[Plan]) -> None:
        if plans:
            self._recorder.record(Planned(tuple(plans)))
            self._last_race_due.update(plan.problem for plan in plans)
            self._changed(plan.problem for plan in plans)

    def _tasks_a_second(self) -> float:
        """The pace of building and running since the first results, before which it says more of starting up."""
        pipeline, now = self._pipeline, self._stopwatch.seconds
        done = pipeline.builds_done - (pipeline.unfinished - pipeline.unbuilt)
        if done <= 0:
            return 0.0
        first_s, first = self._first_results = self._first_results or (now, done)
        return (done - first) / (now - first_s) if done - first >= 2 * len(pipeline.builders) else 0.0

    def _affordable(self) -> float:
        """How many more candidates the budget has room for, after the work in hand and what finishes each problem."""
        budget, rate = self._options.budget_s, self._tasks_a_second()
        if not (budget and rate):
            return 0 if budget and self._stopwatch.seconds > budget and self._pipeline.builds_done else math.inf
        started = sum(bool(plan.estimates) for each, plan in self._board.plans.items() if self.is_searched(each))
        owed = self._pipeline.unfinished + self._awaited + _TASKS_TO_FINISH * started
        return (budget - self._stopwatch.seconds) * rate - owed

    def _with_id(self, candidate: Candidate) -> Candidate:
        """A file's config that a search could also propose has that one's id, so that it can keep its row."""
        return replace(candidate, instance=self._board.op.with_id(self._board.setup.target, candidate.instance))
