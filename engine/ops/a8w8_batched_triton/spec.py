"""AITER's Triton `batched_gemm_a8w8`. It looks a config up by M, N and K, so every B shares one."""

from collections.abc import Hashable, Sequence
from typing import Any

from engine.core.model import Case, Problem, Target
from engine.core.tiling import GemmShape
from engine.ops.a8w8_batched.spec import OP as CK
from engine.ops.base import Layout
from engine.ops.gemm import operand_dtypes
from engine.ops.triton.op import TritonOp
from engine.tables.format import JsonFormat
from engine.tables.triton_probes import TritonFamily


class _A8w8BatchedTriton(TritonOp):
    name = "a8w8-batched-triton"
    title = "Triton a8w8 batched GEMM"
    sizes, dtypes = CK.sizes, CK.dtypes
    quantisation, miss_line = CK.quantisation, CK.miss_line  # the Triton kernel logs no misses
    family = TritonFamily("BATCHED_GEMM-A8W8", "gemm/batched/batched_gemm_a8w8.py", "a8w8_batched_triton")
    table = JsonFormat(family, CK.table.name, CK.table.header, CK.schema)
    tile_ks = (32, 64, 128, 256, 512, 1024)

    def gemm_shape(self, problem: Problem) -> GemmShape:
        return CK.gemm_shape(problem)

    def group(self, problem: Problem) -> Hashable:
        return self.lookup_sizes(problem)

    def buffers(self, case: Case, target: Target) -> Sequence[Layout]:
        batch, m, n, k = case.problem.shape
        values, scales = operand_dtypes(case.problem, target)
        matrices = ((batch, m, n), "torch.bfloat16"), ((batch, m, k), values), ((batch, n, k), values)
        return *matrices, ((batch, n), scales), ((batch, m), scales)

    def call(self, wrapper: Any, buffers: Sequence[Any], config: dict[str, Any]) -> None:
        y, x, w, w_scale, x_scale = buffers
        wrapper.batched_gemm_a8w8(x, w, x_scale, w_scale, YQ=y, config=config)


OP = _A8w8BatchedTriton()
