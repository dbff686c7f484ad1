"""The call of AITER's `gemm_a16w16`, which its `tgemm.mm` makes for an unquantised linear layer."""

from collections.abc import Sequence

from engine.core.model import Case
from engine.ops.bf16.kind import kind_of
from engine.ops.operands import torch_dtype
from engine.ops.public import Inputs, PublicOp


class _Bf16Call(PublicOp):
    module = "aiter.tuned_gemm"

    def arguments(self, case: Case, inputs: Inputs) -> Sequence[object]:
        x, w, *bias = inputs
        output = torch_dtype(kind_of(case.problem.dtype).output, self.runner.environment.target)
        return x, w, bias[0] if bias else None, output


PUBLIC = _Bf16Call
