"""The block-scaled GEMM's inputs, with W shuffled and X's scales transposed."""

from collections.abc import Sequence

import torch

from engine.core.model import Candidate, Case
from engine.ops.a8w8_blockscale.run import BlockscaleRunner
from engine.ops.operands import shuffled
from engine.ops.runner import Kernel, Sample


class ShuffledRunner(BlockscaleRunner):
    """The block-scaled runner, with this op's layouts."""

    def laid_out(self, w: torch.Tensor, x_scales: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return shuffled(self.device, w), x_scales.T

    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        kernel = super().kernel(case, candidate, artefact, sample)

        def launch(buffers: Sequence[torch.Tensor]) -> None:
            """AITER turns X's scales back on every call of a CK Tile kernel, so that is part of its time."""
            y, x, w, x_scales, w_scales = buffers
            kernel.launch([y, x, w, x_scales.T.contiguous(), w_scales])

        return Kernel(launch) if candidate.instance.backend == "cktile" else kernel


RUNNER = ShuffledRunner
