"""The back end on CK Tile's flatmm (`libtype` cktile): its instances, calls and limits."""

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Environment
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.ck.op import Call, cpp, flatmm_call, per_axis

UNSPLIT = "AITER does not clear the output for a CK Tile kernel, so one cannot split K"
_TABLE = "cktile_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle_cktile_common.py"
SOURCES = ("cktile_gemm_a8w8_bpreshuffle/gen_instances.py", _TABLE)
# For the kit, which has no such table: tiles that AITER 0.1.20 has on both archs, under its ids.
_OWN_IDS = (0, 2, 5, 9, 15, 22)
_OWN_TILES = ((128, 128, 128), (16, 64, 512), (16, 64, 256), (32, 64, 512), (32, 64, 128), (64, 64, 256))
_SWITCHES = {
    "sTransposeC": 0,
    "sUseStructuredSparsity": 0,
    "sTileParitionerGroupNum": 8,
    "sTileParitionerM01": 4,
    "sNumWaveGroups": 1,
    "sDoubleSmemBuffer": 0,
}


def instances(tree: AiterTree, target: Target) -> list[Instance]:
    """The instances; none if the user's AITER is too old to run them."""
    if (tree.csrc / _TABLE).is_file():
        return listed_instances(run_table(tree.csrc / _TABLE, target)["kernels_list"], libtype="cktile")
    return [_own(*each, target) for each in zip(_OWN_IDS, _OWN_TILES, strict=True)] if tree.origin == "kit" else []


def tile(instance: Instance) -> Tile:
    waves_m, waves_n, waves_k = per_axis(instance, "{}Warp")
    traits = (True, False, False, instance.params["BlockPerCu"] > 2)
    return Tile(*per_axis(instance, "{}Tile"), 64 * waves_m * waves_n * waves_k, 1, traits)


def details(instance: Instance) -> str:
    return f"CK Tile, {instance.params['BlockPerCu']} per CU"


def call(problem: Problem, candidate: Candidate, environment: Environment) -> Call:
    instance, params = candidate.instance, candidate.instance.params
    axes = zip(problem.shape, per_axis(instance, "{}Tile"), per_axis(instance, "Pad{}"), strict=True)
    arguments = cpp(
        "Fp8",
        *(per_axis(instance, name) for name in ("{}Tile", "{}Warp", "{}WTile")),
        tuple(int(bool(always or size % step)) for size, step, always in axes),
        *(params[name] for name in ("BlockPerCu", *_SWITCHES)),
        f"Scheduler::{params['sScheduler']}",
    )
    return flatmm_call("Single", arguments, problem.shape, environment)


def ck_rejects(problem: Problem, candidate: Candidate) -> str:
    """CK rejects nothing, as AITER pads each axis that the tile does not divide."""
    return ""


def we_reject(problem: Problem, candidate: Candidate) -> str:
    if candidate.split_k:
        return UNSPLIT
    (_, n, k), (_, tile_n, tile_k) = problem.shape, per_axis(candidate.instance, "{}Tile")
    if k % (step := candidate.instance.params["KWTile"]):
        return f"K is not a multiple of {step}, so CK Tile would misplace the rows of the shuffled W"
    # Such kernels take minutes to compile for a GPU, so they are kept for shapes that few tiles divide.
    if (n % tile_n or k % tile_k) and not (n % 64 or k % 128):
        return "the tile does not divide N and K, as others do, so CK Tile would load a byte at a time"
    return ""


def _own(kernel_id: int, block: tuple[int, int, int], target: Target) -> Instance:
    sizes = {"{}Tile": block, "{}Warp": (1, 4, 1), "{}WTile": (16, 16, 64 if target.gfx == "gfx942" else 128)}
    flags = {**_SWITCHES, "PadM": 0, "PadN": 0, "PadK": 0, "BlockPerCu": 1}
    axes = {name.format(axis): size for name in sizes for axis, size in zip("MNK", sizes[name], strict=True)}
    groups = "_".join("x".join(map(str, group)) for group in (flags.values(), *sizes.values()))
    params = {**flags, **axes, "sScheduler": "Default", "libtype": "cktile"}
    return Instance(params, kernel_id, f"a8w8_bpreshuffle_cktile_{groups}_default")
