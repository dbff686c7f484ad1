"""Launches a Triton config: the very launches that AITER's wrapper made when it was built."""

from engine.core.model import Candidate, Case
from engine.ops.plan_sample import sample_of_plan
from engine.ops.runner import Kernel, Runner, Sample


class TritonRunner(Runner):
    """A family's runner adds its `dataset` to this, and a `vendor_kernel` if it has a vendor baseline."""

    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        if candidate.instance.vendor:
            return self.vendor_kernel(case)
        return self.device.bind_launches(artefact, sample)

    def sample(self, case: Case, candidate: Candidate, artefact: str, operations: int) -> Sample | None:
        return sample_of_plan(self.op, case, candidate, artefact, operations)
