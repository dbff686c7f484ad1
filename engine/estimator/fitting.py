"""The estimator's weights, and how they are fitted to observations.

An observation is one point's calls, of which at least the fastest was timed. A tuned table gives no other time, but
that the winner beat the rest is evidence too, and most of what there is.
"""

from dataclasses import dataclass

import numpy as np

from engine.estimator.analytic import COSTS, Floats, shares, total
from engine.estimator.features import Calls, Indices
from engine.estimator.lbfgs import minimise

_SPLITS = 5  # a splitK above 4 shares the correction of 4

# Noise, in log time.
_RANK_NOISE = 0.04  # a call that is slower by this much wins 1/e as often
_LEVEL_NOISE = 0.08  # of a whole observation: another day, another machine
_GAP_NOISE = 0.04  # between the times within one

# Prior standard deviations, in log time.
_FEATURE_PRIOR = 0.14
_KERNEL_PRIOR = 0.1
_LOCAL_PRIOR = 0.1
_LEVEL_RIDGE = 0.1  # the variance of an observation's own level, over that of the part it shares with similar points


@dataclass(frozen=True)
class Evidence:
    """The observations as arrays, ready to fit."""

    calls: Calls
    log_us: Floats  # NaN for a call that is known only to have lost
    counts: Floats  # how many like it each call stands for
    costs: Floats
    features: Floats
    point_similarity: Floats
    kernel_vectors: Floats


@dataclass(frozen=True)
class Weights:
    """The fitted corrections to the analytic model."""

    by_feature: Floats  # cost × feature: the log of a factor on that cost
    by_kernel: Floats  # cost × kernel: the same
    local: Floats  # observation × (a kernel's vector, then splitK): log time added at points like that observation's
    level: Floats  # by observation: the same, for every call

    def log_us(self, calls: Calls, costs: Floats, features: Floats, similarity: Floats, vectors: Floats) -> Floats:
        """The calls' estimated log times. `similarity` is that of their points to the observed ones."""
        scaled = _scaled(costs, features, calls, self.by_feature, self.by_kernel)
        local = _local(similarity @ self.local, vectors, calls) + (similarity @ self.level)[calls.point]
        return np.asarray(np.log(total(scaled)) + local)


def fit(evidence: Evidence) -> Weights:
    similarity, vectors = evidence.point_similarity, evidence.kernel_vectors
    if not len(similarity):
        by_feature, by_kernel = np.zeros((len(COSTS), len(evidence.features))), np.zeros((len(COSTS), len(vectors)))
        return Weights(by_feature, by_kernel, np.zeros((0, vectors.shape[1] + _SPLITS)), np.zeros(0))
    loss, calls = _Loss(evidence), evidence.calls
    by_feature, by_kernel = _fit_costs(evidence, loss)
    log_us = np.log(total(_scaled(evidence.costs, evidence.features, calls, by_feature, by_kernel)))
    local = _fit_order(evidence, loss, log_us)
    misses = (evidence.log_us - log_us - _local(similarity @ local, vectors, calls))[loss.winners]
    level = np.linalg.solve(similarity + _LEVEL_RIDGE * np.eye(len(similarity)), misses)
    return Weights(by_feature, by_kernel, local, np.asarray(level, float))


class _Loss:
    """Negative log likelihoods of the calls' estimated log times, each with its gradient."""

    def __init__(self, evidence: Evidence) -> None:
        self._point, self._starts, self._log_us = evidence.calls.point, evidence.calls.starts, evidence.log_us
        self.winners: Indices = np.lexsort((self._log_us, self._point))[self._starts]
        self._stands_for = evidence.counts
        self._timed = np.flatnonzero(np.isfinite(self._log_us))
        self._counts = np.bincount(self._point[self._timed])

    def order(self, log_us: Floats, discount: float = 0.0) -> tuple[float, Floats]:
        """The loss on who won each observation, and on the gaps between those of its calls that were timed.

        Each gap counts less by the number of times in its observation, to the power `discount`.
        """
        lead = (np.minimum.reduceat(log_us, self._starts)[self._point] - log_us) / _RANK_NOISE
        odds = np.exp(lead) * self._stands_for
        total_odds = np.add.reduceat(odds, self._starts)
        gradient = -odds / total_odds[self._point] / _RANK_NOISE
        gradient[self.winners] += 1 / _RANK_NOISE

        point = self._point[self._timed]
        weight = self._counts[point] ** -discount
        gaps, slopes = _robust(self._centred((log_us - self._log_us)[self._timed], point), _GAP_NOISE)
        gradient[self._timed] += self._centred(weight * slopes, point)
        return float((np.log(total_odds) - lead[self.winners]).sum() + weight @ gaps), gradient

    def order_and_level(self, log_us: Floats) -> tuple[float, Floats]:
        """The loss of `order`, plus that on the winners' absolute times."""
        value, gradient = self.order(log_us, discount=0.5)  # or a few sweeps would drown a table of winners
        misses, slopes = _robust((log_us - self._log_us)[self.winners], _LEVEL_NOISE)
        gradient[self.winners] += slopes
        return value + float(misses.sum()), gradient

    def _centred(self, values: Floats, point: Indices) -> Floats:
        return np.asarray(values - (np.bincount(point, values) / self._counts)[point])


def _fit_costs(evidence: Evidence, loss: _Loss) -> tuple[Floats, Floats]:
    """Factors on the analytic costs, which hold at every point."""
    calls, features, vectors = evidence.calls, evidence.features, evidence.kernel_vectors
    prior = np.repeat([_FEATURE_PRIOR, _KERNEL_PRIOR], [len(features), vectors.shape[1]])

    def unpack(x: Floats) -> tuple[Floats, Floats]:
        weights = x.reshape(len(COSTS), -1) * prior
        return weights[:, : len(features)], weights[:, len(features) :] @ vectors.T

    def objective(x: Floats) -> tuple[float, Floats]:
        costs = _scaled(evidence.costs, features, calls, *unpack(x))
        value, by_call = loss.order_and_level(np.log(total(costs)))
        by_cost = shares(costs) * by_call
        by_kernel = np.array([np.bincount(calls.kernel, row, len(vectors)) for row in by_cost])
        gradient = np.hstack([by_cost @ features.T, by_kernel @ vectors])
        return value + float(x @ x) / 2, x + (gradient * prior).ravel()

    return unpack(minimise(objective, len(COSTS) * len(prior), steps=150))


def _fit_order(evidence: Evidence, loss: _Loss, log_us: Floats) -> Floats:
    """A Gaussian process over points and candidates, for what the costs leave of the order unexplained."""
    calls, vectors, observations = evidence.calls, evidence.kernel_vectors, len(evidence.point_similarity)
    root = np.linalg.cholesky(evidence.point_similarity + 1e-4 * np.eye(observations))
    cells, width = np.concatenate(_cells(calls, len(vectors))), len(vectors) + _SPLITS

    def objective(x: Floats) -> tuple[float, Floats]:
        corrections = _LOCAL_PRIOR * root @ x.reshape(observations, -1)
        value, by_call = loss.order(log_us + _local(corrections, vectors, calls))
        by_cell = np.bincount(cells, np.tile(by_call, 2), observations * width).reshape(observations, width)
        by_column = np.hstack([by_cell[:, :-_SPLITS] @ vectors, by_cell[:, -_SPLITS:]])
        return value + float(x @ x) / 2, x + _LOCAL_PRIOR * (root.T @ by_column).ravel()

    x = minimise(objective, observations * (vectors.shape[1] + _SPLITS), steps=30)
    return np.asarray(np.linalg.solve(root.T, _LOCAL_PRIOR * x.reshape(observations, -1)), float)


def _scaled(costs: Floats, features: Floats, calls: Calls, by_feature: Floats, by_kernel: Floats) -> Floats:
    return np.asarray(costs * np.exp(by_feature @ features + by_kernel.take(calls.kernel, axis=1)))


def _cells(calls: Calls, kernels: int) -> tuple[Indices, Indices]:
    """Where a flattened point × (kernel, then splitK) table holds each call's two corrections."""
    row = calls.point * (kernels + _SPLITS)
    return row + calls.kernel, row + kernels + calls.split_k.clip(0, _SPLITS - 1)


def _local(corrections: Floats, vectors: Floats, calls: Calls) -> Floats:
    table = np.hstack([corrections[:, :-_SPLITS] @ vectors.T, corrections[:, -_SPLITS:]])
    of_kernel, of_split = _cells(calls, len(vectors))
    return np.asarray(table.take(of_kernel) + table.take(of_split))


def _robust(errors: Floats, noise: float) -> tuple[Floats, Floats]:
    """A loss that is quadratic within the noise and linear beyond, so one wild time does little harm; its slope."""
    losses = np.hypot(1, errors / noise)
    return losses, errors / (noise**2 * losses)
