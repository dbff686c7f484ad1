"""The runner of a8w8-triton, which has a8w8's inputs and reference."""

from engine.ops.gemm_run import GemmRunner
from engine.ops.triton.run import TritonRunner


class A8w8TritonRunner(TritonRunner, GemmRunner):
    pass


RUNNER = A8w8TritonRunner
