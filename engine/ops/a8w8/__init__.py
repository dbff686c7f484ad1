"""AITER's row-wise scaled 8-bit GEMM, on Composable Kernel."""

ORDER = 0
