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
    costs: Floats
    features: Floats
    point_similarity: Floats
    kernel_similarity: Floats


@dataclass(frozen=True)
class Weights:
    """The fitted corrections to the analytic model."""

    by_feature: Floats  # cost × feature: the log of a factor on that cost
    by_kernel: Floats  # cost × kernel: the same
    local: Floats  # observation × (kernel, then splitK): log time added at points like that observation's

    def log_us(self, calls: Calls, costs: Floats, features: Floats, similarity: Floats) -> Floats:
        """The calls' estimated log times. `similarity` is that of their points to the observed ones."""
        scaled = _scaled(costs, features, calls, self.by_feature, self.by_kernel)
        return np.log(total(scaled)) + _local(similarity @ self.local, calls)


def fit(evidence: Evidence) -> Weights:
    observations, kernels = len(evidence.point_similarity), len(evidence.kernel_similarity)
    if not observations:
        by_feature, by_kernel = np.zeros((len(COSTS), len(evidence.features))), np.zeros((len(COSTS), kernels))
        return Weights(by_feature, by_kernel, np.zeros((0, kernels + _SPLITS)))
    loss, calls = _Loss(evidence), evidence.calls
    by_feature, by_kernel = _fit_costs(evidence, loss)
    log_us = np.log(total(_scaled(evidence.costs, evidence.features, calls, by_feature, by_kernel)))
    local = _fit_order(evidence, loss, log_us)
    log_us += _local(evidence.point_similarity @ local, calls)
    misses = (evidence.log_us - log_us)[loss.winners]
    local[:, :kernels] += np.linalg.solve(evidence.point_similarity + _LEVEL_RIDGE * np.eye(observations), misses)[
        :, None
    ]
    return Weights(by_feature, by_kernel, local)


class _Loss:
    """Negative log likelihoods of the calls' estimated log times, each with its gradient."""

    def __init__(self, evidence: Evidence) -> None:
        self._point, self._starts, self._log_us = evidence.calls.point, evidence.calls.starts, evidence.log_us
        self.winners: Indices = np.lexsort((self._log_us, self._point))[self._starts]
        self._timed = np.flatnonzero(np.isfinite(self._log_us))
        self._counts = np.bincount(self._point[self._timed])

    def order(self, log_us: Floats, discount: float = 0.0) -> tuple[float, Floats]:
        """The loss on who won each observation, and on the gaps between those of its calls that were timed.

        Each gap counts less by the number of times in its observation, to the power `discount`.
        """
        lead = (np.minimum.reduceat(log_us, self._starts)[self._point] - log_us) / _RANK_NOISE
        odds = np.exp(lead)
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
    calls, features, kernels = evidence.calls, evidence.features, len(evidence.kernel_similarity)
    prior = np.repeat([_FEATURE_PRIOR, _KERNEL_PRIOR], [len(features), kernels])

    def unpack(x: Floats) -> tuple[Floats, Floats]:
        weights = x.reshape(len(COSTS), -1) * prior
        return weights[:, : len(features)], weights[:, len(features) :]

    def objective(x: Floats) -> tuple[float, Floats]:
        costs = _scaled(evidence.costs, features, calls, *unpack(x))
        value, by_call = loss.order_and_level(np.log(total(costs)))
        by_cost = shares(costs) * by_call
        gradient = np.hstack([by_cost @ features.T, [np.bincount(calls.kernel, row, kernels) for row in by_cost]])
        return value + float(x @ x) / 2, x + (gradient * prior).ravel()

    return unpack(minimise(objective, len(COSTS) * len(prior), steps=150))


def _fit_order(evidence: Evidence, loss: _Loss, log_us: Floats) -> Floats:
    """A Gaussian process over points and candidates, for what the costs leave of the order unexplained."""
    calls, observations, kernels = evidence.calls, len(evidence.point_similarity), len(evidence.kernel_similarity)
    point_root = np.linalg.cholesky(evidence.point_similarity + 1e-4 * np.eye(observations))
    candidate_root = _LOCAL_PRIOR * np.eye(kernels + _SPLITS)
    candidate_root[:kernels, :kernels] = _LOCAL_PRIOR * np.linalg.cholesky(evidence.kernel_similarity)
    cells = np.concatenate(_cells(calls, len(candidate_root)))

    def objective(x: Floats) -> tuple[float, Floats]:
        corrections = point_root @ x.reshape(observations, -1) @ candidate_root.T
        value, by_call = loss.order(log_us + _local(corrections, calls))
        by_cell = np.bincount(cells, np.tile(by_call, 2), x.size).reshape(observations, -1)
        return value + float(x @ x) / 2, x + (point_root.T @ by_cell @ candidate_root).ravel()

    x = minimise(objective, observations * len(candidate_root), steps=30)
    return np.asarray(np.linalg.solve(point_root.T, x.reshape(observations, -1) @ candidate_root.T), float)


def _scaled(costs: Floats, features: Floats, calls: Calls, by_feature: Floats, by_kernel: Floats) -> Floats:
    return np.asarray(costs * np.exp(by_feature @ features + by_kernel.take(calls.kernel, axis=1)))


def _cells(calls: Calls, width: int) -> tuple[Indices, Indices]:
    """Where a flattened point × (kernel, then splitK) table holds each call's two corrections."""
    row = calls.point * width
    return row + calls.kernel, row + width - _SPLITS + calls.split_k.clip(0, _SPLITS - 1)


def _local(corrections: Floats, calls: Calls) -> Floats:
    of_kernel, of_split = _cells(calls, corrections.shape[1])
    return np.asarray(corrections.take(of_kernel) + corrections.take(of_split))


def _robust(errors: Floats, noise: float) -> tuple[Floats, Floats]:
    """A loss that is quadratic within the noise and linear beyond, so one wild time does little harm; its slope."""
    losses = np.hypot(1, errors / noise)
    return losses, errors / (noise**2 * losses)
