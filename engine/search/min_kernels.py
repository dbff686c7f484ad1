"""The fewest distinct kernels that keep every row within the tie band. Each kernel costs AITER build time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from engine.core.model import Candidate, Instance, Problem, Result
from engine.core.ties import tie_band
from engine.session.leaderboard import Leaderboard

_MOST_STEPS = 200_000  # sets looked at in search of a better cover than the greedy one

Options = frozenset[int]


@dataclass(frozen=True)
class MinKernels:
    changes: Mapping[Problem, Candidate]  # the rows that must take another candidate
    before: int
    after: int

    def __str__(self) -> str:
        kernels = f"{self.before:,} kernel{'s' * (self.before != 1)}"
        if not self.changes:
            return f"The rows use {kernels}, and no fewer were found within the tie band"
        rows = f"{len(self.changes):,} row{'s' * (len(self.changes) != 1)}"
        return f"From {kernels} to {self.after:,}, by changing {rows} within the tie band"


def min_kernels(board: Leaderboard, problems: Iterable[Problem], can_check: bool = True) -> MinKernels:
    """A row that was chosen by hand stays. Without `can_check`, only candidates that need no further check are used."""
    rows = [board.row(problem) for problem in problems if problem in board.plans]
    held = {row.problem: row.candidate for row in rows if row.candidate and not row.left_out}
    offers = {problem: _offers(board, problem, candidate, can_check) for problem, candidate in held.items()}
    used = Counter(candidate.instance for candidate in held.values())
    known = dict.fromkeys([*(each for each, _ in used.most_common()), *(i for some in offers.values() for i in some)])
    number = {instance: at for at, instance in enumerate(known)}  # those in use come first, so few rows change
    kept = smallest_cover({frozenset(map(number.__getitem__, some)) for some in offers.values()})
    if len(kept) >= len(used):
        return MinKernels({}, len(used), len(used))
    chosen = {
        problem: next(candidate for instance, candidate in some.items() if number[instance] in kept)
        for problem, some in offers.items()
    }
    changes = {problem: candidate for problem, candidate in chosen.items() if candidate != held[problem]}
    return MinKernels(changes, len(used), len({candidate.instance for candidate in chosen.values()}))


def _offers(board: Leaderboard, problem: Problem, held: Candidate, can_check: bool) -> dict[Instance, Candidate]:
    """What the row may take: its own candidate, then the ties of its whole group, fastest first."""
    offers = {held.instance: held}
    if board.row(problem).by_hand:
        return offers
    group = [problem] if board.in_parts(problem) else board.group(problem)
    ties = [_ties(board, member, can_check) for member in group if not board.row(member).left_out]
    shared = [candidate for candidate in ties[0] if all(candidate in some for some in ties)]
    if board.in_parts(problem):  # it must still go with the rest of its row
        shared = [candidate for candidate in shared if board.op.coupling_key(candidate) == board.op.coupling_key(held)]
    for candidate in sorted(shared, key=lambda each: (each.split_k, sum(some[each].ranking_us for some in ties))):
        offers.setdefault(candidate.instance, candidate)
    return offers


def _ties(board: Leaderboard, problem: Problem, can_check: bool) -> dict[Candidate, Result]:
    timed = sorted((each for each in board.results(problem).values() if each.us), key=lambda each: each.ranking_us)
    best = next((result for result in timed if not board.fault(result)), None)
    if best is None:
        return {}
    hindrance = board.fault if can_check else board.blocker
    return {
        result.candidate: result
        for result in timed
        if result.ranking_us <= best.ranking_us + tie_band(best, result) and not hindrance(result)
    }


def smallest_cover(needs: Iterable[Options]) -> set[int]:
    """The fewest numbers such that each set has one of them. On a vast input, the fewest found in a fixed effort."""
    ordered = sorted(needs, key=lambda options: (len(options), sorted(options)))
    forced = {number for options in ordered if len(options) == 1 for number in options}
    left = [options for options in ordered if options.isdisjoint(forced)]
    best, steps = _greedy(left), 0

    def search(open_: Sequence[Options], taken: list[int]) -> None:
        nonlocal best, steps
        steps += len(open_)
        if not open_:
            best = min(best, taken, key=len)
        elif steps < _MOST_STEPS and len(taken) + _disjoint(open_) < len(best):
            for number in sorted(open_[0]):
                search([options for options in open_ if number not in options], [*taken, number])

    search(left, [])
    return forced.union(best)


def _greedy(open_: Sequence[Options]) -> list[int]:
    taken = []
    while open_:
        counts = Counter(number for options in open_ for number in options)
        taken.append(max(sorted(counts), key=counts.__getitem__))
        open_ = [options for options in open_ if taken[-1] not in options]
    return taken


def _disjoint(sets: Sequence[Options]) -> int:
    """Sets with nothing in common need a number each, which bounds a cover from below."""
    seen: set[int] = set()
    count = 0
    for options in sets:
        if seen.isdisjoint(options):
            seen |= options
            count += 1
    return count
