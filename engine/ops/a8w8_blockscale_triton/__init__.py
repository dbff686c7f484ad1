"""AITER's Triton kernel for the block-scaled fp8 GEMM."""

ORDER = 0
