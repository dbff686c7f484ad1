"""Runs a built a8w8 instance."""

from engine.core.model import Candidate, Case
from engine.ops.ck.run import CkRunner
from engine.ops.gemm_run import GemmRunner
from engine.ops.runner import Kernel, Sample


class A8w8Runner(CkRunner, GemmRunner):
    """Launches a CK instance, or the vendor baseline."""

    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        if candidate.instance.vendor:
            return self.vendor_kernel(case)
        return super().kernel(case, candidate, artefact, sample)


RUNNER = A8w8Runner
