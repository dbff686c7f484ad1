"""AITER's `gemm_a8w8_blockscale_bpreshuffle`: the block-scaled GEMM, with W shuffled and X's scales transposed."""

from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Instance, Problem, Target
from engine.ops.a8w8_blockscale import classic
from engine.ops.a8w8_blockscale.family import BlockScaledFp8
from engine.ops.a8w8_blockscale.table import HEADER, ShuffledFormat, fp8_sources
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.miss_line import MissLine

_SOURCES = fp8_sources("gemm_a8w8_blockscale_bpreshuffle")
_TABLE = "ck_gemm_a8w8_blockscale_bpreshuffle/gemm_a8w8_blockscale_bpreshuffle_common.py"


class _A8w8BlockscaleBpreshuffle(BlockScaledFp8):
    name = "a8w8-blockscale-bpreshuffle"
    public_function = "gemm_a8w8_blockscale_bpreshuffle"
    title = "CK a8w8 block-scaled GEMM with shuffled weights"
    shuffled = True
    miss_line = MissLine(name, "blockscale_bpreshuffle", priority=5)
    table = ShuffledFormat("a8w8_blockscale_bpreshuffle_tuned_gemm", HEADER, "fp8", _SOURCES)
    default_classic_id = 15

    def classic_instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return listed_instances(run_table(tree.csrc / _TABLE, target)["kernels_list"])

    def classic_rejects(self, problem: Problem, candidate: Candidate) -> str:
        tile = self.tile(candidate.instance)
        if problem.shape[2] % tile.k:
            return f"K is not a multiple of {tile.k}"
        return classic.ck_rejects(problem, candidate, tile.k, tile.n)

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        _, n, k = problem.shape
        if n % 16 or k % 32:
            return "AITER's shuffle needs N to be a multiple of 16, and K of 32"
        return super().we_reject(problem, candidate)


OP = _A8w8BlockscaleBpreshuffle()
