"""The runner of bf16-batched, which has bf16's inputs and reference for each product."""

from engine.ops.bf16.run import UnquantisedRunner
from engine.ops.ck.run import CkRunner


class Bf16BatchedRunner(CkRunner, UnquantisedRunner):
    pass


RUNNER = Bf16BatchedRunner
