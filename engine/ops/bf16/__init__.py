"""AITER's unquantised GEMM: its Triton kernel, raced against torch."""

ORDER = 0
