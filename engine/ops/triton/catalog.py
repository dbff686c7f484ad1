"""The configs to try. AITER has no table of them, so this grid and its ids are our own."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Estimate, Instance, Plan, Problem, Target
from engine.core.space import Space
from engine.estimator.analytic import tile_time_us
from engine.ops.base import Catalog
from engine.ops.triton.configs import SIDES, USUAL_GROUP, params_of
from engine.ops.triton.op import TritonOp
from engine.ops.triton.source import KernelSource, as_launched
from engine.ops.triton.space import ConfigSpace, fits
from engine.tables.triton_dialect import TILE, dialect_in

_CAVEAT = "they come from the tile and the card's rated figures alone, and only order the search"


def _configs(op: TritonOp, target: Target) -> Iterator[dict[str, int]]:
    """The fixed list: a grid of tiles, warps and stages, less the configs that do not fit the card."""
    size = op.gemm_shape(Problem.of(op.dtypes[0], **dict.fromkeys(op.sizes, 1))).operand_bytes
    depths = [k for k in op.tile_ks if k * size in (64, 128, 256)]
    amd_only = {"waves_per_eu": 2, "matrix_instr_nonkdim": 16} if target.amd else {}
    for m, n, k, warps, stages in itertools.product(SIDES, SIDES, depths, (4, 8), (2, 3) if target.amd else (3, 5)):
        config = {**dict(zip(TILE, (m, n, k), strict=True)), "GROUP_SIZE_M": USUAL_GROUP}
        config |= {"num_warps": warps, "num_stages": stages, **amd_only}
        if (warps == 4 or m * n >= 16384) and (k * size > 64 or m * n >= 8192) and fits(target, size, config):
            yield params_of(target, config)


class TritonCatalog(Catalog):
    """The configs for a target, ordered by the analytic model."""

    def __init__(self, op: TritonOp, tree: AiterTree, target: Target) -> None:
        self._op, self._tree, self._target, self._dialect = op, tree, target, dialect_in(tree, target.gfx, op.family)
        self.instances = self._configs = [
            Instance(each, number, self._dialect.name_of(each)) for number, each in enumerate(_configs(op, target))
        ]
        self.table_layout = str(self._dialect)

    def plans(self, problems: Sequence[Problem], split_k: bool) -> list[Plan]:
        return [self._plan(problem) for problem in problems]

    def wide_space(self, problem: Problem) -> Space:
        return ConfigSpace(self._op, self._target, self._dialect, self._configs, problem)

    def _plan(self, problem: Problem) -> Plan:
        """AITER shrinks a tile that is deeper than K. Of the configs that it makes equal, the shallowest is tried."""
        distinct: dict[Hashable, Candidate] = {}
        for instance in sorted(self._configs, key=lambda instance: instance.params["BLOCK_SIZE_K"]):
            distinct.setdefault(self._launched(instance, problem), Candidate(instance))
        candidates = sorted(distinct.values(), key=lambda candidate: candidate.instance.kernel_id or 0)
        tiles = [[each.instance.params[size] for each in candidates] for size in TILE]
        times = tile_time_us(self._target, self._op.gemm_shape(problem), tiles)
        estimates = (Estimate(candidates[i], float(times[i])) for i in np.argsort(times, kind="stable").tolist())
        if baseline := self._dialect.candidate_of(self._dialect.shipped_config(problem)):
            baseline = distinct.get(self._launched(baseline.instance, problem), baseline)
        repeats = len(self._configs) - len(candidates)
        left_out = f"; {repeats} configs are left out, which AITER turns into others at this K" if repeats else ""
        return Plan(problem, tuple(estimates), baseline, caveat=_CAVEAT + left_out)

    def _launched(self, instance: Instance, problem: Problem) -> Hashable:
        return frozenset(as_launched(self._wrapper, instance.params, self._op.lookup_sizes(problem)).items())

    @cached_property
    def _wrapper(self) -> Any:
        return KernelSource(self._tree, self._op.family).load_without_triton()
