"""AITER's CK Tile kernels for bf16 tokens with fp4 weights, and the calls of csrc/kernels/moe_tile.hpp."""

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.model import Instance, Target
from engine.ops.base import Environment
from engine.ops.ck.instance_table import listed_fields, run_table
from engine.ops.ck.op import Call, cpp, tile_flags
from engine.ops.moe_2stage.layer import STAGES, TILE_FAMILY, Layer

_FOLDER = "ck_tile_gemm_moe_2stages"
_SHAPES = (
    ("MPerBlock", "NPerBlock", "KPerBlock"),
    ("WAVE_MAP_M", "WAVE_MAP_N"),
    ("WAVE_TILE_M", "WAVE_TILE_N", "WAVE_TILE_K"),
)
_FIELDS = ("BLOCK_SIZE", *(name for names in _SHAPES for name in names), "Block_Per_CU")
_PIPELINE = "include/ck_tile/ops/flatmm/pipeline/mixed_prec_flatmm_pipeline_agmem_bgmem_creg_v1.hpp"
MOST_STREAMED = 416  # tokens for which a later AITER loads the weights past the cache


def read_instances(tree: AiterTree, target: Target) -> list[Instance]:
    """Our id is AITER's in its list + 100 × stage + 4000. An early AITER has none, and only gfx950 can run them."""
    path = tree.csrc / _FOLDER / "moe_cktile2stages_common.py"
    if target.gfx != "gfx950" or not path.is_file():
        return []
    table, instances = run_table(path, target), []
    for stage in STAGES:
        listed = table[f"gemm{stage}_kernels_dict"][f"{TILE_FAMILY}_gfx950"]
        for number, params in listed_fields(listed, _FIELDS).items():
            tile, waves, xdl = ("x".join(str(params[name]) for name in names) for names in _SHAPES)
            threads, per_cu = params["BLOCK_SIZE"], params["Block_Per_CU"]
            name = f"moe_cktile2stages_gemm{stage}_{threads}x{tile}_{waves}_{xdl}_{per_cu}perCU"
            params |= {"libtype": "cktile", "family": TILE_FAMILY, "stage": stage}
            instances.append(Instance(params, 4000 + 100 * stage + number, name))
    return instances


def call(layer: Layer, instance: Instance, environment: Environment) -> Call:
    params, tree = instance.params, environment.tree
    tile, waves, xdl = (tuple(params[name] for name in names) for names in _SHAPES)
    can_stream = "BMemNTType" in read_source(tree.ck / _PIPELINE)
    asked = "BMemNTType" in read_source(tree.csrc / _FOLDER / "include/moe_cktile2stages_common.cuh")
    streams = can_stream and asked and layer.tokens <= MOST_STREAMED
    return Call(
        "moe_tile",
        f"Gemm<{cpp(layer.stage, tile, (*waves, 1), xdl, params['Block_Per_CU'], streams)}>",
        (layer.tokens, layer.topk, layer.sorted_size(tile[0]), layer.n, layer.k, layer.experts),
        (*tile_flags(environment), *["-DCKW_MOE_CAN_STREAM"] * can_stream),
    )
