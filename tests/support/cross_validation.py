"""Scores ways of ranking a8w8's candidates against AMD's published winners, on rows that they have not seen."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from engine.core.model import Candidate, Instance, Measurement, Problem
from engine.ops.a8w8.spec import OP
from engine.ops.ck.ranker import Ranker, tunable

Rows = Sequence[Measurement]
Outcome = tuple[int, float | None]  # the winner's rank from 0, and the relative error of its estimated latency
Method = Callable[[Sequence[Instance], Rows, Rows], Iterator[Outcome]]  # instances, training rows, test rows

FOLDS = 5


@dataclass(frozen=True)
class Score:
    rows: int
    first: float
    top_8: float
    median_error: float | None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Score":
        errors = [error for _, error in outcomes if error is not None]
        first, top_8 = (statistics.fmean(rank < top for rank, _ in outcomes) for top in (1, 8))
        return cls(len(outcomes), first, top_8, statistics.median(errors) if errors else None)


def learned(instances: Sequence[Instance], train: Rows, test: Rows) -> Iterator[Outcome]:
    """A split winner has to beat every candidate; an unsplit one, the unsplit. A refused winner is a miss."""
    ranker = Ranker(OP, instances, train)
    for target, problem, winner, us in test:
        estimates = dict(next(ranker.ordered(target, [problem], split_k=winner.split_k > 0)))
        error = abs(estimates[winner] / us - 1) if winner in estimates else None
        yield _rank(problem, winner, list(estimates)), error


def analytic(instances: Sequence[Instance], _: Rows, test: Rows) -> Iterator[Outcome]:
    return learned(instances, [], test)


def popularity(instances: Sequence[Instance], train: Rows, test: Rows) -> Iterator[Outcome]:
    wins = Counter(dict.fromkeys(map(Candidate, instances), 0))
    wins.update(winner for _, _, winner, _ in train)
    order = [candidate for candidate, _ in wins.most_common()]
    for target, problem, winner, us in test:
        field = [each for each in order if winner.split_k or not each.split_k]
        yield (
            _rank(problem, winner, [each for each in field if is_offered(Measurement(target, problem, each, us))]),
            None,
        )


METHODS: dict[str, Method] = {"estimator": learned, "analytic model alone": analytic, "popularity alone": popularity}


def folds(rows: Rows, count: int, seed: int) -> Iterator[tuple[Rows, Rows]]:
    """Training and test rows. All rows of one (N, K), whatever their M, dtype and card, fall on the same side."""
    groups = sorted({weight_shape(row) for row in rows})
    Random(seed).shuffle(groups)
    for fold in range(min(count, len(groups))):
        held = set(groups[fold::count])
        yield [row for row in rows if weight_shape(row) not in held], [row for row in rows if weight_shape(row) in held]


def cross_validate(method: Method, instances: Sequence[Instance], rows: Rows, seed: int) -> Score:
    return Score.of([each for train, test in folds(rows, FOLDS, seed) for each in method(instances, train, test)])


def weight_shape(row: Measurement) -> tuple[int, ...]:
    return row[1].shape[1:]


def is_offered(row: Measurement) -> bool:
    target, problem, winner, _ = row
    return tunable(OP, problem, winner) and winner.split_k <= OP.most_split_k(problem, winner.instance, target)


def _rank(problem: Problem, winner: Candidate, order: Sequence[Candidate]) -> int:
    field = [candidate for candidate in order if tunable(OP, problem, candidate)]
    return field.index(winner) if winner in field else 1 << 30
