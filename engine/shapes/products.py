"""A matrix product that torch or a BLAS library ran, as an entry of the op that AITER has for it."""

from typing import NamedTuple

from engine.core.model import Problem
from engine.core.workload import Entry
from engine.ops.bf16.kind import CallKind

OUTSIDE_AITER = "a tuned row helps only where the server calls AITER for it"


class Product(NamedTuple):
    """Y[M,N] = X[M,K] · W[N,K]ᵀ, `batch` times over."""

    m: int
    n: int
    k: int
    operands: str  # as `Problem.dtype` spells a type, if it is one of ours
    output: str
    bias: bool = False
    batch: int = 1
    along_k: bool = True  # whether X and W are known to be contiguous in K, as a linear layer's are

    def entry(self, name: str) -> Entry:
        """`name` is what its source calls it."""
        kind, batched = CallKind(self.operands, self.output, self.bias), self.batch > 1
        sizes = {"B": self.batch} if batched else {}
        sizes |= {"M": self.m, "N": self.n, "K": self.k}
        if self.operands in ("fp8", "int8", "fp4"):
            why = f"AITER has several ops for {self.operands}, and this call does not tell which would replace it"
        elif not self.along_k:
            why = "AITER's GEMMs need both operands contiguous in K, and these are not known to be"
        elif batched:
            if kind[:2] == ("bf16", "bf16"):
                return Entry("bf16-batched", (Problem.of("bf16", **sizes),))
            why = f"there is no op for batches of {kind}"
        elif not (why := kind.refusal):
            return Entry("bf16", (Problem.of(str(kind), **sizes),))
        return Entry(name, (Problem.of(str(kind), **sizes),), unsupported=why)
