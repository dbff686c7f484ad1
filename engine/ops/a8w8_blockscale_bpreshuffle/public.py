"""The call of AITER's `gemm_a8w8_blockscale_bpreshuffle`."""

from engine.core.model import Case
from engine.ops.public import Inputs, PublicOp


class _ShuffledCall(PublicOp):
    def arguments(self, case: Case, inputs: Inputs) -> Inputs:
        """X's scales are stored by column, and yet have the shape of rows, as AITER's quantising kernel leaves them."""
        x, w, x_scales, w_scales = inputs
        return x, w, x_scales.view(len(x), -1), w_scales


PUBLIC = _ShuffledCall
