"""The call of AITER's `gemm_a8w8_blockscale`, which takes the inputs as they are."""

from engine.ops.public import PublicOp

PUBLIC = PublicOp
