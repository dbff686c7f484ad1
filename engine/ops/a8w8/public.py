"""The call of AITER's row-wise scaled GEMMs."""

from engine.core.model import Case
from engine.ops.public import Inputs, PublicOp


class RowwiseCall(PublicOp):
    """X's scales are a column, and W's a row."""

    def arguments(self, case: Case, inputs: Inputs) -> Inputs:
        x, w, w_scale, x_scale, *bias = inputs
        return x, w, x_scale.unsqueeze(-1), w_scale.unsqueeze(-2), *bias


PUBLIC = RowwiseCall
