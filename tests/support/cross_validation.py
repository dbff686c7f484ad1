"""Scores ways of ranking an op's candidates against AMD's published winners, on rows that they have not seen."""

import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from types import MappingProxyType
from typing import NamedTuple

from engine.core.model import Candidate, Instance, Measurement, Problem, Target
from engine.ops.ck.op import CkOp
from engine.ops.ck.ranker import Ranker, tunable

Rows = Sequence[Measurement]
FOLDS = 5
_MOST_TESTED = 200  # rows of a fold, evenly spread
_MISS = 1 << 30


class Field(NamedTuple):
    """An op with its instances on one arch. Rows of other archs are learnt from, and not tested."""

    op: CkOp
    instances: Sequence[Instance]
    gfx: str = ""  # empty to test every row
    entered: Mapping[tuple[Target, Problem], Collection[str]] = MappingProxyType({})  # see `Shipped.entered`
    worth_trying: Callable[[Problem], Sequence[bool]] | None = None  # see `CkOp.worth_trying`

    def layer(self, row: Measurement) -> tuple[int, ...]:
        """The sizes of the weights: N and K for a GEMM."""
        return tuple(size for name, size in row.problem.sizes if name not in (self.op.table.axis, "stage"))

    def outcome(self, row: Measurement, order: Sequence[Candidate], error: float | None = None) -> "Outcome":
        """Where this order puts the row's winner, among the candidates that AITER's tuner timed for it."""
        winner, backends = row.candidate, self.entered.get((row.target, row.problem))
        entered = (each for each in order if backends is None or each.instance.backend in backends)
        entrants = [each for each in entered if tunable(self.op, row.problem, each)]
        if winner not in entrants:
            return Outcome(winner.instance.backend, _MISS, _MISS, error)
        rank = entrants.index(winner)
        tiles = [(each.instance.backend, self.op.tile(each.instance)[:3]) for each in entrants[: rank + 1]]
        return Outcome(winner.instance.backend, rank, list(dict.fromkeys(tiles)).index(tiles[-1]), error)

    def offers(self, row: Measurement) -> bool:
        target, problem, winner, _ = row
        splits_enough = winner.split_k <= self.op.most_split_k(problem, winner.instance, target)
        return self.op.serves(problem, winner.instance) and splits_enough and tunable(self.op, problem, winner)


class Outcome(NamedTuple):
    """Where a method puts one published winner. Ranks count from 0."""

    backend: str
    rank: int
    tile_rank: int  # among the distinct tiles, each at the place of its best candidate
    error: float | None  # of its estimated latency, relative


Method = Callable[[Field, Rows, Rows], Iterator[Outcome]]  # on training rows and test rows


@dataclass(frozen=True)
class Score:
    rows: int
    first: float
    top_8: float
    top_32: float
    tile_top_4: float
    median_error: float | None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Score":
        errors = [each.error for each in outcomes if each.error is not None]
        first, top_8, top_32 = (statistics.fmean(each.rank < top for each in outcomes) for top in (1, 8, 32))
        tiles = statistics.fmean(each.tile_rank < 4 for each in outcomes)
        return cls(len(outcomes), first, top_8, top_32, tiles, statistics.median(errors) if errors else None)


def learned(field: Field, train: Rows, test: Rows) -> Iterator[Outcome]:
    """A split winner has to beat every candidate; an unsplit one, the unsplit. A refused winner is a miss."""
    ranker = Ranker(field.op, field.instances, train, entered=field.entered, worth_trying=field.worth_trying)
    for row in test:
        target, problem, winner, us = row
        estimates = dict(next(ranker.ordered(target, [problem], split_k=winner.split_k > 0)))
        error = abs(estimates[winner] / us - 1) if winner in estimates else None
        yield field.outcome(row, list(estimates), error)


def analytic(field: Field, _: Rows, test: Rows) -> Iterator[Outcome]:
    return learned(field, [], test)


def popularity(field: Field, train: Rows, test: Rows) -> Iterator[Outcome]:
    wins = Counter(dict.fromkeys(map(Candidate, field.instances), 0))
    wins.update(winner for _, _, winner, _ in train)
    order = [candidate for candidate, _ in wins.most_common()]
    for row in test:
        entrants = (each for each in order if row.candidate.split_k or not each.split_k)
        offered = [each for each in entrants if field.offers(row._replace(candidate=each))]
        yield field.outcome(row, offered)


METHODS: dict[str, Method] = {"estimator": learned, "analytic model alone": analytic, "popularity alone": popularity}


def folds(field: Field, rows: Rows, seed: int) -> Iterator[tuple[Rows, Rows]]:
    """Training and test rows. All rows of one layer, whatever their M, dtype and card, fall on the same side."""
    layers = sorted(set(map(field.layer, rows)))
    Random(seed).shuffle(layers)
    for fold in range(min(FOLDS, len(layers))):
        held = set(layers[fold::FOLDS])
        test = [row for row in rows if field.layer(row) in held and field.gfx in ("", row.target.gfx)]
        if test:
            yield [row for row in rows if field.layer(row) not in held], test[:: -(-len(test) // _MOST_TESTED)]


def cross_validate(method: Method, field: Field, rows: Rows, seed: int) -> list[Outcome]:
    return [each for train, test in folds(field, rows, seed) for each in method(field, train, test)]
