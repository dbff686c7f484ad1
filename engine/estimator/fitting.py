"""The estimator's weights: what they mean, and how they are fitted to races.

A race is one site's calls, of which at least the fastest was timed. A tuned table gives no other time, but that the
winner beat the rest is evidence too, and most of what there is.
"""

from dataclasses import dataclass

import numpy as np

from engine.estimator.analytic import COSTS, Floats, shares, total
from engine.estimator.features import Calls, Indices
from engine.estimator.lbfgs import minimise

_SPLITS = 5  # a splitK above 4 shares the correction of 4

# Noise, in log time.
_UPSET = 0.04  # a call that is slower by this much wins 1/e as often
_LEVEL_NOISE = 0.08  # of a whole race: another day, another machine
_GAP_NOISE = 0.04  # between the times within one

# Prior standard deviations, in log time.
_FEATURE_PRIOR = 0.14
_KERNEL_PRIOR = 0.1
_LOCAL_PRIOR = 0.1
_LEVEL_RIDGE = 0.1  # the variance of a race's own level, over that of the part it shares with similar sites


@dataclass(frozen=True)
class Evidence:
    calls: Calls
    log_us: Floats  # NaN for a call that is known only to have lost
    costs: Floats
    features: Floats
    site_similarity: Floats
    kernel_similarity: Floats


@dataclass(frozen=True)
class Weights:
    by_feature: Floats  # cost × feature: the log of a factor on that cost
    by_kernel: Floats  # cost × kernel: the same
    local: Floats  # race × (kernel, then splitK): log time added at sites like that race's

    def log_us(self, calls: Calls, costs: Floats, features: Floats, similarity: Floats) -> Floats:
        """`similarity` is that of the calls' sites to the races'."""
        scaled = _scaled(costs, features, calls, self.by_feature, self.by_kernel)
        return np.log(total(scaled)) + _local(similarity @ self.local, calls)


def fit(evidence: Evidence) -> Weights:
    races, kernels = len(evidence.site_similarity), len(evidence.kernel_similarity)
    if not races:
        by_feature, by_kernel = np.zeros((len(COSTS), len(evidence.features))), np.zeros((len(COSTS), kernels))
        return Weights(by_feature, by_kernel, np.zeros((0, kernels + _SPLITS)))
    loss, calls = _Loss(evidence), evidence.calls
    by_feature, by_kernel = _fit_costs(evidence, loss)
    log_us = np.log(total(_scaled(evidence.costs, evidence.features, calls, by_feature, by_kernel)))
    local = _fit_order(evidence, loss, log_us)
    log_us += _local(evidence.site_similarity @ local, calls)
    misses = (evidence.log_us - log_us)[loss.winners]
    local[:, :kernels] += np.linalg.solve(evidence.site_similarity + _LEVEL_RIDGE * np.eye(races), misses)[:, None]
    return Weights(by_feature, by_kernel, local)


class _Loss:
    """Negative log likelihoods of the calls' estimated log times, each with its gradient."""

    def __init__(self, evidence: Evidence) -> None:
        self._site, self._starts, self._log_us = evidence.calls.site, evidence.calls.starts, evidence.log_us
        self.winners: Indices = np.lexsort((self._log_us, self._site))[self._starts]
        self._timed = np.flatnonzero(np.isfinite(self._log_us))
        self._counts = np.bincount(self._site[self._timed])

    def order(self, log_us: Floats, discount: float = 0.0) -> tuple[float, Floats]:
        """Of who won each race, and of the gaps between those of its calls that were timed.

        Each gap counts less by the number of times in its race, to the power `discount`.
        """
        lead = (np.minimum.reduceat(log_us, self._starts)[self._site] - log_us) / _UPSET
        odds = np.exp(lead)
        field = np.add.reduceat(odds, self._starts)
        gradient = -odds / field[self._site] / _UPSET
        gradient[self.winners] += 1 / _UPSET

        site = self._site[self._timed]
        weight = self._counts[site] ** -discount
        gaps, slopes = _robust(self._centred((log_us - self._log_us)[self._timed], site), _GAP_NOISE)
        gradient[self._timed] += self._centred(weight * slopes, site)
        return float((np.log(field) - lead[self.winners]).sum() + weight @ gaps), gradient

    def order_and_level(self, log_us: Floats) -> tuple[float, Floats]:
        """Of the winners' times as well."""
        value, gradient = self.order(log_us, discount=0.5)  # or a few sweeps would drown a table of winners
        misses, slopes = _robust((log_us - self._log_us)[self.winners], _LEVEL_NOISE)
        gradient[self.winners] += slopes
        return value + float(misses.sum()), gradient

    def _centred(self, values: Floats, site: Indices) -> Floats:
        return np.asarray(values - (np.bincount(site, values) / self._counts)[site])


def _fit_costs(evidence: Evidence, loss: _Loss) -> tuple[Floats, Floats]:
    """Factors on the analytic costs, which hold at every site."""
    calls, features, kernels = evidence.calls, evidence.features, len(evidence.kernel_similarity)
    prior = np.repeat([_FEATURE_PRIOR, _KERNEL_PRIOR], [len(features), kernels])

    def unpack(point: Floats) -> tuple[Floats, Floats]:
        weights = point.reshape(len(COSTS), -1) * prior
        return weights[:, : len(features)], weights[:, len(features) :]

    def objective(point: Floats) -> tuple[float, Floats]:
        costs = _scaled(evidence.costs, features, calls, *unpack(point))
        value, by_call = loss.order_and_level(np.log(total(costs)))
        by_cost = shares(costs) * by_call
        gradient = np.hstack([by_cost @ features.T, [np.bincount(calls.kernel, row, kernels) for row in by_cost]])
        return value + float(point @ point) / 2, point + (gradient * prior).ravel()

    return unpack(minimise(objective, len(COSTS) * len(prior), steps=150))


def _fit_order(evidence: Evidence, loss: _Loss, log_us: Floats) -> Floats:
    """A Gaussian process over sites and candidates, for what the costs leave of the order unexplained."""
    calls, races, kernels = evidence.calls, len(evidence.site_similarity), len(evidence.kernel_similarity)
    site_root = np.linalg.cholesky(evidence.site_similarity + 1e-4 * np.eye(races))
    candidate_root = _LOCAL_PRIOR * np.eye(kernels + _SPLITS)
    candidate_root[:kernels, :kernels] = _LOCAL_PRIOR * np.linalg.cholesky(evidence.kernel_similarity)
    cells = np.concatenate(_cells(calls, len(candidate_root)))

    def objective(point: Floats) -> tuple[float, Floats]:
        corrections = site_root @ point.reshape(races, -1) @ candidate_root.T
        value, by_call = loss.order(log_us + _local(corrections, calls))
        by_cell = np.bincount(cells, np.tile(by_call, 2), point.size).reshape(races, -1)
        return value + float(point @ point) / 2, point + (site_root.T @ by_cell @ candidate_root).ravel()

    point = minimise(objective, races * len(candidate_root), steps=30)
    return np.asarray(np.linalg.solve(site_root.T, point.reshape(races, -1) @ candidate_root.T), float)


def _scaled(costs: Floats, features: Floats, calls: Calls, by_feature: Floats, by_kernel: Floats) -> Floats:
    return np.asarray(costs * np.exp(by_feature @ features + by_kernel.take(calls.kernel, axis=1)))


def _cells(calls: Calls, width: int) -> tuple[Indices, Indices]:
    """Where a flattened site × (kernel, then splitK) table holds each call's two corrections."""
    row = calls.site * width
    return row + calls.kernel, row + width - _SPLITS + calls.split_k.clip(0, _SPLITS - 1)


def _local(corrections: Floats, calls: Calls) -> Floats:
    of_kernel, of_split = _cells(calls, corrections.shape[1])
    return np.asarray(corrections.take(of_kernel) + corrections.take(of_split))


def _robust(errors: Floats, noise: float) -> tuple[Floats, Floats]:
    """A loss that is quadratic within the noise and linear beyond, so one wild time does little harm; its slope."""
    losses = np.hypot(1, errors / noise)
    return losses, errors / (noise**2 * losses)
