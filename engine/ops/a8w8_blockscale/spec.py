"""AITER's `gemm_a8w8_blockscale`: fp8, with a scale for each 1×128 of X and each 128×128 of W."""

from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Instance, Problem, Target
from engine.ops.a8w8_blockscale import classic
from engine.ops.a8w8_blockscale.cktile import FOLDER, aiter_has, ck_has
from engine.ops.a8w8_blockscale.family import BlockScaledFp8
from engine.ops.a8w8_blockscale.table import HEADER, PlainFormat, fp8_sources
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.ck.tiles.families import BlockscaleRules
from engine.ops.miss_line import MissLine

_DEVICE_OP = "ck/tensor_operation/gpu/device/impl/device_gemm_multiple_d_xdl_cshuffle_v3_ab_scale.hpp"


class _A8w8Blockscale(BlockScaledFp8):
    name = "a8w8-blockscale"
    public_function = "gemm_a8w8_blockscale"
    title = "CK a8w8 block-scaled GEMM"
    shuffled = False
    has_split_k = True
    tile_rules = BlockscaleRules()
    miss_line = MissLine(name, "blockscale", priority=2)
    table = PlainFormat("a8w8_blockscale_tuned_gemm", HEADER, "fp8", fp8_sources("gemm_a8w8_blockscale"))
    default_classic_id = 7

    def classic_instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        if (older := tree.csrc / FOLDER / "gemm_a8w8_blockscale_common.py").is_file():
            return listed_instances(run_table(older, target)["kernels_list"])
        table = run_table(tree.csrc / FOLDER / "gemm_a8w8_blockscale_instance.py", target)
        return listed_instances(table["candidate_kernels_dict"])

    def pads_each_axis(self, tree: AiterTree) -> bool:
        return aiter_has(tree, "gen_instances.py", "::MPadding")

    def classic_rejects(self, problem: Problem, candidate: Candidate) -> str:
        k, params, splits = problem.shape[2], candidate.instance.params, 1 << candidate.split_k
        step = params["KPerBLOCK"]
        if k % 16:
            return "K is not a multiple of 16"
        if k % step == 0 and k % (step * splits):
            return f"K is not a multiple of {step * splits}"
        share = -(-k // (16 * splits)) * 16
        if splits > 1 and share % 128:
            return f"{splits} splits of K would cut through a block of scales"
        if share * (splits - 1) >= k:
            return f"the last of {splits} splits of K would be empty"
        return classic.ck_rejects(problem, candidate, step, params["CBLOCK_SPV"][0])

    def splits_k(self, tree: AiterTree, instance: Instance) -> bool:
        """Older CK takes a number of splits, and then has each of them compute and store the whole product."""
        if instance.backend != "ck":
            return False
        return aiter_has(tree, "gemm_a8w8_blockscale.cu", "splitK") and ck_has(tree, _DEVICE_OP, "AtomicAdd")


OP = _A8w8Blockscale()
