"""AITER's lists of MoE tiles, the kernel that a tile makes for a layer, and that kernel's name."""

import re

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.model import Instance, Target
from engine.ops.ck.instance_table import listed_fields, run_table
from engine.ops.ck.op import Call, cpp
from engine.ops.flydsl.family import LIBTYPE
from engine.ops.moe_2stage import flydsl_instances
from engine.ops.moe_2stage.layer import SCALES, STAGES, TILE_FAMILY, Layer

_FAMILIES = ("a8w8", "a16w16", "a8w8blkscale", "a4w4")
_TILE = ("BLOCK_SIZE", "MPerBlock", "NPerBlock", "KPerBlock", "MWaves", "NWaves", "GemmPipelineVersion")
_TYPES = {"fp8": "F8", "int8": "I8", "bf16": "B16", "f16": "F16", "fp4": "FP4X2"}
_NAMED_TILE = re.compile(r"_(\d+x\d+x\d+x\d+_\d+x\d+)_[A-Za-z0-9]+(_v\d+)_")
_FLAGS = (
    "-mllvm -greedy-reverse-local-assignment=1",
    "-mllvm --amdgpu-use-amdgpu-trackers=1",
    "-mllvm --slp-threshold=-32",
    "-mllvm --misched-prera-direction=bottomup",  # a compiler knows either this or the next
    "-mllvm --misched-bottomup=1",
)
_CK_KERNELS = "include/ck/tensor_operation/gpu"


def read_instances(tree: AiterTree, target: Target) -> list[Instance]:
    """The classic CK instances. Tables go by name, so the id is ours: AITER's + 100 × stage + 1000 × the list."""
    folder = tree.csrc / "ck_gemm_moe_2stages_codegen"
    table = run_table(folder / "gemm_moe_ck2stages_common.py", target)
    fixed_lanes = "CSHUFFLE_N_THREADS" in read_source(folder / "gemm_moe_ck2stages_common_blockscale.cuh")
    instances = []
    for index, family in enumerate(_FAMILIES):
        for stage in STAGES:
            lists = table[f"gemm{stage}_kernels_dict"]
            own = f"{family}_{target.gfx}"
            for number, tile in listed_fields(lists[own if own in lists else family], _TILE).items():
                threads, m, n, k, waves_m, waves_n, version = tile.values()
                name = f"{family}_gemm{stage}_{threads}x{m}x{n}x{k}_{waves_m}x{waves_n}_v{version}"
                params = {"family": family, "stage": stage, **tile, **_transfers(family, stage, tile, fixed_lanes)}
                instances.append(Instance(params, 1000 * index + 100 * stage + number, name))
    return instances


def _transfers(family: str, stage: int, tile: dict[str, int], fixed_lanes: bool) -> dict[str, int]:
    """What AITER's sources derive from a tile: the elements in a load, and the work-items along a row of output."""
    threads, m, n, k, _, waves_n, version = tile.values()
    narrow = family == "a8w8" and ((version == 3 and n == 64) if stage == 1 else (threads == 256 and k == 64))
    width = 8 if narrow or family == "a16w16" else 16
    if family == "a8w8blkscale":
        lanes = (16 if stage == 1 else 64) if fixed_lanes else k // width
    elif stage == 1:
        lanes = threads // (16 if m == 16 or threads == 64 else 8 * waves_n)
    else:
        lanes = n // 2 if family == "a4w4" and threads == 64 else 8 * waves_n
    return {"LoadWidth": width, "StoreLanes": lanes}


def tile(instance: Instance) -> tuple[int, int, int]:
    """The tile's M, N and K in elements. AITER counts fp4's K in bytes, and CK Tile's N over both gate and up."""
    params = instance.params
    if instance.backend == LIBTYPE:
        return flydsl_instances.tile(instance)
    if params["family"] == TILE_FAMILY:
        return params["MPerBlock"], params["NPerBlock"] // (2 if params["stage"] == 1 else 1), params["KPerBlock"]
    return params["MPerBlock"], params["NPerBlock"], params["KPerBlock"] * (2 if params["family"] == "a4w4" else 1)


def serves(layer: Layer, instance: Instance) -> bool:
    """Whether the instance is meant for this stage and kind of layer."""
    params, kind = instance.params, layer.kind
    if params["stage"] != layer.stage:
        return False
    if instance.backend == LIBTYPE:  # AITER gives no biases to a second stage that reads sorted rows
        return bool(params["family"] == kind.flydsl_family and not (kind.biased and params["sorted_rows"]))
    return bool(params["family"] == kind.family and not kind.ck_error)


def sorted_block_m(instance: Instance) -> int:
    """The rows of a block of sorted tokens. A second stage of FlyDSL's may take a block in several tiles."""
    return int(instance.params.get("block_m") or tile(instance)[0])


def call(layer: Layer, instance: Instance, tree: AiterTree) -> Call:
    kind, params, block_m = layer.kind, instance.params, tile(instance)[0]
    *sizes, version = (params[name] for name in _TILE)
    arguments = [
        layer.stage,
        _TYPES[kind.weights],
        _TYPES[kind.output],
        f"Tile<{cpp(*sizes, f'Pipeline::v{version}', params['LoadWidth'], params['StoreLanes'])}>",
        kind.activation if layer.stage == 1 else "gelu",  # stage 2 has none, and AITER gives it the first
        layer.weighted,
    ]
    family = {"block": "moe_blockscale", "mx": "moe_mx"}.get(kind.scales, "moe")
    if family == "moe":
        arguments.append(kind.scales == "tensor")
    rows = layer.sorted_size(block_m)
    if "tokens * topk * block_m" in read_source(tree.csrc / "ck_gemm_moe_2stages_codegen/gemm_moe_ck2stages.cu"):
        rows = min(rows, layer.pairs * block_m)  # a later AITER launches no more blocks than there are pairs
    splits = "IsSplitK" in read_source(tree.ck / _CK_KERNELS / "device/impl/device_moe_gemm_blockscale.hpp")
    flags = (*_FLAGS, "-DCKW_MOE_HAS_SPLIT_K") if splits else _FLAGS
    return Call(family, f"Gemm<{cpp(*arguments)}>", (layer.tokens, layer.topk, rows, layer.n, layer.k), flags)


def kernel_name(tile_name: str, layer: Layer, gfx: str, recent: bool) -> str:
    """What AITER calls the kernel that the instance of this name makes for a layer."""
    kind = layer.kind
    if kind.uses_ck_tile:
        traits = ("MulRoutedWeight" * layer.weighted, "HasBias" * recent, "swiglu" * (layer.stage == 1))
        return "_".join(filter(None, (tile_name, "1x32", *traits)))
    *_, sizes, waves, version = tile_name.split("_")
    return "_".join(
        (
            f"moe_ck2stages_gemm{layer.stage}_{sizes}_{waves}_{_epilogue(layer, gfx, recent)}_{version}_Nswizzle0",
            f"Quant{list(SCALES).index(kind.scales)}_MulRoutedWeight{int(layer.weighted)}",
            *([kind.activation] if layer.stage == 1 else []),
            *(_TYPES[each] for each in (kind.tokens, kind.weights, kind.output)),
        )
    )


def tile_name(name: str, layer: Layer, gfx: str, recent: bool) -> str | None:
    """The inverse of `kernel_name`. None if AITER would not find this name among the layer's kernels."""
    found = _NAMED_TILE.search(name)
    if not found or layer.kind.ck_error or layer.kind.uses_ck_tile:
        return None
    short = f"{layer.kind.family}_gemm{layer.stage}_{found[1]}{found[2]}"
    return short if kernel_name(short, layer, gfx, recent) == name else None


def _epilogue(layer: Layer, gfx: str, recent: bool) -> str:
    """AITER's name for the epilogue. All do the same: they narrow a value that the kernel has scaled already."""
    family = layer.kind.family
    if family == "a8w8blkscale":
        return "MulABScaleExpertWeightA8W8blkscale"
    if gfx == "gfx950" and family != "a4w4":
        return "TypeCast"
    if family == "a16w16":
        return "TypeCastExpertWeight" if layer.weighted else "TypeCast"
    name = "MulABScale" if layer.stage == 1 else "MulABScaleExpertWeight"
    return f"{name}Shuffled" if family == "a4w4" and recent else name
