"""The call of AITER's `batched_gemm_bf16_CK`, which takes the inputs as they are."""

from engine.ops.public import PublicOp

PUBLIC = PublicOp
