"""The runner of a8w8-triton and a8w8-batched-triton, which has a8w8's inputs and reference."""

from dataclasses import replace

import torch

from engine.core.model import Case
from engine.ops.gemm_run import GemmRunner
from engine.ops.runner import Dataset
from engine.ops.triton.run import TritonRunner

_SLACK = 1024  # elements, which is more than any tile's side


class A8w8TritonRunner(TritonRunner, GemmRunner):
    def dataset(self, case: Case, exact: bool) -> Dataset:
        """NaNs follow the scales, since the batched kernel, and AITER 0.1.7's plain one, load a whole tile of them.

        They store nothing of what lies beyond the edge.
        """
        dataset = super().dataset(case, exact)
        x, w, *scales = dataset.inputs
        return replace(dataset, inputs=(x, w, *map(self._with_slack, scales)))

    def _with_slack(self, scales: torch.Tensor) -> torch.Tensor:
        room = self.device.empty([scales.numel() + _SLACK], scales.dtype).fill_(torch.nan)
        return room[: scales.numel()].view_as(scales).copy_(scales)


RUNNER = A8w8TritonRunner
