"""The search's model of speed: a Gaussian process over a problem's space, which other problems' results inform.

A point's speed is the best time known for its problem over its own time. So it runs from 0, for a failure, to 1, and a
hopeless config weighs no more than a poor one.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.core.space import Space

Floats = NDArray[np.floating[Any]]
Times = Mapping[int, float]  # µs by point; infinite for a failure

# Standard deviations of speed: what problems share, what is one problem's own, that problem's level, and noise.
_SHARED, _OWN, _LEVEL, _NOISE = 0.135, 0.046, 0.12, 0.017
_PRIOR_BASE, _PRIOR_SLOPE = 0.125, 0.58  # speed, from the cost model's
_DOUBT = 2.2  # widens the model's errors, which are far from normal near a cliff such as a spill
_LOGISTIC = 1.702  # with this scale, a logistic distribution is closest to a normal one


class _Points(NamedTuple):
    """Some points of one problem."""

    between: Floats
    within: Floats
    prior: Floats

    @classmethod
    def of(cls, space: Space, points: Sequence[int] | NDArray[np.intp]) -> "_Points":
        prior = _PRIOR_BASE + _PRIOR_SLOPE * space.prior_us.min() / space.prior_us[points]
        return cls(space.features[0][points], space.features[1][points], prior.astype(np.float32))


class Surrogate:
    """The speed that is expected of some `points` of a space, given its own times and those of `others`."""

    def __init__(
        self, space: Space, points: NDArray[np.intp], own: Times, others: Sequence[tuple[Space, Times]]
    ) -> None:
        self._points = asked = _Points.of(space, points)
        self.speed = asked.prior
        self._variance: Floats = np.full(len(points), _SHARED**2 + _OWN**2 + _LEVEL**2, np.float32)
        self._explained: Floats = np.zeros((0, len(points)), np.float32)  # its squares sum to the variance that is gone
        known = [(_Points.of(each, list(times)), times) for each, times in (*others, (space, own)) if times]
        if known:
            self._condition(known, bool(own))
        self._best = 1.0 if own else float(self.speed.max())

    def gains(self) -> Floats:
        """For each point, the expected improvement on the best speed."""
        scale = _DOUBT / _LOGISTIC * np.sqrt(np.maximum(self._variance, 1e-8))
        return np.asarray(scale * np.logaddexp(0, (self.speed - self._best) / scale))

    def expect(self, index: int) -> None:
        """Note that this one of the points will be timed, so that those like it promise less."""
        one = _Points(*(each[index : index + 1] for each in self._points))
        covariance = _covariance(one, self._points, alike=True)[0] - self._explained[:, index] @ self._explained
        row = covariance / np.sqrt(max(covariance[index], 0) + _NOISE**2)
        self._explained, self._variance = np.vstack([self._explained, row]), self._variance - row**2

    def _condition(self, known: Sequence[tuple[_Points, Times]], last_is_own: bool) -> None:
        some = [points for points, _ in known]
        among = np.block([[_covariance(a, b, alike=a is b) for b in some] for a in some]).astype(np.float64)
        whiten = np.linalg.inv(np.linalg.cholesky(among + _NOISE**2 * np.eye(len(among)))).astype(np.float32)
        toward = [_covariance(each, self._points, alike=last_is_own and each is some[-1]) for each in some]
        self._explained = whiten @ np.concatenate(toward)
        surprises = np.concatenate([_speeds(times) - points.prior for points, times in known])
        self.speed = self.speed + (whiten @ surprises) @ self._explained
        self._variance = self._variance - np.einsum("ij,ij->j", self._explained, self._explained)


def _speeds(times: Times) -> Floats:
    us = np.array(list(times.values()), np.float32)
    return np.asarray(us[np.isfinite(us)].min(initial=np.float32(1e30)) / us)


def _covariance(a: _Points, b: _Points, alike: bool) -> Floats:
    """Between each point of `a` and each of `b`. They are `alike` if they are of the same problem."""
    shared = _SHARED**2 * _matern(a.between, b.between)
    return shared + _OWN**2 * _matern(a.within, b.within) + _LEVEL**2 if alike else shared


def _matern(a: Floats, b: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * a @ b.T
    distance = np.sqrt(3 * np.maximum(squares, 0))
    return np.asarray((1 + distance) * np.exp(-distance))
