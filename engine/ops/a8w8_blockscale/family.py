"""What the block-scaled GEMMs have in common: Y[M,N] = X[M,K] · W[N,K]ᵀ in bf16, with scales that change along K."""

from abc import abstractmethod

from engine.core.model import Candidate, Case, Instance, Problem
from engine.ops.a8w8_blockscale.table import BlockscaleFormat
from engine.ops.ck.op import CkOp
from engine.ops.ck.padding import padded_past_2_gib


class BlockScaled(CkOp):
    sizes = ("M", "N", "K")
    table: BlockscaleFormat

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        """These ops of CK's test no size. A buffer's bytes are counted in 32 bits, and AMD's rows come close."""
        m, n, k, _, size = self.gemm_shape(problem)
        tensors = {"X": m * k * size, "W": n * k * size, "Y": 2 * m * n}
        too_large = (f"{name} reaches a buffer's limit of 4 GiB" for name in tensors if tensors[name] >= 2**32)
        return next(too_large, "") or padded_past_2_gib(m, n, self.tile(candidate.instance), candidate.instance.backend)

    @abstractmethod
    def variant(self, instance: Instance) -> str:
        """What tells the instance from others with its tile."""

    def summary(self, instance: Instance) -> str:
        return f"{'×'.join(map(str, self.tile(instance)[:3]))} {self.variant(instance)}"

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        return self.table.served_cases(problem, self.tile(candidate.instance).m)
