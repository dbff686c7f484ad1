"""The parameters of a Triton GEMM's config, the values that a search gives them, and the id of each combination."""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.core.model import Target
from engine.tables.triton_dialect import TILE, Config
from engine.tables.triton_probes import UNSPLIT

SIDES = (16, 32, 64, 128, 256)
USUAL_GROUP = 4
FIRST_WIDE_ID = 1000  # the fixed list has those below


def parameters(target: Target, tile_ks: Sequence[int]) -> Mapping[str, Sequence[Any]]:
    return {
        **dict(zip(TILE, (SIDES, SIDES, tile_ks), strict=True)),
        "GROUP_SIZE_M": (1, USUAL_GROUP, 16),
        "num_warps": (1, 2, 4, 8) if target.amd else (2, 4, 8),
        "num_stages": (1, 2, 3) if target.amd else (2, 3, 4, 5, 6),
        "NUM_KSPLIT": (1, 2, 3, 4, 6, 7, 8, 14, 16),  # K is often a multiple of 3 or 7
        "cache_modifier": (None, ".cg"),
        **({"waves_per_eu": (1, 2, 4), "matrix_instr_nonkdim": (16, 32)} if target.amd else {}),
    }


def params_of(target: Target, values: Config) -> dict[str, Any]:
    """An instance's parameters. It leaves out the usual value of a key that some kernels lack."""
    stated = {key: value for key, value in values.items() if (key, value) not in UNSPLIT.items()}
    return stated | ({"kpack": 2 if target.gfx == "gfx942" else 1} if target.amd else {})


def combination_of(target: Target, tile_ks: Sequence[int], params: Config) -> int | None:
    """Which combination of the `parameters` an instance is; None if it has another key or value."""
    number, values = 0, {}
    for name, options in parameters(target, tile_ks).items():
        if (value := params.get(name, UNSPLIT.get(name))) not in options:
            return None
        number, values[name] = number * len(options) + options.index(value), value
    return number if params_of(target, values) == params else None
