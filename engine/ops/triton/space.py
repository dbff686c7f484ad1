"""The wide space of a Triton GEMM's configs on one problem."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Instance, Problem, Target
from engine.core.space import Columns, Space
from engine.core.targets import rating
from engine.estimator.analytic import tile_time_us
from engine.ops.triton.configs import SIDES, USUAL_GROUP, combination_of, parameters, params_of
from engine.ops.triton.features import features_of
from engine.ops.triton.op import TritonOp
from engine.tables.triton_dialect import TILE, TritonDialect, can_launch
from engine.tables.triton_probes import UNSPLIT

_MOST_SUMS_A_LANE = 128
_MOST_BYTES_A_LANE = 512  # loaded in a step of K. More than that spills, and takes many seconds to compile.
_SHIPPED_FILES = 3  # of the nearest N and K, whose configs are suggested


class ConfigSpace(Space):
    """The configs that are worth trying. One that is also in `listed`, the fixed list, keeps its id there."""

    def __init__(
        self, op: TritonOp, target: Target, dialect: TritonDialect, listed: Sequence[Instance], problem: Problem
    ) -> None:
        self._op, self._target, self._dialect, self._listed, self._problem = op, target, dialect, listed, problem
        self._gemm = op.gemm_shape(problem)
        super().__init__(parameters(target, op.tile_ks), self._constraints)
        tile = [self.columns[size] for size in TILE]
        self.prior_us = tile_time_us(target, self._gemm, tile, self.columns["NUM_KSPLIT"])
        sizes = [np.log2(self.columns[name]) for name in ("waves_per_eu", "matrix_instr_nonkdim") if target.amd]
        hints = [self.columns["cache_modifier"], *sizes] if target.amd else []
        self.features = features_of(target, self._gemm, self.columns, self.prior_us, hints)

    def instance(self, point: int) -> Instance:
        candidate = self._dialect.candidate_of(params_of(self._target, self.values(point)), self._listed)
        assert candidate
        return self._op.with_id(self._target, candidate.instance)

    def find(self, params: Mapping[str, Any]) -> int | None:
        return self.point_of(combination_of(self._target, self._op.tile_ks, params))

    def suggestions(self) -> list[int]:
        dialect, distances = self._dialect, {self._dialect.default: math.inf}
        for name in dialect.shipped or ():
            if sizes := re.search(r"-N=([1-9]\d*)-K=([1-9]\d*)\.json", name):
                distances[name] = sum(abs(math.log(int(sizes[at]) / self._gemm[at])) for at in (1, 2))
        names = dict.fromkeys([*sorted(distances, key=distances.__getitem__)[:_SHIPPED_FILES], dialect.default])
        configs = (dialect.config(dialect.shipped_for(name), dialect.size_of(self._problem)) for name in names)
        return [self._nearest(config) for config in configs if config and can_launch(config) and len(self)]

    def _nearest(self, config: Mapping[str, Any]) -> int:
        values = {**UNSPLIT, **config}
        distance = 1.0 * (self.columns["cache_modifier"] != bool(values.pop("cache_modifier")))
        for name in self.columns.keys() & {name for name, value in values.items() if value and value > 0}:
            distance += np.abs(np.log2(self.columns[name] / values[name]))
        return int(distance.argmin())

    def _constraints(self, config: Columns) -> Iterator[NDArray[np.bool_]]:
        target, gemm, takes = self._target, self._gemm, self._dialect.takes
        m, n, k = (config[size] for size in TILE)
        splits, group, k_bytes = config["NUM_KSPLIT"], config["GROUP_SIZE_M"], k * gemm.operand_bytes
        rows = np.ceil(gemm.m / m)
        waves = rows * np.ceil(gemm.n / n) * gemm.batch / target.cu_num
        yield fits(target, gemm.operand_bytes, config)
        yield m * n >= 2 * _threads(target, config)
        yield (m + n) * k_bytes <= _MOST_BYTES_A_LANE * _threads(target, config)
        yield (m < 2 * gemm.m) | (m <= (32 if target.amd else 64))  # a wide matrix instruction pays even if part empty
        yield (n < 2 * gemm.n) | (n == SIDES[0])
        yield ((k <= gemm.k) & (k_bytes <= (1024 if target.amd else 512))) | (k == k.min())
        yield (waves <= 16) | (m * n >= 4096) | ((m >= gemm.m) & (n >= 64))  # no tiny tiles on a large problem
        yield (splits == 1) | (takes("NUM_KSPLIT") & (gemm.k % (splits * k) == 0) & (waves < 2) & (waves * splits <= 8))
        # The order of tiles matters only if there are several rows of them, and split-K has an order of its own.
        yield (group == USUAL_GROUP) | ((splits == 1) & (rows > np.minimum(group, USUAL_GROUP)))
        # Weights that are read often should stay cached. On NVIDIA a pipelined load is the same with or without a hint.
        yield (config["cache_modifier"] == 0) | ((takes("cache_modifier") and target.amd) & (rows <= 2))
        if target.amd:
            yield np.minimum(m, n) >= config["matrix_instr_nonkdim"]
        else:
            yield (config["num_warps"] >= 4) | (m < 64)  # the wide matrix instruction takes four warps


def fits(target: Target, operand_bytes: float, config: Mapping[str, Any]) -> Any:
    """Whether a config's tile is not too oblong, and fits the card's shared memory and its registers."""
    m, n, k = (config[size] for size in TILE)
    buffers = np.maximum(1, config["num_stages"] - 1) if target.amd else config["num_stages"]
    in_lds = (m + n) * k * operand_bytes * buffers <= rating(target).lds_kib * 1024
    return in_lds & (m * n <= _MOST_SUMS_A_LANE * _threads(target, config)) & (m <= 8 * n) & (n <= 8 * m)


def _threads(target: Target, config: Mapping[str, Any]) -> Any:
    return config["num_warps"] * target.wave_size
