"""AITER's batched row-wise scaled int8 GEMM, on Composable Kernel."""

ORDER = 0
