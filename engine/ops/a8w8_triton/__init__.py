"""AITER's Triton kernel for the row-wise scaled 8-bit GEMM."""

ORDER = 0
