"""The CK kernels of AITER's `gemm_a4w4`: MXFP4, with an E8M0 scale for each 32 of K in every row of X and of W."""

from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import GemmShape, Tile
from engine.ops.a8w8_blockscale import classic
from engine.ops.a8w8_blockscale.family import BlockScaled
from engine.ops.a8w8_blockscale.table import HEADER, Fp4Format
from engine.ops.base import Environment
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.ck.op import Call
from engine.ops.miss_line import MissLine
from engine.tables.source_probes import GemmSources

_SOURCES = GemmSources("gemm_op_a4w4.py", "gemm_a4w4", "ck_gemm_a4w4_blockscale")
_TABLE = "ck_gemm_a4w4_blockscale/gemm_a4w4_blockscale_common.py"


class _A4w4Blockscale(BlockScaled):
    """The op. It has no default kernel: with no row, AITER runs assembly."""

    name = "a4w4-blockscale"
    public_function = "gemm_a4w4"
    title = "CK a4w4 MXFP4 GEMM"
    dtypes = ("fp4",)
    archs = ("gfx950",)
    has_split_k = False  # AITER passes it on, but CK then steps through the shuffled W as if it had only one split's K
    quantisation = "fp4"
    miss_line = MissLine(name, "a4w4|asmGEMM", priority=3)
    aiter_modules = (("a4w4", "module_gemm_a4w4_blockscale"),)
    table = Fp4Format("a4w4_blockscale_tuned_gemm", HEADER.replace("libtype,", ""), "fp4", _SOURCES)

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return listed_instances(run_table(tree.csrc / _TABLE, target)["kernels_list"])

    def gemm_shape(self, problem: Problem) -> GemmShape:
        m, n, k = problem.shape
        return GemmShape(m, n, k, operand_bytes=0.5)

    def tile(self, instance: Instance) -> Tile:
        """The table counts K in pairs."""
        params, tile = instance.params, classic.tile(instance)
        traits = (params["CBLOCK_TRANSFER"][1] == 32, params["WAVE_MAP_M"] * 16 == tile.m)
        return tile._replace(k=2 * tile.k, traits=traits)

    def details(self, instance: Instance) -> str:
        params = instance.params
        _, rows, _, columns = params["CBLOCK_TRANSFER"]
        return f"{params['WAVE_MAP_M']}×{params['WAVE_MAP_N']} per wave, stores {rows}×{columns}"

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        sizes = (*case.problem.shape, 1 << candidate.split_k)
        return Call("a4w4", f"Gemm<{classic.template_arguments(candidate.instance)}>", sizes, classic.FLAGS)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        step = self.tile(candidate.instance).k
        if problem.shape[2] % (step << candidate.split_k):
            return f"K is not a multiple of {step << candidate.split_k}"
        return classic.ck_rejects(problem, candidate, step, candidate.instance.params["CBLOCK_SPV"])

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        (_, n, k), params = problem.shape, candidate.instance.params
        step = 2 * params["NPerBLOCK"] // params["WAVE_MAP_N"]  # each wave takes a pair of XDL tiles from W at once
        if n % step:
            return f"N is not a multiple of {step}, so CK would read beyond the end of W"
        if k % 2:
            return "K is odd, but a byte holds two values"
        return super().we_reject(problem, candidate)


OP = _A4w4Blockscale()
