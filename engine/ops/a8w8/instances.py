"""AITER's a8w8 instances: reading them, their template arguments, and the shapes that CK accepts."""

from dataclasses import replace

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem
from engine.core.tiling import Tile
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.ck.op import CkOp, beyond_2_gib, cpp, padded_past_2_gib
from engine.ops.shrinking import small_gemm
from engine.tables.a8w8 import kernel_m

_DECODE_KERNEL = -4  # its key among AITER's defaults; no tuned table can name it
_TILE_PARAMETERS = (
    *("BLOCK_SIZE", "MPerBLOCK", "NPerBLOCK", "KPerBLOCK", "WAVE_TILE_M", "WAVE_TILE_N", "WAVE_MAP_M", "WAVE_MAP_N"),
    *("ABLOCK_TRANSFER", "BBLOCK_TRANSFER", "CBLOCK_TRANSFER", "CBLOCK_SPV"),
    *("CSHUFFLE_MX_PER_WAVE_PERSHUFFLE", "CSHUFFLE_NX_PER_WAVE_PERSHUFFLE"),
)


class RowwiseCkOp(CkOp):
    """The base of a8w8 and the batched GEMMs, whose instances have the same parameters and limits."""

    operand_bytes = 1

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        *_, n, k = problem.shape
        params, splits = candidate.instance.params, 1 << candidate.split_k
        if k % 16:
            return "K is not a multiple of 16"
        if n % params["CBLOCK_SPV"][0]:
            return f"N is not a multiple of {params['CBLOCK_SPV'][0]}"
        if -(-k // (16 * splits)) * 16 * (splits - 1) >= k:
            return f"the last of {splits} splits of K would be empty"
        stages = _prefetch_stages(candidate.instance, self.operand_bytes)
        if -(-k // (params["KPerBLOCK"] * splits)) <= stages:
            return f"the pipeline needs K above {stages * params['KPerBLOCK'] * splits}"
        return ""

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        *_, m, n, k = problem.shape  # CK steps through a batch with 64-bit offsets
        row = k * self.operand_bytes
        return beyond_2_gib(X=m * row, W=n * row, Y=2 * m * n) or padded_past_2_gib(m, n, self.tile(candidate.instance))

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        m = problem.shape[-3]
        nearby = (Case(problem.resized(M=m - 1)),) if m > 1 and kernel_m(m - 1) == m else ()
        return (*nearby, Case(problem, bias=True)) if bias and self.has_bias and candidate.split_k else nearby

    def tile(self, instance: Instance) -> Tile:
        params, version = instance.params, instance.params["PIPELINE_VERSION"]
        traits = (params["WAVE_TILE_M"] == 16, params["LOOP_SCHED"] == "Interwave")
        pipelines = (version == each for each in (1, 2, 4, 5))
        return Tile(*tile(instance), params["BLOCK_SIZE"], 2 if version == 4 else 1, (*traits, *pipelines))

    def details(self, instance: Instance) -> str:
        return f"{instance.params['LOOP_SCHED'].lower()} v{instance.params['PIPELINE_VERSION']}"

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        v2 = candidate.instance.params["PIPELINE_VERSION"] == 2
        unrolled = _prefetch_stages(candidate.instance, self.operand_bytes) if v2 else 2  # steps of K at a time
        return small_gemm(problem, self.tile(candidate.instance), candidate.split_k, unrolled)


def read_instances(tree: AiterTree, file: str = "ck_gemm_a8w8/gemm_a8w8_common.py") -> list[Instance]:
    """Every id in order, then the default decode kernel. The tree's own code supplies the names."""
    table = run_table(tree.csrc / file)
    (decode,) = listed_instances(table["default_kernels_dict"], only=_DECODE_KERNEL)
    return [*listed_instances(table["kernels_list"]), replace(decode, kernel_id=None)]


def tile(instance: Instance) -> tuple[int, int, int]:
    params = instance.params
    return params["MPerBLOCK"], params["NPerBLOCK"], params["KPerBLOCK"]


def template_arguments(case: Case, candidate: Candidate) -> str:
    params, (*_, m, n, k) = candidate.instance.params, case.problem.shape
    padded = m % params["MPerBLOCK"] or n % params["NPerBLOCK"] or k % (params["KPerBLOCK"] << candidate.split_k)
    padding = "Padding::MNKPadding" if padded else "Padding::Default"
    return cpp(case.problem.dtype.capitalize(), padding, case.bias, tile_arguments(candidate.instance))


def tile_arguments(instance: Instance) -> str:
    params = instance.params
    schedule = f"Scheduler::{params['LOOP_SCHED']}", f"Pipeline::v{params['PIPELINE_VERSION']}"
    return cpp(*(params[name] for name in _TILE_PARAMETERS), *schedule)


def _prefetch_stages(instance: Instance, operand_bytes: int) -> int:
    """How many steps of K the pipeline loads ahead. CK wants more steps than that, except of v1."""
    version = instance.params["PIPELINE_VERSION"]
    if version != 2:
        return {1: 0, 3: 2}.get(version, 3)
    tile_m, tile_n, tile_k = tile(instance)  # v2 keeps 32 KiB in flight on each CU
    groups_per_cu = max(1, 256 // instance.params["BLOCK_SIZE"])
    return min(8, max(2, -(-(32768 // groups_per_cu) // ((tile_m + tile_n) * tile_k * operand_bytes))))
