"""AITER's unquantised GEMM: its Triton and FlyDSL kernels, raced against torch."""

ORDER = 0
