"""Proposes the next candidates of a wide search. It needs no GPU, and the same times give the same answer."""

import math
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Candidate, Estimate, Problem
from engine.core.space import Space
from engine.search.rounds import BEST_OF_EACH, Proposal, Request, Timing, nearest
from engine.search.surrogate import Surrogate, Times

_MOST_SCORED = 4096  # points that one proposal looks at
_MOST_OWN = 400  # times of the problem itself that the model is given
_LEADERS = 4  # whose surroundings are always scored
_SLOWEST = 0.05  # the least speed that an estimate may show


class Proposer:
    """Answers `Request`s. `history` has the times that earlier sweeps took on this GPU."""

    def __init__(self, space_of: Callable[[Problem], Space], history: Mapping[Problem, list[Timing]]) -> None:
        self._space_of, self._history = lru_cache(32)(space_of), history

    def propose(self, request: Request) -> Proposal:
        problem, space = request.problem, self._space_of(request.problem)
        own, others = _times(space, request.timings), self._others(request)
        winners = (each.instance(min(times, key=times.__getitem__)) for each, times in others[:2])
        found = [*(space.find(each.params) for each in winners), *space.suggestions()]
        seeds = [point for point in dict.fromkeys(found) if point is not None and point not in own]
        best = dict(sorted(own.items(), key=lambda item: item[1])[:_MOST_OWN])
        random = np.random.default_rng([zlib.crc32(str(problem).encode()), len(own)])
        leaders = list(best)[:_LEADERS]
        untried = np.setdiff1d(space.open_points(leaders, seeds), np.array(list(own), np.intp))
        seeds = [point for point in seeds if point in untried]
        points = _to_score(space, untried, [*seeds, *leaders], random)
        if not len(points):
            return Proposal((), 0.0)
        model = Surrogate(space, points, best, others)
        promise, chosen = float(model.gains().max()), np.searchsorted(points, seeds[: request.count // 2]).tolist()
        for turn in range(min(request.count, len(points))):
            if turn == len(chosen):
                gains = model.gains() * random.uniform(1, 1.02, len(points))  # so that no parameter's order breaks ties
                gains[chosen] = -1
                chosen.append(int(gains.argmax()))
            model.expect(chosen[turn])
        least_us = min(own.values(), default=math.inf)
        least_us = least_us if least_us < math.inf else float(space.prior_us.min())
        times = (least_us / max(_SLOWEST, float(model.speed[index])) for index in chosen)
        candidates = (Candidate(space.instance(int(points[index]))) for index in chosen)
        return Proposal(tuple(map(Estimate, candidates, times)), promise)

    def _others(self, request: Request) -> list[tuple[Space, Times]]:
        """The best times of the nearest problems, nearest first. In the history, that may be the problem itself."""
        known = {**self._history, **dict(request.neighbours)}
        spaces = {each: self._space_of(each) for each in nearest(request.problem, known)}
        others = [(space, _times(space, known[each][:BEST_OF_EACH])) for each, space in spaces.items()]
        return [(space, times) for space, times in others if min(times.values(), default=math.inf) < math.inf]


def _times(space: Space, timings: list[Timing]) -> dict[int, float]:
    """Each point's first time, which is its best: a CK instance has one for each split-K."""
    times: dict[int, float] = {}
    for params, us in timings:
        if (point := space.find(params)) is not None:
            times.setdefault(point, us or math.inf)
    return times


def _to_score(
    space: Space, points: NDArray[np.intp], centres: list[int], random: np.random.Generator
) -> NDArray[np.intp]:
    """These points, in order. Of very many, those around the `centres` and a sample that favours quick ones."""
    if len(points) <= _MOST_SCORED:
        return points
    order = np.log(space.prior_us[points]) + 0.3 * random.standard_normal(len(points))
    for centre in centres:
        differences = sum(column[points] != column[centre] for column in space.columns.values())
        order[np.asarray(differences) <= 2] = -np.inf
    return np.sort(points[np.argsort(order, kind="stable")[: max(_MOST_SCORED, np.isinf(order).sum())]])
