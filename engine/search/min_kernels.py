"""Chooses among tied candidates so that the rows share few kernels. Each kernel costs AITER build time."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from engine.core.model import Candidate, Instance, Problem, Result
from engine.core.text import counted
from engine.core.ties import tie_band
from engine.session.leaderboard import Leaderboard


@dataclass(frozen=True)
class MinKernels:
    """The outcome of `min_kernels`, with the number of distinct kernels before and after."""

    changes: Mapping[Problem, Candidate]  # the rows that must take another candidate
    before: int
    after: int

    def __str__(self) -> str:
        kernels, rows = counted(self.before, "kernel"), counted(len(self.changes), "row")
        if not self.changes:
            return f"The rows use {kernels}, and no fewer were found within the tie band"
        return f"From {kernels} to {self.after:,}, by changing {rows} within the tie band"


def min_kernels(board: Leaderboard, problems: Iterable[Problem], can_check: bool = True) -> MinKernels:
    """Find tied kernels that rows can share. Without `can_check`, only fully checked candidates are used."""
    rows = [board.row(problem) for problem in problems if problem in board.plans]
    current = {row.problem: row.candidate for row in rows if row.candidate and not row.left_out}
    choices = {problem: _choices(board, problem, candidate, can_check) for problem, candidate in current.items()}
    used = Counter(candidate.instance for candidate in current.values())
    known = dict.fromkeys([*(each for each, _ in used.most_common()), *(i for some in choices.values() for i in some)])
    number = {instance: at for at, instance in enumerate(known)}  # those in use come first, so few rows change
    kept = greedy_cover({frozenset(map(number.__getitem__, some)) for some in choices.values()})
    if len(kept) >= len(used):
        return MinKernels({}, len(used), len(used))
    chosen = {
        problem: next(candidate for instance, candidate in some.items() if number[instance] in kept)
        for problem, some in choices.items()
    }
    changes = {problem: candidate for problem, candidate in chosen.items() if candidate != current[problem]}
    return MinKernels(changes, len(used), len({candidate.instance for candidate in chosen.values()}))


def _choices(board: Leaderboard, problem: Problem, current: Candidate, can_check: bool) -> dict[Instance, Candidate]:
    """What the row may take: its own candidate, then the ties of its whole group, fastest first."""
    choices = {current.instance: current}
    if board.row(problem).by_hand:
        return choices
    group = [problem] if board.in_parts(problem) else board.group(problem)
    ties = [_ties(board, member, can_check) for member in group if not board.row(member).left_out]
    shared = [candidate for candidate in ties[0] if all(candidate in some for some in ties)]
    if board.in_parts(problem):  # it must still go with the rest of its row
        shared = [each for each in shared if board.op.coupling_key(each) == board.op.coupling_key(current)]
    for candidate in sorted(shared, key=lambda each: (each.split_k, sum(some[each].ranking_us for some in ties))):
        choices.setdefault(candidate.instance, candidate)
    return choices


def _ties(board: Leaderboard, problem: Problem, can_check: bool) -> dict[Candidate, Result]:
    timed = [each for each in board.contenders(problem) if not board.needless_patch(each)]
    tied = (each for each in timed if each.ranking_us <= timed[0].ranking_us + tie_band(timed[0], each))
    return {each.candidate: each for each in tied if can_check or not board.blocker(each)}


def greedy_cover(needs: Collection[frozenset[int]]) -> set[int]:
    """A small set of numbers that meets every need: those with no alternative, then the most useful, one at a time."""
    taken = {number for need in needs if len(need) == 1 for number in need}
    while needs := [need for need in needs if need.isdisjoint(taken)]:
        counts = Counter(number for need in needs for number in need)
        taken.add(max(sorted(counts), key=counts.__getitem__))
    return taken
