"""AITER's unquantised GEMM, Y[M,N] = X[M,K] · W[N,K]ᵀ + bias. A row of its table chooses between Triton and torch."""

from collections.abc import Sequence
from typing import Any

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.targets import torch_dtype_name
from engine.core.tiling import GemmShape
from engine.ops.base import Catalog
from engine.ops.bf16.kind import kind_of
from engine.ops.bf16.schema import SCHEMA
from engine.ops.bf16.table import FAMILY, TABLE, TORCH, Bf16Reader, TritonConfigs
from engine.ops.miss_line import MissLine
from engine.ops.triton.op import Layout, TritonOp
from engine.tables.dialect import read_dialect
from engine.tables.triton_dialect import dialect_in

_GLUON = "gfx1250"  # where AITER's wrapper starts another kernel, whose configs have other keys


class Bf16(TritonOp):
    name = "bf16"
    title = "bf16 GEMM: Triton or torch"
    family = FAMILY
    table = TABLE
    dtypes = SCHEMA.dtypes
    miss_line = MissLine("bf16", "bf16")

    def runs_on(self, target: Target) -> bool:
        return target.gfx != _GLUON

    def require_target(self, target: Target) -> None:
        if not self.runs_on(target):
            raise UserError(f"{self.name} does not run on {target}, where AITER uses a Gluon kernel instead")

    def dtype_error(self, dtype: str, target: Target) -> str:
        kind = kind_of(dtype)
        if kind.scaled or kind.shuffled:
            return f"AITER's Triton kernel takes no {'scales' if kind.scaled else 'shuffled weights'}"
        if kind.operands not in ("bf16", "f16") or kind.output not in (kind.operands, "f32"):
            return "it is tuned only for bf16 or f16 operands, with an output of their type or of f32"
        return ""

    def buffers(self, case: Case, target: Target) -> Sequence[Layout]:
        (m, n, k), kind = case.problem.shape, kind_of(case.problem.dtype)
        values, output = (torch_dtype_name(each, target) for each in (kind.operands, kind.output))
        return [((m, n), output), ((m, k), values), ((n, k), values), *[((n,), values)] * kind.bias]

    def call(self, wrapper: Any, buffers: Sequence[Any], config: dict[str, Any]) -> None:
        y, *inputs = buffers
        wrapper.gemm_a16w16(*inputs, dtype=y.dtype, y=y, config=config)

    def gemm_shape(self, problem: Problem) -> GemmShape:
        return super().gemm_shape(problem)._replace(operand_bytes=2)

    def vendor_baseline(self, problem: Problem) -> Candidate | None:
        return None if self.dtype_error(problem.dtype, self.default_target) else TORCH

    def catalog(self, tree: AiterTree, target: Target) -> Catalog:
        from engine.ops.bf16.catalog import Bf16Catalog  # numpy is slow to import

        return Bf16Catalog(self, tree, target)

    def reader(self, dialect: Dialect, target: Target, instances: Sequence[Instance]) -> Bf16Reader:
        return Bf16Reader(self.table, dialect, target, instances)

    def reader_of(self, tree: AiterTree, target: Target) -> Bf16Reader:
        configs = TritonConfigs.shipped(dialect_in(tree, target.gfx, self.family))
        return self.reader(read_dialect(tree, self.table), target, ()).using(configs)


OP = Bf16()
