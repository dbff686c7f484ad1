"""Launches the Triton kernel through AITER's own wrapper, as production does."""

from collections.abc import Sequence

import torch
from triton.runtime.errors import OutOfResources

from engine.core.model import Candidate, Case
from engine.ops.a8w8_triton.source import KernelSource, as_launched
from engine.ops.base import Environment, Op
from engine.ops.gemm_run import GemmRunner
from engine.ops.runner import Device, Kernel, Sample, Unsupported


class TritonRunner(GemmRunner):
    """Launches a Triton config, or the vendor baseline."""

    def __init__(self, op: Op, environment: Environment, device: Device) -> None:
        super().__init__(op, environment, device)
        self._wrapper = KernelSource(environment.tree).load(environment.target)

    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        if candidate.instance.vendor:
            return self.vendor_kernel(case)
        gemm, config = self._wrapper.gemm_a8w8, as_launched(self._wrapper, candidate.instance.params, case.problem)

        def launch(buffers: Sequence[torch.Tensor]) -> None:
            y, x, w, w_scale, x_scale = buffers
            try:
                gemm(x, w, x_scale, w_scale, y=y, config=config)
            except OutOfResources as error:
                reason = f"it needs {error.required} of {error.name}, and the GPU has {error.limit}"
                raise Unsupported(reason) from error

        return Kernel(launch)


RUNNER = TritonRunner
