"""AITER's Triton `gemm_afp4wfp4`: MXFP4, with an E8M0 scale for each 32 of K. Nothing is shuffled.

K counts elements, as in the names of its config files and in BLOCK_SIZE_K. Its wrapper counts bytes.
"""

from collections.abc import Sequence
from typing import Any

from engine.core.model import Case, Problem, Target
from engine.core.tiling import GemmShape
from engine.ops.a4w4_blockscale.spec import OP as CK
from engine.ops.base import Layout
from engine.ops.triton.op import TritonOp
from engine.tables.format import JsonFormat
from engine.tables.triton_probes import TritonFamily

_GROUP = 32


class _A4w4Triton(TritonOp):
    name = "a4w4-triton"
    title = "Triton a4w4 MXFP4 GEMM"
    archs = ("gfx950",)
    dtypes, quantisation, miss_line = CK.dtypes, CK.quantisation, CK.miss_line  # the Triton kernel logs no misses
    family = TritonFamily("GEMM-AFP4WFP4", "gemm/basic/gemm_afp4wfp4.py", "a4w4_triton")
    table = JsonFormat(family, CK.table.name, CK.table.header, CK.schema)
    tile_ks = (128, 256, 512, 1024)

    def gemm_shape(self, problem: Problem) -> GemmShape:
        return CK.gemm_shape(problem)

    def lookup_sizes(self, problem: Problem) -> tuple[int, ...]:
        m, n, k = problem.shape
        return m, n, k // 2

    def rejects(self, problem: Problem) -> str:
        return f"K is not a multiple of {_GROUP}, the values that share a scale" if problem.shape[2] % _GROUP else ""

    def buffers(self, case: Case, target: Target) -> Sequence[Layout]:
        """The scales are column-major, as AITER's quantiser leaves them."""
        m, n, k = case.problem.shape
        inputs = (m, k // 2), (n, k // 2), (k // _GROUP, m), (k // _GROUP, n)
        return ((m, n), "torch.bfloat16"), *((shape, "torch.uint8") for shape in inputs)

    def call(self, wrapper: Any, buffers: Sequence[Any], config: dict[str, Any]) -> None:
        y, x, w, x_scales, w_scales = buffers
        wrapper.gemm_afp4wfp4(x, w, x_scales.T, w_scales.T, y=y, config=config)


OP = _A4w4Triton()
