"""Estimating the latency of tiled GEMM kernels with no GPU."""
