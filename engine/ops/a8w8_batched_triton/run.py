"""Runs a8w8-batched-triton with a8w8-triton's runner, which takes any size before M for a batch."""

from dataclasses import replace

import torch

from engine.core.model import Case
from engine.ops.a8w8_triton.run import A8w8TritonRunner
from engine.ops.runner import Dataset

_SLACK = 1024  # elements, which is more than any tile's side


class _BatchedRunner(A8w8TritonRunner):
    def dataset(self, case: Case, exact: bool) -> Dataset:
        """NaNs follow the scales. AITER's kernel loads a whole tile of them at an edge, and stores nothing of those."""
        dataset = super().dataset(case, exact)
        x, w, *scales = dataset.inputs
        return replace(dataset, inputs=(x, w, *map(self._with_slack, scales)))

    def _with_slack(self, scales: torch.Tensor) -> torch.Tensor:
        room = self.device.empty([scales.numel() + _SLACK], scales.dtype).fill_(torch.nan)
        return room[: scales.numel()].view_as(scales).copy_(scales)


RUNNER = _BatchedRunner
