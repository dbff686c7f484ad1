"""The instances on CK Tile (`libtype` cktile), which serve both block-scaled fp8 GEMMs."""

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.errors import UserError
from engine.core.model import Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Environment
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.ck.op import Call, cpp, per_axis, tile_flags

FOLDER = "ck_gemm_a8w8_blockscale"
_TABLE = "gemm_a8w8_blockscale_cktile_instance.py"
SOURCES = (f"{FOLDER}/gen_instances_cktile.py", f"{FOLDER}/{_TABLE}")
_FLAGS = ("-mllvm -greedy-reverse-local-assignment=1", "-mllvm -enable-noalias-to-md-conversion=1")
_BLOCK = 128


def instances(tree: AiterTree, target: Target) -> list[Instance]:
    """The instances; none unless AITER configures them as it has since May 2026, and CK has their pipelines.

    Those with eight waves are left out: they run on a third pipeline, which our source does not have.
    """
    path = tree.csrc / FOLDER / _TABLE
    if not (path.is_file() and aiter_has(tree, _TABLE, "AQRowMajor")):
        return []
    if not ck_has(tree, "ck_tile/ops/gemm_quant.hpp", "gemm_wp_abquant_pipeline"):
        return []
    listed = listed_instances(run_table(path, target)["candidate_kernels_cktile_dict"], libtype="cktile")
    return [each for each in listed if tile(each).threads == 256]


def tile(instance: Instance) -> Tile:
    waves_m, waves_n, waves_k = per_axis(instance, "{}_Warp")
    traits = (True, instance.params["K_Warp_Tile"] == 128, False, instance.params["BlockPerCu"] > 2)
    return Tile(*per_axis(instance, "{}_Tile"), 64 * waves_m * waves_n * waves_k, 1, traits)


def details(instance: Instance) -> str:
    params = instance.params
    return f"CK Tile, {params['M_Warp']}×{params['N_Warp']}×{params['K_Warp_Tile']}, {params['BlockPerCu']} per CU"


def call(problem: Problem, instance: Instance, shuffled: bool, environment: Environment) -> Call:
    _, n, k = problem.shape
    arguments = cpp(
        shuffled,
        bool(n % _BLOCK),
        bool(k % _BLOCK),
        *(per_axis(instance, name) for name in ("{}_Tile", "{}_Warp", "{}_Warp_Tile")),
        f"Scheduler::{instance.params['Scheduler']}",
        instance.params["BlockPerCu"],
    )
    return Call("blockscale_tile", f"Gemm<{arguments}>", problem.shape, (*_FLAGS, *tile_flags(environment)))


def ck_rejects(problem: Problem, instance: Instance) -> str:
    """AITER pads K only if a block of scales does not divide it, whatever the tile."""
    (_, n, k), step = problem.shape, instance.params["K_Tile"]
    if k % 16:
        return "K is not a multiple of 16"
    if k % step and k % _BLOCK == 0:
        return f"K is not a multiple of {step}"
    return "N is not a multiple of 8" if n % 8 else ""


def aiter_has(tree: AiterTree, file: str, word: str) -> bool:
    """Whether a source file of the op has this word. The kit counts as AITER 0.1.20, which has all that we ask for."""
    return tree.origin == "kit" or word in read_source(tree.csrc / FOLDER / file, optional=True)


def ck_has(tree: AiterTree, header: str, word: str) -> bool:
    try:
        return word in read_source(tree.ck / "include" / header, optional=True)
    except UserError:  # ranking needs no CK
        return False
