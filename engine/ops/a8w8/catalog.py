"""The a8w8 candidates that one AITER tree offers on one target, with their estimates."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from engine.aiter import AiterTree
from engine.model import Candidate, Estimate, Plan, Problem, Target
from engine.ops.a8w8.instances import read_instances, refusal
from engine.ops.a8w8.ranker import Ranker
from engine.ops.base import Catalog
from engine.paths import cache_dir
from engine.search.features import card_name
from engine.search.history import recall
from engine.tables.a8w8_table import ShippedTable, dialect_of, measured_rows

_MOST_RECALLED = 200  # problems from the user's own sweeps, latest first


class A8w8Catalog(Catalog):
    def __init__(self, tree: AiterTree, target: Target) -> None:
        self.instances = read_instances(tree)
        self.dialect = dialect_of(tree)
        self._target = target
        self._shipped = ShippedTable(tree, target, self.instances)
        self._winners = measured_rows(tree, self.instances)
        self._published: dict[Problem, dict[Candidate, float]] = {}
        for card, problem, candidate, us in self._winners:
            if card_name(card) == card_name(target):
                self._published.setdefault(problem, {})[candidate] = us

    def plans(self, problems: Sequence[Problem], split_k: bool) -> list[Plan]:
        return [
            Plan(
                problem,
                tuple(sorted(estimates, key=lambda estimate: bool(estimate.refusal))),
                self._shipped.pick(problem),
                caveat=self._ranker.estimator.caveat(self._target, problem),
            )
            for problem, estimates in self._estimates(problems, split_k)
        ]

    def ranking(
        self, problems: Sequence[Problem], split_k: bool, top: int
    ) -> Iterator[tuple[Problem, Sequence[Estimate]]]:
        for problem, estimates in self._estimates(problems, split_k):
            yield problem, list(islice((estimate for estimate in estimates if not estimate.refusal), top or None))

    @cached_property
    def _ranker(self) -> Ranker:
        swept = recall("a8w8", self.instances, _MOST_RECALLED)
        return Ranker(self.instances, self._winners, swept, cache_dir() / "estimators")

    def _estimates(self, problems: Sequence[Problem], split_k: bool) -> Iterator[tuple[Problem, Iterator[Estimate]]]:
        """Fastest first, and lazily: making an estimate's object costs more than estimating."""
        for problem, ordered in zip(problems, self._ranker.ordered(self._target, problems, split_k), strict=True):
            yield problem, self._annotated(problem, ordered)

    def _annotated(self, problem: Problem, ordered: Iterator[tuple[Candidate, float]]) -> Iterator[Estimate]:
        published = self._published.get(problem)
        for candidate, us in ordered:
            yield Estimate(candidate, us, published.get(candidate) if published else None, refusal(problem, candidate))
