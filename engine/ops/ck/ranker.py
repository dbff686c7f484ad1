"""Applies the estimator to an op's instances."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

import numpy as np

from engine.core.model import Candidate, Instance, Measurement, Problem, Target
from engine.core.tiling import GemmShape, Tile
from engine.estimator.estimator import CandidateIndex, Estimator, Observation
from engine.estimator.features import Calls, Indices, Point
from engine.estimator.history import recall
from engine.ops.base import Op
from engine.ops.ck.op import CkOp
from engine.ops.validation import is_valid

_MOST_WINNERS = 800  # a larger table is thinned, as the fit grows with the square of its observations
_MOST_RECALLED = 200  # problems from the user's own sweeps, latest first
_BATCH = 128  # problems estimated at once
_OF_A_TILE, _OF_THE_WINNERS = 3, 32  # the losers that an observation takes of one tile's variants, if it has many


class Ranked(Protocol):
    """What a ranker asks of an op. `CkOp` describes each method."""

    def tile(self, instance: Instance) -> Tile: ...
    def gemm_shape(self, problem: Problem) -> GemmShape: ...
    def dtype_error(self, dtype: str, target: Target) -> str: ...
    def kind_of(self, problem: Problem) -> Hashable: ...
    def serves(self, problem: Problem, instance: Instance) -> bool: ...
    def unsupported_reason(self, problem: Problem, candidate: Candidate) -> str: ...
    def most_split_k(self, problem: Problem, instance: Instance, target: Target) -> int: ...


class Ranker:
    """Orders an op's candidates by estimated latency, having turned its measurements into observations."""

    def __init__(
        self,
        op: Ranked,
        instances: Sequence[Instance],
        winners: Sequence[Measurement],
        swept: Sequence[Measurement] = (),
        cache_folder: Path | None = None,
        unsplit: Collection[Instance] = (),
        entered: Mapping[Point, Collection[str]] = MappingProxyType({}),
        worth_trying: Callable[[Problem], Sequence[bool]] | None = None,
    ) -> None:
        """Learn from the rows of a tuned table, and from sweeps, which timed the losers too.

        `entered` has the back ends that each row's winner was tuned against; by default, all that win any row.
        `worth_trying` has an answer for each distinct instance.
        """
        self._worth_trying = worth_trying
        self._op, self._instances = op, list(dict.fromkeys(instances))
        self._splittable = [index for index, instance in enumerate(self._instances) if instance not in unsplit]
        self._index = {instance: index for index, instance in enumerate(self._instances)}
        self._candidate = cache(lambda index, split_k: Candidate(self._instances[index], split_k))
        self._masks: dict[Hashable, np.ndarray] = {}
        tiles = list(map(op.tile, self._instances))
        self._backends = np.array([instance.backend for instance in self._instances], str)
        kinds: dict[Hashable, int] = {}
        keys = zip(self._backends.tolist(), tiles, strict=True)
        self._kinds = np.array([kinds.setdefault((backend, tile[:3]), len(kinds)) for backend, tile in keys], np.intp)
        observations = [*self._table_observations(winners, entered), *self._sweep_observations(swept)]
        params = [instance.params for instance in self._instances]
        self.estimator = Estimator(tiles, params, op.gemm_shape, observations, cache_folder)

    def ordered(
        self, target: Target, problems: Sequence[Problem], split_k: bool
    ) -> Iterator[Iterator[tuple[Candidate, float]]]:
        """For each problem, every candidate with its estimated µs, fastest first, refused or not."""
        for first in range(0, len(problems), _BATCH):
            batch = problems[first : first + _BATCH]
            calls = self._calls(target, batch, split_k)
            us = self.estimator.us(target, batch, calls)
            for order in np.split(np.lexsort((us, calls.point)), calls.point.searchsorted(range(1, len(batch)))):
                candidates = map(self._candidate, calls.kernel[order].tolist(), calls.split_k[order].tolist())
                yield zip(candidates, us[order].tolist(), strict=True)

    def _calls(self, target: Target, problems: Sequence[Problem], split_k: bool) -> Calls:
        op, instances = self._op, self._instances
        most = np.zeros((len(problems), len(instances)), np.intp)  # each pair's largest splitK, or -1 for no call
        if split_k:
            splittable = [instances[index] for index in self._splittable]
            most[:, self._splittable] = [[op.most_split_k(p, each, target) for each in splittable] for p in problems]
        if type(op).serves is not CkOp.serves:
            most[np.array([self._unserved(problem) for problem in problems], bool).reshape(most.shape)] = -1
        if self._worth_trying:
            most[~np.array([self._worth_trying(problem) for problem in problems], bool)] = -1
        most[[bool(op.dtype_error(problem.dtype, target)) for problem in problems]] = -1
        return Calls(*np.nonzero(np.arange(most.max(initial=0) + 1) <= most[..., None]))

    def _unserved(self, problem: Problem) -> np.ndarray:
        if (kind := self._op.kind_of(problem)) not in self._masks:
            self._masks[kind] = np.array([not self._op.serves(problem, each) for each in self._instances], bool)
        return self._masks[kind]

    def _table_observations(
        self, winners: Sequence[Measurement], entered: Mapping[Point, Collection[str]]
    ) -> Iterator[Observation]:
        # A table does not say whether split-K was tried. It was for a weight matrix that has a split winner at any M.
        def weights(target: Target, problem: Problem) -> Hashable:
            return target, self._op.gemm_shape(problem)[1:], problem.dtype

        split = {weights(target, problem) for target, problem, candidate, _ in winners if candidate.split_k}
        winning = {candidate.instance.backend for _, _, candidate, _ in winners}
        for target, problem, candidate, us in winners[:: 1 + len(winners) // (_MOST_WINNERS + 1)]:
            winner, backends = self._choice(candidate), entered.get((target, problem), winning)
            losers = partial(self._losers, (target, problem), winner, backends, weights(target, problem) in split)
            yield Observation(target, problem, {winner: us}, losers)

    def _losers(
        self, point: Point, winner: CandidateIndex, backends: Collection[str], split_k: bool
    ) -> dict[CandidateIndex, float]:
        target, problem = point
        calls = self._calls(target, [problem], split_k)
        calls = calls[np.isin(self._backends, list(backends))[calls.kernel]]
        calls = calls[(calls.kernel != winner[0]) | (calls.split_k != winner[1])]
        taken, counts = self._sample(calls, winner[0], np.random.default_rng(problem.shape))
        pairs = zip(zip(calls.kernel[taken].tolist(), calls.split_k[taken].tolist(), strict=True), counts, strict=True)
        return {loser: count for loser, count in pairs if tunable(self._op, problem, self._candidate(*loser))}

    def _sample(self, calls: Calls, winner: int, random: np.random.Generator) -> tuple[Indices, list[float]]:
        """A few of each tile's calls, for each splitK, and how many each of them stands for."""
        kinds = self._kinds[calls.kernel]
        _, group, sizes = np.unique(kinds * 32 + calls.split_k, return_inverse=True, return_counts=True)
        order = np.lexsort((random.random(len(group)), group))
        group, size = group[order], sizes[group[order]]
        few = np.where((kinds[order] == self._kinds[winner]) | (size <= 8), _OF_THE_WINNERS, _OF_A_TILE)
        taken = np.arange(len(group)) - group.searchsorted(group) < few
        return order[taken], (size / np.minimum(size, few))[taken].tolist()

    def _sweep_observations(self, swept: Sequence[Measurement]) -> list[Observation]:
        times: dict[Point, dict[CandidateIndex, float]] = {}
        for target, problem, candidate, us in swept:
            times.setdefault((target, problem), {})[self._choice(candidate)] = us
        return [Observation(target, problem, us) for (target, problem), us in times.items()]

    def _choice(self, candidate: Candidate) -> CandidateIndex:
        return self._index[candidate.instance], candidate.split_k


def own_measurements(op: Op, instances: Sequence[Instance]) -> Sequence[Measurement]:
    """What the user's latest sweeps measured of these instances, for a ranker to learn from."""
    return recall(op.name, instances, _MOST_RECALLED, partial(is_valid, op))


def tunable(op: Ranked, problem: Problem, candidate: Candidate) -> bool:
    """Whether AITER's own tuner can time this candidate: it has an id, and the kernel takes the problem."""
    listed = candidate.instance.kernel_id is not None and not candidate.instance.is_new
    return listed and not op.unsupported_reason(problem, candidate)
