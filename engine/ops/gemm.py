"""What the 8-bit GEMM ops have in common: Y[M,N] = X[M,K] · W[N,K]ᵀ, scaled by row and by column, in bf16."""

from collections.abc import Hashable

from engine.core.model import Candidate, Instance, Problem, Target
from engine.core.targets import torch_dtype_name
from engine.ops.base import Op
from engine.ops.miss_line import MissLine
from engine.tables.schema import ShapeSchema

SCHEMA = ShapeSchema(Op.sizes, ("int8", "fp8"))
_VENDOR = {
    dtype: Candidate(Instance({"vendor": call}, None, call))
    for dtype, call in (("int8", "torch._int_mm"), ("fp8", "torch._scaled_mm"))
}


def operand_dtypes(problem: Problem, target: Target) -> tuple[str, str]:
    """torch's names for the types of the matrices and of their scales, as AITER's tuner times them."""
    return torch_dtype_name(problem.dtype, target), "torch.bfloat16" if problem.dtype == "int8" else "torch.float32"


class RowwiseGemm(Op):
    """The base of a8w8 and a8w8-triton, which compute the same GEMM."""

    quantisation = "rowwise"
    miss_line = MissLine("a8w8", "a8w8", priority=1)  # the Triton kernel logs none, and takes CK's
    dtypes = SCHEMA.dtypes

    def group(self, problem: Problem) -> Hashable:
        return problem.sizes  # AITER picks the kernel without looking at the dtype

    def vendor_baseline(self, problem: Problem) -> Candidate | None:
        return _VENDOR[problem.dtype]
