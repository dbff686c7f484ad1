"""CK Tile's WMMA warp GEMMs, inside a tiled kernel of our own. AITER has no table for them."""

import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.targets import amd_targets
from engine.core.tiling import GemmShape, Tile
from engine.ops.base import Environment
from engine.ops.ck.op import Call, CkOp, cpp
from engine.tables.format import TableFormat
from engine.tables.schema import ShapeSchema


class Types(NamedTuple):
    """The types of A, B and the accumulator for one dtype, and the archs that have it."""

    a: str
    b: str
    sum: str
    archs: tuple[str, ...]


TYPES = {
    "bf16": Types("bf16", "bf16", "float32", ("gfx1100", "gfx1201", "gfx1250")),
    "f16": Types("f16", "f16", "float32", ("gfx1100", "gfx1201")),
    "int8": Types("int8", "int8", "int32", ("gfx1100", "gfx1201")),
    "fp8": Types("fp8", "fp8", "float32", ("gfx1201",)),
    "bf8": Types("bf8", "bf8", "float32", ("gfx1201",)),
    "fp8-bf8": Types("fp8", "bf8", "float32", ("gfx1201",)),
    "bf8-fp8": Types("bf8", "fp8", "float32", ("gfx1201",)),
    "bf16-bf16out": Types("bf16", "bf16", "bf16", ("gfx1250",)),
}
_HEADER = "gfx,cu_num,M,N,K,dtype,kernelId,us,kernelName,tflops,bw,errRatio"
_WAVE = 32
_PARAMETERS = ("TILE_M", "TILE_N", "TILE_K", "WAVES_M", "WAVES_N", "TRANSPOSED_C")  # as `Gemm` takes them
# Ids follow this order, and are in users' tables: add only at the end.
_TILES = ((16, 64, 128, 1, 4), (32, 64, 64, 2, 2), (64, 64, 64, 2, 2), (64, 128, 64, 2, 4), (128, 128, 32, 2, 4))


def _instance(kernel_id: int, tile: Sequence[int], transposed: bool) -> Instance:
    name = "wmma_{}x{}x{}_{}x{}".format(*tile) + "_transposed_c" * transposed
    return Instance(dict(zip(_PARAMETERS, (*tile, transposed), strict=True)), kernel_id, name)


def _flags(environment: Environment) -> tuple[str, ...]:
    # AITER inlines everything before it optimises. This kernel is not AITER's, and would compile five times slower.
    flags = ("-mllvm -amdgpu-early-inline-all=false",)
    config = environment.tree.ck / "include/ck_tile/core/config.hpp"
    lacking = environment.target.gfx == "gfx1250" and b"gfx1250" not in config.read_bytes()
    return (*flags, "-DCKW_CK_LACKS_GFX1250") if lacking else flags


def _bytes(dtype: str) -> int:
    return 1 if dtype.endswith("8") else 2 if dtype.endswith("16") else 4


class _Wmma(CkOp):
    name = "wmma"
    title = "CK Tile WMMA warp GEMM"
    dtypes = tuple(TYPES)
    archs = ("gfx1201", "gfx1100", "gfx1250")
    table = TableFormat("wmma_tuned_gemm", _HEADER, ShapeSchema(CkOp.sizes, dtypes, "dtype"))

    @property
    def default_target(self) -> Target:
        """The card that has most of the dtypes."""
        return next(card for card in amd_targets() if card.gfx == "gfx1201")

    def dtype_error(self, dtype: str, target: Target) -> str:
        if target.gfx in TYPES[dtype].archs:
            return ""
        if dtype == "bf16-bf16out":
            return "CK Tile sums in bf16 only on gfx1250"
        if target.gfx == "gfx1250":
            return "gfx1250 has no 16×16×16 WMMA, and of its own forms only bf16 is offered"
        return f"{target.gfx} has no WMMA on 8-bit floats"

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return [_instance(index, *each) for index, each in enumerate(itertools.product(_TILES, (False, True)))]

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        arguments = (candidate.instance.params[name] for name in _PARAMETERS)
        instance = f"Gemm<{cpp(case.problem.dtype.replace('-', '_'), *arguments)}>"
        return Call("wmma", instance, case.problem.shape, _flags(environment))

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        (m, n, k), tile = problem.shape, self.tile(candidate.instance)
        work_items = -(-m // tile.m) * -(-n // tile.n) * tile.threads
        too_large = max(m, n, k) > 2**26 or work_items >= 2**32
        return "it is too large for 32-bit offsets or for one grid" if too_large else ""

    def gemm_shape(self, problem: Problem) -> GemmShape:
        m, n, k = problem.shape
        return GemmShape(m, n, k, operand_bytes=_bytes(TYPES[problem.dtype].a))

    def work(self, problem: Problem) -> tuple[int, int]:
        (m, n, k), types = problem.shape, TYPES[problem.dtype]
        return 2 * m * n * k, (m + n) * k * _bytes(types.a) + m * n * _bytes(types.sum)

    def tile(self, instance: Instance) -> Tile:
        m, n, k, waves_m, waves_n, transposed = (instance.params[name] for name in _PARAMETERS)
        return Tile(m, n, k, waves_m * waves_n * _WAVE, traits=(transposed,))

    def details(self, instance: Instance) -> str:
        return "transposed C" if instance.params["TRANSPOSED_C"] else ""

    def own_build_unit(self, case: Case, candidate: Candidate) -> Hashable:
        """Most of the compiling is the warp GEMM's, which all tiles share."""
        return case.problem.dtype


OP = _Wmma()
