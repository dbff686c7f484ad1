"""The back end on classic CK (`libtype` ck): its instances, calls and limits."""

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.a8w8_blockscale.classic import ragged_axes, template_arguments
from engine.ops.base import Environment
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.ck.op import Call

_TABLE = "ck_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle_common.py"
_W_STEP = 64  # a wave reads this much of K from the shuffled W at once, so a split can only begin at a multiple of it


def instances(tree: AiterTree, target: Target) -> list[Instance]:
    return listed_instances(run_table(tree.csrc / _TABLE, target)["kernels_list"])


def tile(instance: Instance) -> Tile:
    params, version = instance.params, instance.params["PIPELINE_VERSION"]
    sizes = (params["MPerBLOCK"], params["NPerBLOCK"], params["KPerBLOCK"])
    return Tile(*sizes, params["BLOCK_SIZE"], 1, (False, version == 1, version == 2, params["CBLOCK_SPV"][0] == 8))


def details(instance: Instance) -> str:
    return f"v{instance.params['PIPELINE_VERSION']}"


def call(problem: Problem, candidate: Candidate, environment: Environment) -> Call:
    padding = "MNKPadding" if ragged_axes(problem, candidate.instance) else "Default"
    instance = f"Gemm<Padding::{padding},{template_arguments(candidate.instance)}>"
    return Call("a8w8_bpreshuffle", instance, (*problem.shape, 1 << candidate.split_k))


def ck_rejects(problem: Problem, candidate: Candidate) -> str:
    (_, n, k), params, splits = problem.shape, candidate.instance.params, 1 << candidate.split_k
    tile_n, tile_k = params["NPerBLOCK"], params["KPerBLOCK"]
    if n % tile_n:
        return f"N is not a multiple of {tile_n}"
    if k % tile_k or (k % (tile_k * splits) and not ragged_axes(problem, candidate.instance)):
        return f"K is not a multiple of {tile_k * splits}"
    stages = 3 if params["PIPELINE_VERSION"] == 2 else 2
    if k <= stages * tile_k * splits:
        return f"the pipeline needs K above {stages * tile_k * splits}"
    if -(-k // (16 * splits)) * 16 * (splits - 1) >= k:
        return f"the last of {splits} splits of K would be empty"
    return ""


def we_reject(problem: Problem, candidate: Candidate) -> str:
    step = _W_STEP << candidate.split_k
    if candidate.split_k and problem.shape[2] % step:
        return f"K is not a multiple of {step}, so its splits would read the wrong part of the shuffled W"
    return ""


def default_id(m: int, n: int, k: int) -> int | None:
    """The kernel that runs when no row is found; None where AITER raises an error."""
    if k >= 1536:
        if m < 256 and k % 512 == 0:
            return 10 if n < 1536 else 5
        return 62 if n < 1536 or n % 128 else 0
    if k >= 512:
        return 9 if m < 64 else 62 if m <= 256 else 71
    if k >= 192 and k % 64 == 0:
        return 75 if m < 128 else 73 if m <= 256 else 71
    return None
