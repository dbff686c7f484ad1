"""AITER's FlyDSL kernels for the two stages: those that its tuner tries, and any others that its tables name.

A first stage hands its output to the second by pairs of token and expert, or in the rows of the sorted list. Its name
does not say which, since AITER goes by the second's. Our name for one that writes sorted rows ends in `SORTED`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.model import Instance, Target
from engine.ops.flydsl.family import LIBTYPE
from engine.ops.flydsl.source import lists_of
from engine.ops.moe_2stage.layer import FLYDSL_TYPES, Layer

SORTED = "+sorted"
ARCH = "gfx950"
LISTS = "moe_kernels.py"
_BLOCK_MS = (32, 64, 128)
READS_SORTED = "flydsl_moe2_layout_"
_NAME = re.compile(r"\bflydsl_moe[12]_\w+", re.ASCII)
_TILE = re.compile(r"_t(\d{1,4})x(\d{1,4})x(\d{1,4})")


def has_lists(tree: AiterTree) -> bool:
    """Whether the tree lists and calls its kernels in the way that is known here. Earlier ones had other forms."""
    return "def get_flydsl_stage2_v2_kernels(" in read_source(tree.package / "ops/flydsl" / LISTS, optional=True)


@lru_cache(maxsize=4)
def read_instances(tree: AiterTree, target: Target) -> tuple[Instance, ...]:
    """Tables go by name, so an id is only a place in this list. Names that AITER runs alike are equal instances."""
    if target.gfx != ARCH or not has_lists(tree):
        return ()
    source = lists_of(tree, target)
    lists, parser = (source.load(f"aiter.ops.flydsl.{name}") for name in ("moe_kernels", "mxfp4_kname"))
    tuned = (name for types in FLYDSL_TYPES for name in _tuners_names(lists, *types))
    tables = sorted(tree.configs.rglob("*tuned_fmoe*.csv"))
    shipped = sorted({name for path in tables for name in _NAME.findall(read_source(path))})
    instances: list[Instance] = []
    for name in dict.fromkeys((*tuned, *shipped)):
        parsed = parser.parse_flydsl_v2_gemm2_kernel(name) or lists.get_flydsl_kernel_params(name)
        if parsed and (parsed["a_dtype"], parsed["b_dtype"]) in FLYDSL_TYPES and "_bf16_t" in name:
            for own, params in _variants(name, parsed):
                instances.append(Instance(params, len(instances), own))
    return tuple(instances)


def _tuners_names(lists: Any, tokens: str, weights: str) -> Iterator[str]:
    """What gemm_moe_tune.py makes of the lists, for any layer."""
    if weights == "int4":
        yield from (
            *lists.get_flydsl_stage1_kernels_int4_bf16("bf16"),
            *lists.get_flydsl_stage2_kernels_int4_bf16("bf16"),
        )
        return
    quantised = tokens != "bf16"
    for name, kernel in lists.get_flydsl_stage1_kernels(tokens, weights, "bf16").items():
        wide_enough = quantised or kernel["tile_n"] * kernel["k_wave"] >= 64  # for 16 columns a wave
        if kernel["tile_m"] in _BLOCK_MS and wide_enough:
            yield from (name, f"{name}_{tokens}")[: 1 + quantised]
    for name, kernel in lists.get_flydsl_stage2_kernels(tokens, weights, "bf16").items():
        if kernel["tile_m"] in _BLOCK_MS and (quantised or kernel["tile_n"] != 256):
            yield name
        if 2 * kernel["tile_m"] in _BLOCK_MS and quantised:
            yield f"{name}_sbm{2 * kernel['tile_m']}"
    for block_m in _BLOCK_MS:
        yield from lists.get_flydsl_stage2_v2_kernels(tokens, weights, "bf16", block_m)


def _variants(name: str, parsed: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Our names for a kernel, each with the parameters that take effect."""
    tokens, stage = parsed["a_dtype"], parsed.get("stage", 2)
    halves, m = tokens == "bf16", parsed["tile_m"]
    params = {"libtype": LIBTYPE, "family": f"a{tokens}_w{parsed['b_dtype']}", "stage": stage}
    params |= {key: parsed[key] for key in ("tile_m", "tile_n", "tile_k")}
    params |= {"block_m": m if halves else parsed.get("sort_block_m") or m, "xcd_swizzle": parsed.get("xcd_swizzle", 0)}
    if stage == 1:
        if parsed.get("k_batch", 1) > 1 or parsed["out_dtype"] not in ("bf16", tokens):
            return
        params |= {"b_nt": parsed["b_nt"], "k_wave": parsed["k_wave"], "quantises": parsed["out_dtype"] != "bf16"}
        params |= {} if halves else {"waves_per_eu": parsed["waves_per_eu"]}
        yield name, params | {"sorted_rows": halves}
        if params["quantises"]:
            yield name + SORTED, params | {"sorted_rows": True}
    elif name.startswith(READS_SORTED):
        params |= {"mode": parsed["epilog"], "b_nt": 2 * parsed["use_nt"], "persist": parsed["persist"]}
        yield name, params | {"sorted_rows": True} | _given(parsed, "spart", "bf16_lds")
    else:
        params |= {"mode": "atomic" if halves else parsed["mode"], "b_nt": parsed["b_nt"], "sorted_rows": halves}
        params |= {"persist": tokens == "fp4" and parsed.get("persist", False)}
        yield name, params | _given(parsed, "waves_per_eu", "use_async_copy", "cu_num_mul")


def _given(parsed: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: parsed[key] for key in keys if parsed.get(key) is not None}


def kernel_name(instance: Instance) -> str:
    """What a row calls it."""
    return instance.name.removesuffix(SORTED)


def instance_name(names: tuple[str, str], layer: Layer) -> str:
    """Our name for what AITER runs in the layer's stage, when a row has these two names."""
    name, kind = names[layer.stage - 1], layer.kind
    if (tile := _TILE.search(name)) and not name.startswith(READS_SORTED):  # it halves a tile that does not divide
        m, n, k = map(int, tile.groups())
        if layer.inter_dim % 256 == 128:
            n = min(n, 128) if (layer.stage, kind.tokens, kind.weights) == (1, "fp8", "fp4") else n
            k = min(k, 128) if layer.stage == 2 else k
        name = name.replace(tile[0], f"_t{m}x{n}x{k}")
    if layer.stage == 1 and names[1].startswith(READS_SORTED):  # which makes it quantise, whatever its name
        return f"{name.removesuffix(f'_{kind.tokens}')}_{kind.tokens}{SORTED}"
    return name


def tile(instance: Instance) -> tuple[int, int, int]:
    """The rows and columns of a workgroup's output, and its step of K. With fp8 tokens, N counts gate and up."""
    params = instance.params
    halved = params["stage"] == 1 and params["family"].startswith("afp8")
    return params["tile_m"], params["tile_n"] // (2 if halved else 1), params["tile_k"]


def threads(instance: Instance) -> int:
    params = instance.params
    if params["stage"] == 2 or params["family"].startswith("abf16"):
        return 256
    return int(64 * min(4, params["tile_n"] // 32) * params["k_wave"])


def details(instance: Instance) -> str:
    """The options in its name, such as `w2 bnt0 fp4 sorted`."""
    words = _TILE.split(instance.name)[-1].replace("+", "_").split("_")
    return " ".join([*filter(None, words), *["sorted"] * instance.name.startswith(READS_SORTED)])
