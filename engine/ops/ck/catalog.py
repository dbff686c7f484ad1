"""The candidates of a CK op that one AITER tree offers on one target, with their estimates."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Estimate, Instance, Plan, Problem, Target
from engine.core.paths import cache_dir
from engine.core.space import Space
from engine.estimator.features import card_name
from engine.ops.base import Catalog
from engine.ops.ck.op import CkOp
from engine.ops.ck.ranker import Ranker, own_measurements
from engine.ops.ck.tiles.list_end import find_list_end
from engine.ops.ck.tiles.request import requested_instances
from engine.ops.ck.tiles.space import Designs, TileSpace


class CkCatalog(Catalog):
    """The catalog of every CK op. Its estimates learn from AITER's tables and from the user's sweeps."""

    def __init__(self, op: CkOp, tree: AiterTree, target: Target) -> None:
        self._op, self._tree, self._target = op, tree, target
        self._shipped = op.shipped(tree, target)
        reader = self._shipped.reader
        self.instances, self.table_dialect = reader.instances, reader.dialect
        self.table_layout = ",".join(reader.dialect.header)
        self.list_end = find_list_end(op.tile_rules, tree) if op.tile_rules else None
        self._winners = self._shipped.winners()
        self._published: dict[Problem, dict[Candidate, float]] = {}
        for card, problem, candidate, us in self._winners:
            if card_name(card) == card_name(target):
                self._published.setdefault(problem, {})[candidate] = us

    def add_tiles(self, tiles: Sequence[str]) -> Sequence[Instance]:
        asked = requested_instances(self._op.tile_rules, tiles, self._target, self.instances)
        self.instances = [*self.instances, *(each for each in asked if each.is_new)]
        return asked

    def wide_space(self, problem: Problem) -> Space:
        return TileSpace(self._designs, problem)

    @cached_property
    def _designs(self) -> Designs:
        return Designs(self._op, self._target, self._shipped.reader.instances, self._tree.ck)

    def plans(self, problems: Sequence[Problem], split_k: bool) -> list[Plan]:
        return [self._plan(problem, list(estimates)) for problem, estimates in self._estimates(problems, split_k)]

    def ranking(
        self, problems: Sequence[Problem], split_k: bool, top: int
    ) -> Iterator[tuple[Problem, Sequence[Estimate]]]:
        for problem, estimates in self._estimates(problems, split_k):
            yield problem, list(islice((estimate for estimate in estimates if not estimate.unsupported), top or None))

    def _plan(self, problem: Problem, estimates: Sequence[Estimate]) -> Plan:
        rival = self._shipped.rival(problem)
        if not estimates:
            why = self._op.dtype_error(problem.dtype, self._target) or self._op.lacking_in(self._tree, problem.dtype)
            return Plan(problem, (), caveat=why or "this AITER has no kernel for this kind of problem", rival=rival)
        ordered = tuple(sorted(estimates, key=lambda estimate: bool(estimate.unsupported)))
        baseline = self._shipped.lookup.find(problem).candidate
        caveat = self._ranker.estimator.caveat(self._target, problem)
        return Plan(problem, ordered, baseline, caveat=caveat, rival=rival, shipped=self._shipped.around(problem))

    @cached_property
    def _ranker(self) -> Ranker:
        swept = own_measurements(self._op, self.instances)
        unsplit = {each for each in self.instances if not self._op.splits_k(self._tree, each)}
        folder, entered = cache_dir() / "estimators", self._shipped.entered()
        return Ranker(self._op, self.instances, self._winners, swept, folder, unsplit, entered, self._worth_trying())

    def _worth_trying(self) -> Callable[[Problem], Sequence[bool]] | None:
        """What AITER's tuner would try, and what AITER runs now: a padded size's kernel may be no such one."""
        places = {instance: place for place, instance in enumerate(dict.fromkeys(self.instances))}
        if not (tried := self._op.worth_trying(self._tree, self._target, list(places))):
            return None

        def with_baseline(problem: Problem) -> list[bool]:
            answers = list(tried(problem))
            if baseline := self._shipped.lookup.find(problem).candidate:
                answers[places[baseline.instance]] = True
            return answers

        return with_baseline

    def _estimates(self, problems: Sequence[Problem], split_k: bool) -> Iterator[tuple[Problem, Iterator[Estimate]]]:
        """Each problem's estimates, fastest first. They are lazy, as making the objects costs more than estimating."""
        for problem, ordered in zip(problems, self._ranker.ordered(self._target, problems, split_k), strict=True):
            yield problem, self._annotated(problem, ordered)

    def _annotated(self, problem: Problem, ordered: Iterator[tuple[Candidate, float]]) -> Iterator[Estimate]:
        published, kinds, reasons = self._published.get(problem), self._kinds, dict[tuple[int, int], str]()
        for candidate, us in ordered:
            key = kinds[candidate.instance], candidate.split_k
            if (reason := reasons.get(key)) is None:
                reason = reasons[key] = self._op.unsupported_reason(problem, candidate)
            yield Estimate(candidate, us, published.get(candidate) if published else None, reason)

    @cached_property
    def _kinds(self) -> dict[Instance, int]:
        """A number for each instance, which is shared by those that are refused alike."""
        numbers: dict[Hashable, int] = {}

        def key(instance: Instance) -> Hashable:
            hints = backend.hints if (backend := self._op.backends.get(instance.backend)) else ()
            return tuple(each for each in instance.params.items() if each[0] not in hints)

        return {each: numbers.setdefault(key(each), len(numbers)) for each in self.instances}
