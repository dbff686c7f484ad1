"""Decides which candidates and checks a problem still needs, given its results so far."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from engine.core.commands import EVERY, Options
from engine.core.model import Candidate, Case, Estimate, Instance, Plan, Problem, Result, Status
from engine.core.ties import BETWEEN_RACES
from engine.core.trust import was_disturbed
from engine.devices.race import ENOUGH
from engine.search.filters import admits
from engine.session.leaderboard import Leaderboard

_LEADERS, _LEADER_MARGIN = 6, 1.03
FINALISTS, _FINALIST_MARGIN = 4, 1.05
_IN_LAST_RACE, _DRIFT = 8, 1.12  # a long kernel's time can differ by nearly this much between races
_MOST_COMBINED = 16  # of a part's candidates that are put in order by their combinations, when all are to be tried


class Task(NamedTuple):
    """One run of a candidate in one case. The problem's own case gives its result, and any other gives a check."""

    problem: Problem
    candidate: Candidate
    case: Case

    @property
    def is_check(self) -> bool:
        return self.case != Case(self.problem)


@dataclass(frozen=True)
class Planner:
    """Lists the work that is left for a problem. It keeps no state of its own."""

    board: Leaderboard
    options: Options
    named: tuple[Instance, ...]  # by `options.instances`
    search: bool  # False to do no more than complete the row as it stands
    tiled: tuple[Instance, ...] = ()  # by `options.tiles`
    tables: tuple[str, ...] = ()  # the user's, for AITER's own op to read

    def candidates(self, problem: Problem) -> list[Candidate]:
        """The candidates that should have a result, best first."""
        row = self.board.row(problem)
        chosen = [row.candidate] if row.candidate else []
        plan = self.board.plans[problem]
        if not self.search or (plan.search != "none" and not plan.estimates):  # its search has not had a turn yet
            return chosen
        if (tiled := self._of_tiles(problem)) and self.options.device == "emulator" and not self.named:
            return list(dict.fromkeys([*tiled, *chosen]))  # nothing is timed, so there is no list to beat
        searched = self._searched_in_combinations(problem) if self.board.in_parts(problem) else self._searched(problem)
        searched += tiled  # last, so that a sweep which is cut short has timed what they must beat
        # A disturbed time competes for the row whatever is searched now, so it is always taken again.
        disturbed = [each for each, result in self.board.results(problem).items() if was_disturbed(result)]
        return list(dict.fromkeys([*searched[:1], *chosen, *self._references(problem), *searched[1:], *disturbed]))

    def has_wanted(self, plan: Plan) -> bool:
        """Whether the plan has an instance that is named or, with no names, one that passes the filter."""
        instances, only = (each.candidate.instance for each in plan.estimates), self.options.only
        if self.named:
            return not set(self.named).isdisjoint(instances)
        return not only or any(admits(self.board.op, each, only) for each in instances)

    def follow_ups(self, problem: Problem) -> list[Task]:
        """The checks and samples still due for the row's candidate, and for the incumbent, which an export may keep."""
        tasks = []
        for candidate in dict.fromkeys([self.board.row(problem).candidate, self.board.plans[problem].incumbent]):
            result = self.board.results(problem).get(candidate) if candidate else None
            if result and not self.board.fault(result):
                if result.source == "measured" and len(result.samples) < ENOUGH:  # dropped early, and chosen since
                    tasks.append(Task(problem, result.candidate, Case(problem)))
                tasks += [Task(problem, result.candidate, case) for case in self.board.unchecked(result)]
            elif result and result.us and result.candidate.instance.kernel_id is None:  # a new row may rely on it
                tasks += [Task(problem, result.candidate, case) for case in self.board.unchecked(result)]
        return [*tasks, *self._races_at_captured_sizes(problem)]

    def last_race(self, problem: Problem) -> list[Result]:
        """The results to time together when a search ends, since they come from many races: the best, and AITER's."""
        timed, results = self.board.contenders(problem), self.board.results(problem)
        close = _fastest(timed, _IN_LAST_RACE, _DRIFT)
        references = (results[each] for each in self._references(problem) if each in results)
        return [*close, *(each for each in references if close and each.samples and each not in close)]

    def finals(self, problem: Problem) -> list[Task]:
        """What follows that race: the fastest candidates, and the row's, at both ends of the problem's bucket."""
        timed, chosen = self.board.contenders(problem), self.board.row(problem).result
        close = _fastest(timed, FINALISTS, _FINALIST_MARGIN)
        # Where there is a kernel to displace, `follow_ups` times the row's for as long as that could be a gain.
        also = chosen in timed and chosen not in close and not self.board.plans[problem].displaced
        finalists = [*close, chosen] if chosen and also else close
        ends = [Case(size) for size in self.board.bucket(problem).ends]
        due = ((each, end) for end in ends for each in finalists if _is_untimed(each, end))
        return [Task(problem, each.candidate, end) for each, end in due if self._bears_on(each, end.problem)]

    def is_timed(self, problem: Problem, case: Case) -> bool:
        return case == Case(problem) or case in self.board.captured_cases(problem)

    def _races_at_captured_sizes(self, problem: Problem) -> list[Task]:
        """The row's kernel, and AITER's, at the far end of each range of sizes that the row would take from it."""
        board, tasks = self.board, []
        plan, chosen, results = board.plans[problem], board.row(problem).result, board.results(problem)
        if not (plan.displaced and chosen) or board.fault(chosen):
            return []
        held = results.get(plan.incumbent) if plan.incumbent and plan.incumbent.instance.kernel_id is None else None
        if held and held.ranking_us < chosen.ranking_us:  # a config that AITER has already, which a new row would take
            chosen = held
        for each in plan.displaced:
            other = results.get(each.candidate)
            if other is None or other is chosen or not (other.status is Status.OK or _only_elsewhere(other, plan)):
                continue
            if each.size == problem:
                if not board.in_parts(problem) and chosen.ranking_us > other.ranking_us * (1 + BETWEEN_RACES):
                    return []  # it has lost at its own size, as every slower kernel would
                continue
            for result in (chosen, other) if self._bears_on(chosen, each.size) else ():
                if _is_untimed(result, Case(each.size)):
                    tasks.append(Task(problem, result.candidate, Case(each.size)))
        return tasks

    def _bears_on(self, result: Result, size: Problem) -> bool:
        """Whether calls of this size could get the result's kernel, if it were exported."""
        op, dialect = self.board.op, self.board.dialect
        return op.fills_bucket(result.candidate) or not dialect or result.problem in op.table.lookups(size, dialect)

    def kept(self, problem: Problem) -> set[Candidate | None]:
        """The candidates whose latency is shown or compared against even if they lose."""
        return {self.board.row(problem).candidate, *self._references(problem)}

    def leaders(self, problem: Problem) -> list[Result]:
        """The fastest results so far. New candidates are timed in turns with them, as clocks drift between batches."""
        timed = [each for each in self.board.contenders(problem) if each.samples]
        return _fastest(timed, _LEADERS, _LEADER_MARGIN)

    def _references(self, problem: Problem) -> list[Candidate]:
        plan = self.board.plans[problem]
        displaced = [each.candidate for each in plan.displaced]
        if self.named:
            return displaced
        sharing = [problem] if self.board.in_parts(problem) else self.board.group(problem)
        incumbents = [self.board.plans[member].incumbent for member in sharing]
        vendor = self.board.op.vendor_baseline(problem) if self.options.device == "gpu" else None
        references = filter(None, (*incumbents, plan.baseline, *displaced, vendor))
        # The baseline may be a library, which only a GPU runs.
        return [each for each in references if self.options.device == "gpu" or not each.instance.vendor]

    def _of_tiles(self, problem: Problem) -> list[Candidate]:
        """The best candidates of the tiles that were asked for. `top` counts them apart from the list's."""
        if not self.tiled:
            return []
        likely = self._ranked(problem, lambda each: each.instance in self.tiled and self._may_split(each))[0]
        return likely[: self.options.top or None]

    def _searched(self, problem: Problem) -> list[Candidate]:
        likely, doubtful = self._ranked(problem, self._allows)
        if self.named:
            labelled = {instance: instance for instance in self.named}  # equal instances have several ids
            likely, doubtful = (
                [Candidate(labelled[each.instance], each.split_k) for each in some if each.instance in labelled]
                for some in (likely, doubtful)
            )
        top = self.options.top or EVERY
        if top == EVERY or self.options.space == "wide":  # there `top` limits the plan itself
            return likely + doubtful
        # A refused candidate does not count towards `top`. If all are expected to be refused, a few are still tried.
        group, numbered = self.board.group(problem), (each for each in likely if each.instance.kernel_id is not None)
        open_ = [each for each in numbered if not any(self._was_refused(member, each) for member in group)]
        unsplit = [each for each in open_ if not each.split_k][:1]  # every split may well fail its checks
        return open_[:top] + unsplit + self._best_of_each_compiler(open_) if open_ else doubtful[:top]

    def _best_of_each_compiler(self, ranked: Sequence[Candidate]) -> list[Candidate]:
        """On a GPU each takes part, since estimates compare worst across back ends."""
        further = self.board.op.backends
        best = {each.instance.backend in further: each for each in reversed(ranked)}
        return list(best.values()) if self.options.device == "gpu" else []

    def _ranked(self, problem: Problem, allows: Callable[[Candidate], bool]) -> tuple[list[Candidate], list[Candidate]]:
        """Candidates by their estimated slowdown over the whole group: those likely to be supported, and the rest."""
        slowdown: dict[Candidate, float] = {}
        doubtful: dict[Candidate, None] = {}
        for member in self.board.group(problem):
            estimates = self.board.plans[member].estimates
            for estimate in estimates:
                if not allows(estimate.candidate):
                    continue
                if estimate.unsupported:
                    doubtful[estimate.candidate] = None
                else:
                    slowdown[estimate.candidate] = slowdown.get(estimate.candidate, 0) + estimate.us / estimates[0].us
        return sorted((each for each in slowdown if each not in doubtful), key=slowdown.__getitem__), list(doubtful)

    def _searched_in_combinations(self, problem: Problem) -> list[Candidate]:
        """For a row of several parts: the candidates of the fastest combinations whose coupling keys agree."""
        members, top = self.board.group(problem), self.options.top or EVERY
        offers = [self._offered(member) for member in members]
        open_ = [
            [each for each in offer if not each.unsupported and not self._was_refused(member, each.candidate)]
            for member, offer in zip(members, offers, strict=True)
        ]
        first, *others = (self._leading(offer, _MOST_COMBINED if top == EVERY else top) for offer in open_)
        coupled = [each for key in first for each in product(first[key], *(other.get(key, ()) for other in others))]
        heeded = [each for each in coupled if self.board.run_together(problem, [e.candidate for e in each])]
        taken: list[dict[Candidate, None]] = [{} for _ in members]
        for combo in sorted(heeded or coupled, key=lambda combo: sum(each.us for each in combo)):
            grown = [{**some, each.candidate: None} for some, each in zip(taken, combo, strict=True)]
            if top == EVERY or max(map(len, grown)) <= top:
                taken = grown
        index = members.index(problem)
        offered = [each.candidate for each in offers[index]]
        follows = self.named and not any(each.instance in self.named for each in offered)
        if top == EVERY and not follows:
            return [*taken[index], *offered]
        # With no combination, a few are still tried, since only the kernel's own host code can refuse for certain.
        return list(taken[index]) or offered[: 1 if top == EVERY else top]

    def _leading(self, estimates: Sequence[Estimate], most: int) -> dict[Hashable, list[Estimate]]:
        """For each coupling key, the first few of each back end. No later one is in a combination that is taken."""
        leading: dict[Hashable, list[Estimate]] = {}
        seen = Counter[Hashable]()
        for each in estimates:
            key, backend = self.board.op.coupling_key(each.candidate), each.candidate.instance.backend
            seen[key, backend] += 1
            if seen[key, backend] <= most:
                leading.setdefault(key, []).append(each)
        return leading

    def _offered(self, part: Problem) -> list[Estimate]:
        """A part's allowed estimates. If `--instances` names none of them, it does not restrict this part."""
        estimates = self.board.plans[part].estimates
        allowed = [each for each in estimates if self._allows(each.candidate)]
        return [each for each in allowed if each.candidate.instance in self.named] or allowed

    def _allows(self, candidate: Candidate) -> bool:
        if not self._may_split(candidate) or (candidate.instance.is_new and self.options.space != "wide"):
            return False
        return not self.options.only or admits(self.board.op, candidate.instance, self.options.only)

    def _may_split(self, candidate: Candidate) -> bool:
        return self.options.split_k or not candidate.split_k  # an earlier sweep may have planned it

    def _was_refused(self, problem: Problem, candidate: Candidate) -> bool:
        result = self.board.results(problem).get(candidate)
        return result is not None and result.status is Status.UNSUPPORTED


def _fastest(ranked: Sequence[Result], most: int, margin: float) -> list[Result]:
    """Of the first `most` results, those that take at most `margin` times as long as the first."""
    return [each for each in ranked[:most] if each.ranking_us <= ranked[0].ranking_us * margin]


def _only_elsewhere(result: Result, plan: Plan) -> bool:
    """Whether this is AITER's own op, and that is timed only at other sizes than the problem's."""
    return result.candidate.instance.is_public_op and result.candidate != plan.baseline


def _is_untimed(result: Result, case: Case) -> bool:
    return all(check.case != case for check in result.checks if check.us or check.status is not Status.OK)
