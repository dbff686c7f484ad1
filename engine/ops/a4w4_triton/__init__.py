"""AITER's Triton kernel for the MXFP4 GEMM."""
