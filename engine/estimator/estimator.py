"""Latency estimates for a family of tiled GEMM kernels: the analytic model, corrected by whatever was measured."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from engine.core.model import Problem, Target
from engine.core.tiling import Tile
from engine.estimator.analytic import Floats, roofline, total
from engine.estimator.features import (
    Calls,
    Point,
    Points,
    ShapeOf,
    between_points,
    card_name,
    describe,
)
from engine.estimator.fitting import Evidence, fit
from engine.estimator.kernels import Params, kernel_vectors
from engine.estimator.weights_cache import cached_fit

CandidateIndex = tuple[int, int]  # a kernel's index, and a splitK

_FAR_BEHIND = 3.3  # a loser that the analytic model puts this many times behind the best teaches nothing
_FAR = 4  # a shape is far from another if one of its sizes differs by more than this factor
_SMALLEST_TILE = 16


@dataclass(frozen=True)
class Observation:
    """Candidates that were measured against each other on one problem and target."""

    target: Target
    problem: Problem
    us: Mapping[CandidateIndex, float]  # at least the winner's
    # Lists a sample of the losers whose times were not kept, with how many each stands for. Only a fit needs them.
    losers: Callable[[], Mapping[CandidateIndex, float]] = dict


class Estimator:
    """Predicts the latency of an op's kernels on any target and problem."""

    def __init__(
        self,
        kernels: Sequence[Tile],
        params: Sequence[Params],
        gemm_shape: ShapeOf,
        observations: Sequence[Observation],
        cache: Path | None = None,
    ) -> None:
        """Learn from `observations`, or load what was learnt from the folder `cache`."""
        self._kernels, self._gemm_shape = kernels, gemm_shape
        self._known: list[Point] = [(each.target, each.problem) for each in observations]
        self._points = Points(self._known, self._known, self._gemm_shape)
        self._dtypes: dict[str, set[str]] = {}
        for target, problem in self._known:
            self._dtypes.setdefault(card_name(target), set()).add(problem.dtype)
        self._vectors = kernel_vectors(kernels, params, _by_merit(observations))
        evidence = partial(self._evidence, observations)
        facts = kernels, params, self._known, [each.us for each in observations]
        self._weights = cached_fit(facts, evidence, cache) if cache else fit(evidence())

    def us(self, target: Target, problems: Sequence[Problem], calls: Calls) -> Floats:
        """The latency of each call, whose point is an index into `problems`."""
        points = Points([(target, problem) for problem in problems], self._known, self._gemm_shape)
        costs, features = describe(self._kernels, points, calls)
        log_us = self._weights.log_us(calls, costs, features, between_points(points, self._points), self._vectors)
        return np.maximum(np.exp(log_us), roofline(costs)).round(4)

    def caveat(self, target: Target, problem: Problem) -> str:
        """Why estimates here deserve less trust than usual; empty if there are measurements nearby."""
        if not self._known:
            return "with no measurements to learn from, estimates are analytic: from the tile and the rated figures"
        card, reasons = card_name(target), []
        if card not in self._dtypes:
            reasons.append(f"there are no measurements on {card}, so estimates are scaled from other cards")
        elif problem.dtype not in self._dtypes[card]:
            reasons.append(f"there are no {problem.dtype} measurements on {card}, so estimates follow other dtypes")
        here = Points([(target, problem)], self._known, self._gemm_shape)
        ratios = here.shape.clip(_SMALLEST_TILE) / self._points.shape.clip(_SMALLEST_TILE)
        factors = np.maximum(ratios, 1 / ratios).max(0)
        if card in self._dtypes:
            factors[here.card[:, 0] @ self._points.card == 0] = math.inf
        if factors.min() > _FAR:
            nearest = "×".join(map(str, self._known[factors.argmin()][1].shape))
            reasons.append(f"the shape is far from any that was measured: the nearest is {nearest}")
        return "; ".join(reasons)

    def _evidence(self, observations: Sequence[Observation]) -> Evidence:
        losers = [observation.losers() for observation in observations]
        times = [{**dict.fromkeys(lost, math.nan), **each.us} for lost, each in zip(losers, observations, strict=True)]
        calls = Calls.of([list(row) for row in times])
        log_us = np.log([us for row in times for us in row.values()])
        costs, features = describe(self._kernels, self._points, calls)
        analytic = total(costs)
        kept = np.isfinite(log_us) | (analytic < _FAR_BEHIND * np.minimum.reduceat(analytic, calls.starts)[calls.point])
        costs, features = costs.compress(kept, axis=1), features.compress(kept, axis=1)
        counts = np.array([lost.get(choice, 1) for lost, row in zip(losers, times, strict=True) for choice in row])
        similarity = between_points(self._points, self._points)
        return Evidence(calls[kept], log_us[kept], counts[kept], costs, features, similarity, self._vectors)


def _by_merit(observations: Sequence[Observation]) -> list[int]:
    """The kernels that were timed, those that came nearest to winning most often first."""
    merit = Counter[int]()
    for observation in observations:
        for place, (kernel, _) in enumerate(sorted(observation.us, key=observation.us.__getitem__), 1):
            merit[kernel] += 1000 // place
    return [kernel for kernel, _ in merit.most_common()]
