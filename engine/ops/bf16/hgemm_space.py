"""The wide space of the FlyDSL bf16 kernel on one problem: all that AITER's own tuner would try there."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.core.model import Estimate, Instance, Problem, Target
from engine.core.space import Space
from engine.core.tiling import GemmShape
from engine.estimator.analytic import tile_time_us
from engine.ops.bf16 import hgemm
from engine.ops.bf16.hgemm_list import tuner_conditions
from engine.ops.triton.configs import FIRST_WIDE_ID
from engine.ops.triton.features import features_of

_SUGGESTED = 12
_UNLISTED = 0.05  # how much slower a kernel is expected to be for each doubling that parts it from a listed one


class HgemmSpace(Space):
    """`listed` is AITER's list, and `estimates` are those of the fixed list, fastest first."""

    def __init__(
        self,
        target: Target,
        listed: NDArray[np.bool_],
        problem: Problem,
        gemm: GemmShape,
        estimates: Sequence[Estimate],
    ) -> None:
        super().__init__(hgemm.PARAMETERS, lambda config: [listed, *tuner_conditions(config, problem, target)])
        self._target, config = target, self.columns
        found = ((self.find(each.candidate.instance.params), each.us) for each in estimates)
        self._estimated = {point: us for point, us in found if point is not None}
        tile = [config[f"tile_{axis}"] for axis in "mnk"]
        self.prior_us = self._corrected(tile_time_us(target, gemm, tile, config["split_k"]))
        # Its tile, warps, stages and splits are compared as Triton's are, and the warps' layout as Triton's hints.
        down, across, deep = (config[name] for name in hgemm.WARPS)
        alike = {f"BLOCK_SIZE_{axis}": size for axis, size in zip("MNK", tile, strict=True)}
        alike |= {"num_warps": down * across * deep, "num_stages": config["stages"], "NUM_KSPLIT": config["split_k"]}
        alike["GROUP_SIZE_M"] = np.ones_like(down)
        self.features = features_of(target, gemm, alike, self.prior_us, np.log2([down, across, deep]))

    def instance(self, point: int) -> Instance:
        return hgemm.instance_of(self.values(point), self._target.gfx)

    def find(self, params: Mapping[str, Any]) -> int | None:
        number = hgemm.id_of(params)
        return self.point_of(number - FIRST_WIDE_ID) if number else None

    def suggestions(self) -> list[int]:
        return list(self._estimated)[:_SUGGESTED]

    def _corrected(self, analytic: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each point's analytic time, times what the estimator makes of that of the nearest listed kernel."""
        if not self._estimated:
            return analytic
        known, factors = list(self._estimated), np.array(list(self._estimated.values()))
        logs = (np.log2(column, dtype=np.float32) for column in self.columns.values())
        apart = np.asarray(sum(np.abs(each[:, None] - each[known]) for each in logs))
        return np.asarray(analytic * (factors / analytic[known])[apart.argmin(1)] * (1 + _UNLISTED * apart.min(1)))
