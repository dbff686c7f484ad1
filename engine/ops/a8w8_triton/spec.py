"""AITER's Triton a8w8 kernel, whose tuned configs are JSON. It runs on any GPU that Triton supports."""

from collections.abc import Sequence
from typing import Any

from engine.core.model import Case, Target
from engine.ops.base import Layout
from engine.ops.gemm import SCHEMA, RowwiseGemm, operand_dtypes
from engine.ops.triton.op import TritonOp
from engine.tables.format import JsonFormat
from engine.tables.registry import A8W8
from engine.tables.triton_dialect import A8W8_FAMILY
from engine.tables.tuned_csv import HEADER


class _A8w8Triton(RowwiseGemm, TritonOp):
    name = "a8w8-triton"
    title = "Triton a8w8 rowwise GEMM"
    family = A8W8_FAMILY
    table = JsonFormat(family, A8W8.name, HEADER, SCHEMA)
    tile_ks = (64, 128, 256, 512, 1024)

    def buffers(self, case: Case, target: Target) -> Sequence[Layout]:
        m, n, k = case.problem.shape
        values, scales = operand_dtypes(case.problem, target)
        return ((m, n), "torch.bfloat16"), ((m, k), values), ((n, k), values), ((n,), scales), ((m,), scales)

    def call(self, wrapper: Any, buffers: Sequence[Any], config: dict[str, Any]) -> None:
        y, x, w, w_scale, x_scale = buffers
        wrapper.gemm_a8w8(x, w, x_scale, w_scale, y=y, config=config)


OP = _A8w8Triton()
