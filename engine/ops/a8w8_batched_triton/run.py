"""Runs a8w8-batched-triton with a8w8-triton's runner, which takes any size before M for a batch."""

from engine.ops.a8w8_triton.run import A8w8TritonRunner

RUNNER = A8w8TritonRunner
