"""The FlyDSL half of the bf16 catalog: a fixed list, whose estimates learn from AITER's rows, and a wide space."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Estimate, Instance, Problem, Target
from engine.core.paths import cache_dir
from engine.core.targets import rating
from engine.estimator.features import card_name
from engine.ops.bf16 import hgemm
from engine.ops.bf16.hgemm_list import listed, tuner_conditions
from engine.ops.bf16.hgemm_space import HgemmSpace
from engine.ops.ck.ranker import Ranker, own_measurements
from engine.ops.triton.configs import FIRST_WIDE_ID
from engine.tables.shipped import Shipped

if TYPE_CHECKING:
    from engine.ops.bf16.spec import Bf16


class HgemmList:
    """Some instances, as a `Ranker` asks of an op. Each serves the problems on which AITER's tuner would try it."""

    def __init__(self, op: "Bf16", instances: Sequence[Instance], target: Target) -> None:
        self.table, self.tile, self.gemm_shape, self.dtype_error = op.table, op.tile, op.gemm_shape, op.dtype_error
        self.instances, self._target, self._tried_on = instances, target, lru_cache(256)(self._tried)
        self._columns = {name: np.array([each.params[name] for each in instances], int) for name in hgemm.PARAMETERS}

    def kind_of(self, problem: Problem) -> Hashable:
        return self._tried_on(problem)

    def serves(self, problem: Problem, instance: Instance) -> bool:
        return instance in self._tried_on(problem)

    def unsupported_reason(self, problem: Problem, candidate: Candidate) -> str:
        return ""

    def most_split_k(self, problem: Problem, instance: Instance, target: Target) -> int:
        return 0  # its splits are compiled in

    def _tried(self, problem: Problem) -> frozenset[Instance]:
        met = np.ones(len(self.instances), bool)
        for each in tuner_conditions(self._columns, problem, self._target):
            met &= each
        return frozenset(self.instances[at] for at in np.flatnonzero(met).tolist())


class HgemmCatalog:
    """AITER's tuner tries thousands of kernels on a problem, and those are the wide space.

    The fixed list has those that won a row of AITER's, cut to fit the card, and for each tile one that takes any K.
    """

    def __init__(self, op: "Bf16", tree: AiterTree, target: Target, shipped: Shipped) -> None:
        self._op, self._target, self._listed = op, target, listed(tree, target)
        self.winners = [each for each in shipped.winners() if hgemm.is_hgemm(each.candidate.instance)]
        won = {each.candidate.instance for each in self.winners}
        known = sorted({*won, *(fit for each in won for fit in _fitted(each, target)), *_shallow(target)}, key=_place)
        self.instances = [each for each in known if self._listed.flat[_place(each)] and _fits(each, target)]
        # What won on a card with more LDS teaches the estimator too, though it cannot run here.
        self.ranked = HgemmList(op, known, max([target, *(each.target for each in self.winners)], key=_lds))
        self._offered = set(self.instances)
        here = (each for each in self.winners if card_name(each.target) == card_name(target))
        self._published = {(problem, candidate): us for _, problem, candidate, us in here}

    def estimates(self, problems: Sequence[Problem]) -> Iterator[list[Estimate]]:
        """Each problem's candidates, fastest first."""
        for problem, ordered in zip(problems, self._ranker.ordered(self._target, problems, False), strict=True):
            offered = (each for each in ordered if each[0].instance in self._offered)
            yield [Estimate(each, us, self._published.get((problem, each))) for each, us in offered]

    def caveat(self, problem: Problem) -> str:
        return self._ranker.estimator.caveat(self._target, problem)

    def wide_space(self, problem: Problem) -> HgemmSpace:
        (estimates,) = self.estimates([problem])
        return HgemmSpace(self._target, self._listed, problem, self._op.gemm_shape(problem), estimates)

    @cached_property
    def _ranker(self) -> Ranker:
        instances = self.ranked.instances
        swept = own_measurements(self._op, instances)
        return Ranker(self.ranked, instances, self.winners, swept, cache_dir() / "estimators")


def _shallow(target: Target) -> Iterator[Instance]:
    """For each tile: its least step of K, in two stages, unsplit, with as many warps as fit, up to four."""
    for m, n in product(hgemm.PARAMETERS["tile_m"], hgemm.PARAMETERS["tile_n"]):
        layouts = ((2, 2), (1, 4), (1, 2))
        configs = (dict(zip(hgemm.PARAMETERS, (m, n, 64, 2, 1, *warps, 1), strict=True)) for warps in layouts)
        yield from [each for config in configs if _fits(each := hgemm.instance_of(config, target.gfx), target)][:1]


def _fitted(instance: Instance, target: Target) -> list[Instance]:
    """The instance with as many of its stages as fit this card; none if two are too many."""
    depths = range(instance.params["stages"], 1, -1)
    shallower = (hgemm.instance_of({**instance.params, "stages": stages}, target.gfx) for stages in depths)
    return [each for each in shallower if _fits(each, target)][:1]


def _fits(instance: Instance, target: Target) -> bool:
    return all(met for met, _ in hgemm.tile_conditions(instance.params, target))


def _place(instance: Instance) -> int:
    return (instance.kernel_id or 0) - FIRST_WIDE_ID


def _lds(target: Target) -> float:
    return rating(target).lds_kib
