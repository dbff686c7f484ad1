"""AITER's batched bf16 GEMM, on Composable Kernel."""
