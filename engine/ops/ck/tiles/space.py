"""The wide space of a classic CK GEMM on one problem: every design that the rules accept."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Candidate, Instance, Problem, Target
from engine.core.space import Columns, Space
from engine.estimator.analytic import tile_time_us
from engine.ops.ck.op import CkOp
from engine.ops.ck.tiles.design import VALUES, WAVE, Design
from engine.ops.ck.tiles.library import library_designs
from engine.ops.ck.tiles.rules import TileRules, classic

_SIDES = ("m", "n", "k")
_REACH = 2  # the factor by which a neighbour's side may differ
_SUGGESTED = 2  # designs of CK's library in each round


class Designs:
    """What an op's spaces share on one card: the valid designs, those that AITER and CK list, and their instances."""

    def __init__(self, op: CkOp, target: Target, listed: Sequence[Instance], ck: Path) -> None:
        assert op.tile_rules
        self.op, self.rules, self.target = op, op.tile_rules, target
        self.instance = cache(lambda design: self.rules.derive(design, target, listed))
        self.valid = np.zeros([len(values) for values in VALUES.values()], bool)
        self.valid.flat[[each.number for each in _whole(self.rules) if not self.rules.fault(each, target)]] = True
        self.of_aiter = self._numbers([self.rules.design(each) for each in classic(listed)])
        self.of_ck = self._numbers(library_designs(self.rules, ck)) - self.of_aiter

    def _numbers(self, designs: Sequence[Design]) -> set[int]:
        return {each.number for each in designs if not self.rules.fault(each, self.target)}


class TileSpace(Space):
    """A compile takes most of a minute, so a search tries only what AITER or CK lists, and the leaders' neighbours."""

    def __init__(self, designs: Designs, problem: Problem) -> None:
        self._designs, self._problem, self._gemm = designs, problem, designs.op.gemm_shape(problem)
        super().__init__(VALUES, self._constraints)
        self.prior_us = tile_time_us(designs.target, self._gemm, [self.columns[side] for side in _SIDES])
        self.features = self._features()

    def instance(self, point: int) -> Instance:
        return self._designs.instance(Design(**self.values(point)))

    def find(self, params: Mapping[str, Any]) -> int | None:
        try:
            instance = Instance(params, None, "")
            return self.point_of(self._designs.rules.design(instance).number) if instance.backend == "ck" else None
        except (LookupError, ValueError, TypeError, ArithmeticError):  # the history may hold anything
            return None

    def open_points(self, leaders: Sequence[int], seeds: Sequence[int]) -> NDArray[np.intp]:
        points = {*seeds, *self._points(self._designs.of_aiter | self._designs.of_ck)}
        points.update(point for leader in leaders for point in self._neighbours(leader).tolist())
        return np.array(sorted(filter(self._is_supported, points)), np.intp)

    def suggestions(self) -> list[int]:
        """The designs of CK's library that the cost model puts first."""
        points = filter(self._is_supported, self._points(self._designs.of_ck))
        return sorted(points, key=lambda point: self.prior_us[point])[:_SUGGESTED]

    def _points(self, numbers: set[int]) -> list[int]:
        return [point for point in map(self.point_of, sorted(numbers)) if point is not None]

    def _is_supported(self, point: int) -> bool:
        return not self._designs.op.unsupported_reason(self._problem, Candidate(self.instance(point)))

    def _neighbours(self, point: int) -> NDArray[np.intp]:
        """The points that differ in at most one side of the tile, and at most one other choice."""
        differ = {name: column != column[point] for name, column in self.columns.items()}
        near = np.all(
            [abs(np.log2(self.columns[side] / self.columns[side][point])) <= np.log2(_REACH) for side in _SIDES], 0
        )
        sides = np.sum([differ.pop(side) for side in _SIDES], 0)
        return np.flatnonzero(near & (sides <= 1) & (np.sum(list(differ.values()), 0) <= 1))

    def _constraints(self, design: Columns) -> Iterator[NDArray[np.bool_]]:
        yield self._designs.valid
        for side, size in zip(_SIDES, self._gemm, strict=False):
            yield design[side] <= max(_REACH * size, VALUES[side][1])

    def _features(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each has two weights: between problems, and within one. They follow Triton's, and were fitted to nothing."""
        log, gemm, columns = np.log2, self._gemm, self.columns
        m, n, k = (columns[side] for side in _SIDES)
        along_m, along_n = np.array(VALUES["waves"])[columns["waves"]].T
        rounds = np.ceil(gemm.m / m) * np.ceil(gemm.n / n) / self._designs.target.cu_num
        weighted = [
            *((log(side), 0.2, 0.25) for side in (m, n, k)),
            (log(along_m * along_n), 0.3, 0.1),
            (log(along_m / along_n), 0.1, 0.1),
            (columns["xdl"] == 16, 0.25, 0.25),
            (columns["scheduler"], 0.2, 0.2),
            *((columns["pipeline"] == version, 0.35, 0.25) for version in VALUES["pipeline"]),
            (log(np.minimum(rounds, 8)), 0.3, 0.07),
            (rounds / np.ceil(rounds), 0.3, 0.3),  # how full the last round of workgroups is
            (log((m + n) * k), 0.42, 0.03),  # the LDS, which limits occupancy
            (log(m * n / (WAVE * along_m * along_n)), 0.3, 0.02),  # the accumulators, likewise
            (self.prior_us.min(initial=np.inf) / self.prior_us, 1.9, 0.56),
            *((log(max(size, 16)), weight, 0) for size, weight in zip(gemm, (0.08, 0.025, 0.02), strict=False)),
        ]
        return self.weighted(weighted)


def _whole(rules: TileRules) -> Iterator[Design]:
    """The family's designs whose waves divide their tile."""
    for waves, xdl, k, (pipeline, schedulers) in product(
        VALUES["waves"], rules.xdls, VALUES["k"], rules.pipelines.items()
    ):
        ms, ns = (
            [size for size in VALUES[side] if size % (along * xdl) == 0]
            for side, along in zip("mn", waves, strict=True)
        )
        yield from (Design(m, n, k, waves, xdl, pipeline, each) for m, n, each in product(ms, ns, schedulers))
