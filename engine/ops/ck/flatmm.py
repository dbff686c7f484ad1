"""Calls of csrc/kernels/flatmm.hpp."""

from engine.ops.base import Environment
from engine.ops.ck.op import Call


def tile_flags(environment: Environment) -> tuple[str, ...]:
    """AITER's early inlining makes a CK Tile kernel a dozen times slower to compile. Only a timing needs it."""
    return ("-mllvm -amdgpu-early-inline-all=false",) if environment.device == "emulator" else ()


def flatmm_call(kind: str, tiling: str, sizes: tuple[int, ...], environment: Environment) -> Call:
    return Call("flatmm", f"{kind}<Tiling<{tiling}>>", sizes, tile_flags(environment))
