"""Runs a built a8w8-batched instance."""

from engine.ops.ck.run import CkRunner
from engine.ops.gemm_run import GemmRunner


class BatchedRunner(CkRunner, GemmRunner):
    pass


RUNNER = BatchedRunner
