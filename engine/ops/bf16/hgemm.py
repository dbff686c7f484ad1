"""AITER's FlyDSL kernel for 16-bit operands, `hgemm`: its parameters, its names, and the calls that it refuses."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from engine.core.model import Instance, Problem, Target
from engine.core.targets import rating
from engine.core.text import counted
from engine.core.tiling import Tile
from engine.ops.triton.configs import FIRST_WIDE_ID

BACKEND = "flydsl"
MODULE = "ops/flydsl/gemm_kernels.py"  # in AITER's package, with the list, the parser and the wrapper
IMPORTED = f"aiter.{MODULE.removesuffix('.py').replace('/', '.')}"
ARCHS = ("gfx942", "gfx950")  # it is written for CDNA's matrix instructions
COUNTERS = 256  # of split-K: one for each tile of the output
WARPS = ("block_m_warps", "block_n_warps", "block_k_warps")
# The arguments of AITER's `flydsl_hgemm`, with the values that its tuner gives them. A combination's place is its id.
PARAMETERS: Mapping[str, Sequence[int]] = {
    "tile_m": (16, 32, 48, 64, 80, 96, 128, 256),
    "tile_n": (64, 128, 256),
    "tile_k": (64, 128, 256),
    "stages": range(2, 9),
    "split_k": range(1, 14),
    **dict.fromkeys(WARPS, (1, 2, 4)),
}
Config = Mapping[str, Any]  # a number for each parameter, or an array of them

_NAME = (
    "flydsl_gemm{stages}_abf16_wbf16_bf16_t{tile_m}x{tile_n}x{tile_k}_split_k{split_k}_block_m_warp{block_m_warps}"
    "_block_n_warp{block_n_warps}_block_k_warp{block_k_warps}_async_copy{async_copy}_b_to_ldsTrue_b_preshuffleFalse"
    "_c_to_ldsFalse_{gfx}"
)
# AITER takes the types and the arch from the call, whatever the name says.
_PARSER = re.compile(
    _NAME.replace("abf16_wbf16_bf16", r"a(b?f16)_w\2_[a-z0-9]+").format(
        async_copy="(?:True|False)", gfx="gfx[0-9a-z]+", **{name: rf"(?P<{name}>[0-9]{{1,3}})" for name in PARAMETERS}
    )
)
_FOR_LARGE = dict(zip(PARAMETERS, (256, 256, 64, 2, 1, 2, 4, 1), strict=True))
_LARGE = 4096


def is_hgemm(instance: Instance) -> bool:
    return instance.backend == BACKEND


def id_of(config: Config) -> int | None:
    """None if a value is not among the `PARAMETERS`."""
    number = 0
    for name, values in PARAMETERS.items():
        if config.get(name) not in values:
            return None
        number = number * len(values) + values.index(config[name])
    return FIRST_WIDE_ID + number


def instance_of(config: Config, gfx: str) -> Instance:
    params = {name: config[name] for name in PARAMETERS}
    name = _NAME.format(**params, async_copy=gfx != "gfx942", gfx=gfx)
    return Instance({**params, "libtype": BACKEND}, id_of(params), name)


def named(name: str, gfx: str) -> Instance | None:
    """The instance that AITER runs for this kernelName; None if that is not one of the combinations."""
    found = _PARSER.fullmatch(name)
    config = {key: int(value) for key, value in found.groupdict().items()} if found else {}
    return None if id_of(config) is None else instance_of(config, gfx)


def plainest(gfx: str) -> Instance:
    return instance_of({name: values[0] for name, values in PARAMETERS.items()}, gfx)


def tile(config: Config) -> Tile:
    down, across, deep = (config[name] for name in WARPS)
    stages = config["stages"]
    traits = (down > 1, across > 1, across > 2, deep > 1, deep > 2, stages > 2, stages > 3, stages > 5)
    sizes = config["tile_m"], config["tile_n"], config["tile_k"]
    return Tile(*sizes, 64 * down * across * deep, stages, traits, config["split_k"])


def summary(config: Config) -> str:
    words = [
        "{tile_m}×{tile_n}×{tile_k} FlyDSL".format_map(config),
        counted(tile(config).threads // 64, "warp") + " as {}·{}·{}".format(*(config[name] for name in WARPS)),
        counted(config["stages"], "stage"),
    ]
    return ", ".join(words + [f"split {config['split_k']}"] * (config["split_k"] > 1))


def refusal(config: Config, problem: Problem, target: Target) -> str:
    """Why AITER raises when it calls this kernel on this problem; empty if it does not."""
    return next((why for met, why in conditions(config, problem, target) if not met), "")


def conditions(config: Config, problem: Problem, target: Target) -> Iterator[tuple[Any, str]]:
    """What AITER's wrapper and the kernel require: whether each holds, and what is wrong if it does not."""
    yield from tile_conditions(config, target)
    (m, n, k), splits = problem.shape, config["split_k"]
    yield n % config["tile_n"] == 0, "N is not a multiple of its tile"
    yield k % (splits * config["tile_k"]) == 0, "K is not a multiple of its tile times its splits"
    yield k >= splits * config["tile_k"] * config["stages"], "a split of K has fewer steps than it has stages"
    yield (splits == 1) | (tiles(config, problem) <= COUNTERS), f"split-K has counters for only {COUNTERS} tiles"
    if min(m, n, k) >= _LARGE:
        for name, value in _FOR_LARGE.items():
            yield config[name] == value, f"AITER allows only one FlyDSL kernel where M, N and K reach {_LARGE}"


def tile_conditions(config: Config, target: Target) -> Iterator[tuple[Any, str]]:
    """Those of the `conditions` that hold for every problem or for none."""
    m, n, k, stages, splits, down, across, deep = (config[name] for name in PARAMETERS)
    warps = down * across * deep
    yield warps <= 16, "it has more than 16 warps"
    yield (m % (16 * down) == 0) & (n % (16 * across) == 0) & (k % (32 * deep) == 0), "its warps do not divide its tile"
    loaded = 8 * 64 * warps
    yield (m * k % loaded == 0) & (n * k % loaded == 0) & (m * n % loaded == 0), "its threads do not divide its tile"
    lds = rating(target).lds_kib * 1024
    yield (2 * stages * (m + n) * k <= lds) & (2 * deep * m * n <= lds), "its tile does not fit in LDS"
    yield m * n * k <= 256 * 256 * 64, "its tile is too large"
    yield (m * n < 256 * 256) | ((stages == 2) & (splits == 1)), "a 256×256 tile takes two stages and no split-K"
    loads = (m + n) * k // (64 * warps * (2 if target.gfx == "gfx942" else 8))
    yield (stages - 2) * loads < 63, "it has more loads in flight than a wave can count"


def tiles(config: Config, problem: Problem) -> Any:
    m, n, _ = problem.shape
    return -(-m // config["tile_m"]) * (n // config["tile_n"])
