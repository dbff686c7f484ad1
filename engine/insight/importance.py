"""Which parameters explain the differences in a problem's measured latencies.

A search tries what looks good, so its parameters vary together, and a mean for each value would credit a bystander.
Instead a Gaussian process predicts each log latency from all the other results. The parameter that it can best do
without is dropped, again and again, and each one's share is the part of the variance that is lost with it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Result
from engine.insight.parameters import columns_of

LEAST_RESULTS = 12
HOPELESS = 2.0  # times the best latency; anything slower counts as this slow
_MOST_RESULTS = 200  # in the model, whose cost is cubic
_UNLIKE = 0.3  # how alike two candidates are that differ utterly in one parameter
_NEXT = 0.75  # of the rest, how much is left between neighbouring numbers
_NOISE = 0.02  # as a share of the variance

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Influence:
    """How much one parameter mattered."""

    name: str
    share: float  # of the variance of log latency
    twins: tuple[str, ...]  # parameters that changed only in step with it, and so cannot be told from it
    best_us: Mapping[Any, float]  # with each of its values, fastest first


def influences(results: Sequence[Result]) -> list[Influence]:
    """The parameters that vary among these timed results, the weightiest first. Too few results give none."""
    if len(results) < LEAST_RESULTS:
        return []
    ranked = sorted(results, key=lambda each: each.ranking_us)
    times = [each.ranking_us for each in ranked]
    columns = columns_of([each.candidate for each in ranked])
    alike: dict[tuple[int, ...], list[str]] = {}
    for name, column in columns.items():
        first: dict[Any, int] = {}
        pattern = tuple(first.setdefault(value, len(first)) for value in column)
        if len(first) > 1:
            alike.setdefault(pattern, []).append(name)
    kept = np.unique(np.linspace(0, len(times) - 1, _MOST_RESULTS).round().astype(int)).tolist()
    samples = tuple(tuple(columns[name][at] for at in kept) for name, *_ in alike.values())
    shares = _shares(samples, tuple(min(times[at], HOPELESS * times[0]) for at in kept))
    found = []
    for (name, *twins), share in zip(alike.values(), shares, strict=True):
        best_us: dict[Any, float] = {}
        for value, us in zip(columns[name], times, strict=True):
            best_us.setdefault(value, us)
        found.append(Influence(name, share, tuple(twins), best_us))
    return sorted(found, key=lambda each: -each.share)


@lru_cache(maxsize=64)
def _shares(columns: tuple[tuple[Any, ...], ...], times: tuple[float, ...]) -> tuple[float, ...]:
    if min(times) == max(times):
        return (0.0,) * len(columns)
    logs = np.log(times)
    logs = (logs - logs.mean()) / logs.std()
    left = {at: _likeness(column) for at, column in enumerate(columns)}
    kernel = np.prod([np.ones((len(times), len(times))), *left.values()], axis=0)
    dropped, scores = [], [_explained(kernel, logs)]
    while left:
        score, least = max((_explained(kernel / likeness, logs), at) for at, likeness in left.items())
        kernel /= left.pop(least)
        dropped.append(least)
        scores.append(score)
    gains = np.diff(np.maximum.accumulate([0.0, *scores[-2::-1]]))  # from no parameter up to all of them
    return tuple(gain for _, gain in sorted(zip(dropped[::-1], gains.tolist(), strict=True)))


def _likeness(column: Sequence[Any]) -> Matrix:
    """How alike each pair of results is in one parameter. Numbers have an order, and other values only differ."""
    ordered = all(isinstance(value, int | float) for value in column)
    values = sorted(set(column)) if ordered else list(dict.fromkeys(column))
    ranks = np.array([values.index(value) for value in column])
    apart = np.abs(ranks[:, None] - ranks)
    return np.asarray(_UNLIKE + (1 - _UNLIKE) * (_NEXT**apart if ordered else apart == 0))


def _explained(kernel: Matrix, values: Matrix) -> float:
    """The share of the variance that is predicted, when each value is predicted from the others alone."""
    inverse = np.linalg.inv(kernel + _NOISE * np.eye(len(values)))
    return 1 - float(np.mean((inverse @ values / inverse.diagonal()) ** 2))
