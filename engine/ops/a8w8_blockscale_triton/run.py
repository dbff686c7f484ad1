"""The runner of a8w8-blockscale-triton, which has a8w8-blockscale's inputs and reference."""

from engine.ops.a8w8_blockscale.run import BlockscaleInputs
from engine.ops.triton.run import TritonRunner


class _BlockscaleTritonRunner(TritonRunner, BlockscaleInputs):
    pass


RUNNER = _BlockscaleTritonRunner
