"""The rounds of a wide search: which problem gets the next candidates, and when each has had enough."""

import heapq
import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from engine.core.commands import Options
from engine.core.model import Estimate, Plan, Problem, Status
from engine.session.leaderboard import Leaderboard

Timing = tuple[Mapping[str, Any], float | None]  # an instance's parameters, and its µs or None if it failed

NEIGHBOURS, BEST_OF_EACH = 8, 32  # other problems that a proposal learns from, and how many of their timings
_LARGEST_ROUND = 64  # candidates
_GAIN = 1.01
_SHARED_IN_A_BUCKET = 8  # candidates


class _Pace(NamedTuple):
    """How many candidates a search spends."""

    in_a_round: int
    usual_total: int  # for a problem
    # A search ends when it promises less than this share of the time, and so many candidates have brought no gain.
    ends: tuple[tuple[float, int], ...]
    ends_with_a_budget: tuple[tuple[float, int], ...]


_USUAL = _Pace(12, 72, ((0.005, 24), (math.inf, 96)), ((0.001, 96), (math.inf, 1000)))
_OF_CK = _Pace(6, 24, ((0.005, 12), (math.inf, 24)), ((0.001, 24), (math.inf, 240)))  # a compile takes 20 to 50 s


@dataclass(frozen=True)
class Request:
    """All that a proposal depends on. Timings are fastest first."""

    problem: Problem
    count: int
    timings: list[Timing]
    neighbours: tuple[tuple[Problem, list[Timing]], ...]


@dataclass(frozen=True)
class Proposal:
    """The candidates to try next, and the gain that the best of them promises, as a share of the time."""

    estimates: tuple[Estimate, ...]
    promise: float


def nearest(problem: Problem, others: Iterable[Problem]) -> list[Problem]:
    """The problems that are most like this one, nearest first. M counts double, as it decides the kind of tile."""

    def distance(other: Problem) -> float:
        pairs = zip(problem.sizes, other.shape, strict=True)
        apart = (abs(math.log2(max(a, 16) / max(b, 16))) * (1 + (name == "M")) for (name, a), b in pairs)
        return sum(apart) + (other.dtype != problem.dtype)

    return heapq.nsmallest(NEIGHBOURS, others, key=distance)


class Rounds:
    """Shares a sweep's time among its problems. All but their last promise is read from the leaderboard, so it resumes.

    Problems that must share a kernel are searched as one, under the first of them.
    """

    def __init__(self, board: Leaderboard, options: Options, builders: int) -> None:
        self._board, self._options, self._builders = board, options, builders
        self._pace = _OF_CK if board.op.tile_rules else _USUAL
        self._promises: dict[Problem, float] = {}  # of those that are still searched
        self._asked: set[Problem] = set()  # a proposal is awaited
        self._buckets: dict[Hashable, list[Problem]] = {}

    def __len__(self) -> int:
        return len(self._promises)

    def add(self, problems: Iterable[Problem]) -> None:
        for first in dict.fromkeys(self._board.group(each)[0] for each in problems):
            self._promises[first] = math.inf
            self._buckets.setdefault(self._board.bucket(first).key, []).append(first)

    def is_searched(self, problem: Problem) -> bool:
        return self._board.group(problem)[0] in self._promises

    def expected_candidates(self) -> int:
        """Roughly how many more will be proposed."""
        return sum(max(self._pace.in_a_round, self._pace.usual_total - self._proposed(each)) for each in self._promises)

    def next_request(self, is_busy: Callable[[Problem], bool], affordable: float = math.inf) -> Request | None:
        """A request for the problem with most to gain, of those whose last round is over.

        `affordable` is the number of candidates that the budget has left.
        """
        ready = (each for each in self._promises if each not in self._asked)
        ready = (each for each in ready if not any(map(is_busy, self._board.group(each))))
        if (problem := max(ready, key=self._priority, default=None)) is None:
            return None
        self._asked.add(problem)
        timings = self._timings(problem)
        count: float = min(max(self._pace.in_a_round, 2 * self._builders // len(self)), _LARGEST_ROUND)
        unstarted = sum(promise == math.inf for promise in self._promises.values())
        count = min(count, max(self._pace.in_a_round // 2, affordable / max(1, unstarted)), self._left_of_top(problem))
        others = (each for each in self._board.plans if each != problem and self._board.results(each))
        neighbours = tuple((each, self._timings(each)[:BEST_OF_EACH]) for each in nearest(problem, others))
        return Request(problem, max(1, int(count)), timings, neighbours)

    def take(self, problem: Problem, proposal: Proposal) -> list[Plan]:
        """The plans that this answer changes."""
        self._asked.discard(problem)
        if problem not in self._promises:
            return []
        ends = self._pace.ends_with_a_budget if self._options.budget_s else self._pace.ends
        fruitless = min(self._fruitless(problem), self._proposed(problem) if self._pace is _OF_CK else math.inf)
        spent = any(proposal.promise < promise and fruitless >= count for promise, count in ends)
        if spent or not proposal.estimates:
            group = self._board.group(problem)
            plans = {each: self._board.plans[each] for each in group}
            plans |= {plan.problem: plan for plan in self._stop(problem)}
            return [replace(plan, search="ended") if each in group else plan for each, plan in plans.items()]
        if self._left_of_top(problem) <= 0:
            return self._stop(problem)
        self._promises[problem] = proposal.promise
        return self._grown([problem], proposal.estimates)

    def stop_all(self) -> list[Plan]:
        return [plan for problem in list(self._promises) for plan in self._stop(problem)]

    def _stop(self, problem: Problem) -> list[Plan]:
        """Stop its search. One config serves a bucket, so when its last search stops, all try each other's best."""
        del self._promises[problem]
        mates = self._buckets[self._board.bucket(problem).key]
        if len(mates) == 1 or any(each in self._promises for each in mates):
            return []
        leaders = [self._board.contenders(each) for each in sorted(mates, key=self._weight, reverse=True)]
        in_turns = [some[place] for place in range(_SHARED_IN_A_BUCKET) for some in leaders if place < len(some)]
        shared = {each.candidate: Estimate(each.candidate, each.ranking_us) for each in in_turns}
        return self._grown(mates, list(shared.values())[:_SHARED_IN_A_BUCKET])

    def _grown(self, firsts: Sequence[Problem], estimates: Sequence[Estimate]) -> list[Plan]:
        grown = []
        for plan in (self._board.plans[member] for first in firsts for member in self._board.group(first)):
            planned = {each.candidate for each in plan.estimates}
            if new := [each for each in estimates if each.candidate not in planned]:
                grown.append(replace(plan, estimates=tuple(sorted([*plan.estimates, *new], key=lambda each: each.us))))
        return grown

    def _priority(self, problem: Problem) -> tuple[float, float]:
        return self._promises[problem] * self._weight(problem), self._board.plans[problem].calls or 0

    def _weight(self, problem: Problem) -> float:
        """Its share of production's time where calls are known. Without them, all weigh the same."""
        calls = sum(self._board.plans[each].calls or 0 for each in self._board.group(problem))
        times = (each.ranking_us for each in self._board.results(problem).values() if each.us) if calls else ()
        return max(1, calls) * min(times, default=1.0)

    def _proposed(self, problem: Problem) -> int:
        """How many candidates the search has added. For CK, whose plan starts with AITER's list, the new instances."""
        estimates = self._board.plans[problem].estimates
        return sum(each.candidate.instance.is_new for each in estimates) if self._pace is _OF_CK else len(estimates)

    def _left_of_top(self, problem: Problem) -> float:
        return (self._options.top or math.inf) - len(self._board.plans[problem].estimates)

    def _fruitless(self, problem: Problem) -> int:
        """How many candidates have been tried since the last that gained."""
        times = [us or math.inf for _, us in self._in_order(problem)]
        close = _GAIN * min(times, default=0)
        return len(times) - 1 - next((at for at, us in enumerate(times) if us <= close), 0)

    def _timings(self, problem: Problem) -> list[Timing]:
        return sorted(self._in_order(problem), key=lambda timing: timing[1] or math.inf)

    def _in_order(self, problem: Problem) -> list[Timing]:
        """Each candidate's mean time on the problems that must share it. A failure on any, or in a check, counts."""
        board, timings = self._board, list[Timing]()
        members = [board.results(each) for each in board.group(problem)]
        for candidate in (each for each in board.results(problem) if not each.instance.vendor):
            results = [member[candidate] for member in members if candidate in member]
            sound = all(each.us and all(c.status is Status.OK for c in each.checks) for each in results)
            us = statistics.geometric_mean(each.ranking_us for each in results) if sound else None
            timings.append((candidate.instance.params, us))
        return timings
