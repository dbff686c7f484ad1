"""AITER's Triton `gemm_a8w8_blockscale`: fp8, with a scale for each 1×128 of X and each 128×128 of W."""

from collections.abc import Sequence
from typing import Any

from engine.core.model import Case, Target
from engine.core.targets import torch_dtype_name
from engine.ops.a8w8_blockscale.spec import OP as CK
from engine.ops.base import Layout
from engine.ops.triton.op import TritonOp
from engine.tables.format import JsonFormat
from engine.tables.triton_probes import TritonFamily

_BLOCK = 128


class _A8w8BlockscaleTriton(TritonOp):
    name = "a8w8-blockscale-triton"
    title = "Triton a8w8 block-scaled GEMM"
    dtypes, quantisation, miss_line = CK.dtypes, CK.quantisation, CK.miss_line  # the Triton kernel logs no misses
    family = TritonFamily("GEMM-A8W8_BLOCKSCALE", "gemm/basic/gemm_a8w8_blockscale.py", "a8w8_blockscale_triton")
    table = JsonFormat(family, CK.table.name, CK.table.header, CK.schema)
    gluon_archs = ("gfx1250",)
    tile_ks = (_BLOCK,)  # each step of K takes one scale

    def buffers(self, case: Case, target: Target) -> Sequence[Layout]:
        m, n, k = case.problem.shape
        values, blocks = torch_dtype_name(case.problem.dtype, target), -(-k // _BLOCK)
        scales = (((rows, blocks), "torch.float32") for rows in (m, -(-n // _BLOCK)))
        return ((m, n), "torch.bfloat16"), ((m, k), values), ((n, k), values), *scales

    def call(self, wrapper: Any, buffers: Sequence[Any], config: dict[str, Any]) -> None:
        y, x, w, x_scales, w_scales = buffers
        wrapper.gemm_a8w8_blockscale(x, w, x_scales, w_scales, y=y, config=config)


OP = _A8w8BlockscaleTriton()
