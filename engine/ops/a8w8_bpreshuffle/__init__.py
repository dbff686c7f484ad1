"""AITER's row-wise scaled fp8 GEMM with shuffled weights, on classic CK and on CK Tile."""

ORDER = 0
