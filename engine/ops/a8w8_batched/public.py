"""The call of AITER's `batched_gemm_a8w8_CK`, which takes a8w8's arguments with a batch."""

from engine.ops.a8w8.public import RowwiseCall

PUBLIC = RowwiseCall
