"""CK's XDL GEMM, C[M,N] = A[M,K] · B[N,K]ᵀ in fp16, where each of A and B is fp8 or bf8."""

from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Environment
from engine.ops.ck.fp8 import CK_TYPES, fp8_flags, operand_types
from engine.ops.ck.op import Call, CkOp, beyond_2_gib, cpp, padded_past_2_gib
from engine.tables.format import ByNameFormat
from engine.tables.schema import ShapeSchema

_HEADER = "gfx,cu_num,M,N,K,dtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
_PARAMETERS = ("MWaves", "NWaves", "MPerBlock", "NPerBlock", "KPerBlock", "K1", "Xdl")
_NAME = "f8_bf8_xdl_{MPerBlock}x{NPerBlock}x{KPerBlock}_{MWaves}x{NWaves}_{Xdl}x{Xdl}_k{K1}"
# An id is an index into these lists, so add only at the end.
_TILES = (
    (1, 1, 16, 16, 256, 16, 16),
    (1, 2, 16, 32, 256, 16, 16),
    (1, 4, 16, 64, 256, 16, 16),
    (1, 4, 16, 128, 256, 16, 16),
    (2, 2, 32, 32, 256, 16, 16),
    (2, 2, 32, 64, 256, 16, 16),
    (1, 4, 32, 128, 128, 16, 32),
    (2, 2, 64, 64, 128, 16, 32),
    (2, 2, 64, 128, 128, 16, 32),
    (2, 2, 128, 64, 128, 16, 32),
    (2, 2, 128, 128, 64, 16, 32),
    (2, 2, 128, 128, 128, 16, 32),
    (2, 2, 128, 256, 64, 16, 32),
    (2, 2, 256, 128, 64, 16, 32),
)
_GFX950_TILES = (  # a K1 of 32 makes CK use its matrix instructions of twice the rate
    (1, 2, 16, 32, 256, 32, 16),
    (2, 2, 32, 64, 256, 32, 16),
    (2, 2, 64, 64, 128, 32, 32),
    (2, 2, 128, 128, 128, 32, 32),
    (2, 2, 256, 128, 128, 32, 32),
)


class _GemmF8Bf8(CkOp):
    name = "gemm-f8-bf8"
    title = "CK fp8 × bf8 GEMM"
    dtypes = ("fp8-bf8", "bf8-fp8", "fp8", "bf8")
    table = ByNameFormat("f8_bf8_tuned_gemm", _HEADER, ShapeSchema(CkOp.sizes, dtypes, "dtype"))

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        tiles = (*_TILES, *(_GFX950_TILES if target.gfx == "gfx950" else ()))
        every = (dict(zip(_PARAMETERS, tile, strict=True)) for tile in tiles)
        return [Instance(params, kernel_id, _NAME.format(**params)) for kernel_id, params in enumerate(every)]

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        shape, tile = case.problem.shape, self.tile(candidate.instance)
        padded = any(size % step for size, step in zip(shape, tile[:3], strict=True))
        arguments = cpp(
            *(CK_TYPES[name] for name in operand_types(case.problem.dtype)),
            "Padding::MNKPadding" if padded else "Padding::Default",
            *(candidate.instance.params[name] for name in _PARAMETERS),
        )
        return Call("gemm_f8_bf8", f"Gemm<{arguments}>", shape, fp8_flags(environment.target))

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        _, n, k = problem.shape
        return "K is not a multiple of 16" if k % 16 else "N is not a multiple of 4" if n % 4 else ""

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        m, n, k = problem.shape
        return beyond_2_gib(A=m * k, B=n * k, C=2 * m * n) or padded_past_2_gib(m, n, self.tile(candidate.instance))

    def tile(self, instance: Instance) -> Tile:
        waves_m, waves_n, m, n, k, k1, xdl = (instance.params[name] for name in _PARAMETERS)
        return Tile(m, n, k, 64 * waves_m * waves_n, traits=(xdl == 16, k1 == 32))

    def details(self, instance: Instance) -> str:
        return "double rate" if instance.params["K1"] == 32 else ""


OP = _GemmF8Bf8()
