"""AITER's block-scaled fp8 GEMM with shuffled weights."""

ORDER = 0
