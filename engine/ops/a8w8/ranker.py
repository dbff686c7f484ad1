"""The estimator applied to a8w8: its instances as kernels, its measurements as races, its candidates in order."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from engine.model import Candidate, Instance, Problem, Target
from engine.ops.a8w8.instances import most_split_k, refusal, tile
from engine.search.estimator import Choice, Estimator, Race
from engine.search.features import Calls, Kernel, Site
from engine.search.history import Measurement

_MOST_WINNERS = 800  # a larger table is thinned, as the fit grows with the square of its races
_BATCH = 128  # problems estimated at once


class Ranker:
    def __init__(
        self,
        instances: Sequence[Instance],
        winners: Sequence[Measurement],
        swept: Sequence[Measurement] = (),
        cache_folder: Path | None = None,
    ) -> None:
        """Learn from the rows of a tuned table, and from sweeps, which timed the losers too."""
        self._instances = list(dict.fromkeys(instances))
        self._index = {instance: index for index, instance in enumerate(self._instances)}
        self._candidate = cache(lambda index, split_k: Candidate(self._instances[index], split_k))
        races = [*self._table_races(winners), *self._sweep_races(swept)]
        self.estimator = Estimator([_kernel(instance) for instance in self._instances], races, cache_folder)

    def ordered(
        self, target: Target, problems: Sequence[Problem], split_k: bool
    ) -> Iterator[Iterator[tuple[Candidate, float]]]:
        """For each problem, every candidate with its estimated µs, fastest first, refused or not."""
        for first in range(0, len(problems), _BATCH):
            batch = problems[first : first + _BATCH]
            calls = self._calls(target, batch, split_k)
            us = self.estimator.us(target, batch, calls)
            for order in np.split(np.lexsort((us, calls.site)), calls.starts[1:]):
                candidates = map(self._candidate, calls.kernel[order].tolist(), calls.split_k[order].tolist())
                yield zip(candidates, us[order].tolist(), strict=True)

    def _calls(self, target: Target, problems: Sequence[Problem], split_k: bool) -> Calls:
        most = np.zeros((len(problems), len(self._instances)), np.intp)
        if split_k:
            most[:] = [[most_split_k(problem, each, target) for each in self._instances] for problem in problems]
        return Calls(*np.nonzero(np.arange(most.max() + 1) <= most[..., None]))

    def _table_races(self, winners: Sequence[Measurement]) -> Iterator[Race]:
        # A table does not say whether split-K was tried. It was for a weight matrix that has a split winner at any M.
        split = {(target, problem.resized(M=1)) for target, problem, candidate, _ in winners if candidate.split_k}
        for target, problem, candidate, us in winners[:: 1 + len(winners) // (_MOST_WINNERS + 1)]:
            calls = self._calls(target, [problem], (target, problem.resized(M=1)) in split)
            choices = zip(calls.kernel.tolist(), calls.split_k.tolist(), strict=True)
            field = [choice for choice in choices if tunable(problem, self._candidate(*choice))]
            yield Race(target, problem, {self._choice(candidate): us}, field)

    def _sweep_races(self, swept: Sequence[Measurement]) -> list[Race]:
        times: dict[Site, dict[Choice, float]] = {}
        for target, problem, candidate, us in swept:
            times.setdefault((target, problem), {})[self._choice(candidate)] = us
        return [Race(target, problem, us) for (target, problem), us in times.items()]

    def _choice(self, candidate: Candidate) -> Choice:
        return self._index[candidate.instance], candidate.split_k


def tunable(problem: Problem, candidate: Candidate) -> bool:
    """Whether AITER's own tuner can time this candidate: it has an id, and CK takes it."""
    return candidate.instance.kernel_id is not None and not refusal(problem, candidate)


def _kernel(instance: Instance) -> Kernel:
    params, version = instance.params, instance.params["PIPELINE_VERSION"]
    traits = (params["WAVE_TILE_M"] == 16, params["LOOP_SCHED"] == "Interwave", *(version == v for v in (1, 2, 4, 5)))
    return Kernel(tile(instance), params["BLOCK_SIZE"], 2 if version == 4 else 1, traits)
