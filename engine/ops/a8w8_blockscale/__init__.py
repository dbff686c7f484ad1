"""AITER's block-scaled fp8 GEMM, and what the other block-scaled ops share with it."""

ORDER = 0
