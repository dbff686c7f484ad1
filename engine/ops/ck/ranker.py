"""Applies the estimator to a CK op."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from engine.core.model import Candidate, Instance, Measurement, Problem, Target
from engine.estimator.estimator import CandidateIndex, Estimator, Observation
from engine.estimator.features import Calls, Point
from engine.ops.ck.op import CkOp

_MOST_WINNERS = 800  # a larger table is thinned, as the fit grows with the square of its observations
_BATCH = 128  # problems estimated at once


class Ranker:
    """Orders an op's candidates by estimated latency, having turned its measurements into observations."""

    def __init__(
        self,
        op: CkOp,
        instances: Sequence[Instance],
        winners: Sequence[Measurement],
        swept: Sequence[Measurement] = (),
        cache_folder: Path | None = None,
        unsplit: Collection[Instance] = (),
    ) -> None:
        """Learn from the rows of a tuned table, and from sweeps, which timed the losers too."""
        self._op, self._instances = op, list(dict.fromkeys(instances))
        self._unsplit = np.array([instance in unsplit for instance in self._instances], bool)
        self._index = {instance: index for index, instance in enumerate(self._instances)}
        self._candidate = cache(lambda index, split_k: Candidate(self._instances[index], split_k))
        observations = [*self._table_observations(winners), *self._sweep_observations(swept)]
        self.estimator = Estimator(list(map(op.tile, self._instances)), op.gemm_shape, observations, cache_folder)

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
            most[:] = [[op.most_split_k(problem, each, target) for each in instances] for problem in problems]
            most[:, self._unsplit] = 0
        if type(op).serves is not CkOp.serves:
            most[[[not op.serves(problem, each) for each in instances] for problem in problems]] = -1
        most[[bool(op.dtype_error(problem.dtype, target)) for problem in problems]] = -1
        return Calls(*np.nonzero(np.arange(most.max(initial=0) + 1) <= most[..., None]))

    def _table_observations(self, winners: Sequence[Measurement]) -> Iterator[Observation]:
        # A table does not say whether split-K was tried. It was for a weight matrix that has a split winner at any M.
        def weights(target: Target, problem: Problem) -> Hashable:
            return target, self._op.gemm_shape(problem)[1:], problem.dtype

        split = {weights(target, problem) for target, problem, candidate, _ in winners if candidate.split_k}
        tried = {candidate.instance.backend for _, _, candidate, _ in winners}  # a table may predate a back end
        for target, problem, candidate, us in winners[:: 1 + len(winners) // (_MOST_WINNERS + 1)]:
            calls = self._calls(target, [problem], weights(target, problem) in split)
            choices = zip(calls.kernel.tolist(), calls.split_k.tolist(), strict=True)
            entered = (choice for choice in choices if self._instances[choice[0]].backend in tried)
            entrants = [choice for choice in entered if tunable(self._op, problem, self._candidate(*choice))]
            yield Observation(target, problem, {self._choice(candidate): us}, entrants)

    def _sweep_observations(self, swept: Sequence[Measurement]) -> list[Observation]:
        times: dict[Point, dict[CandidateIndex, float]] = {}
        for target, problem, candidate, us in swept:
            times.setdefault((target, problem), {})[self._choice(candidate)] = us
        return [Observation(target, problem, us) for (target, problem), us in times.items()]

    def _choice(self, candidate: Candidate) -> CandidateIndex:
        return self._index[candidate.instance], candidate.split_k


def tunable(op: CkOp, problem: Problem, candidate: Candidate) -> bool:
    """Whether AITER's own tuner can time this candidate: it has an id, and CK takes it."""
    return candidate.instance.kernel_id is not None and not op.unsupported_reason(problem, candidate)
