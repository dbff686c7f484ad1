"""AITER's unquantised GEMM, Y[M,N] = X[M,K] · W[N,K]ᵀ + bias. A row of its table chooses Triton, FlyDSL or torch."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.targets import torch_dtype_name
from engine.core.tiling import GemmShape, Tile
from engine.ops.base import Catalog, Layout
from engine.ops.bf16 import hgemm
from engine.ops.bf16.flydsl import HGEMM
from engine.ops.bf16.kind import kind_of
from engine.ops.bf16.schema import SCHEMA
from engine.ops.bf16.table import FAMILY, TABLE, TORCH, Bf16Reader, TritonConfigs
from engine.ops.miss_line import MissLine
from engine.ops.shrinking import small_gemm
from engine.ops.triton.op import TritonOp
from engine.tables.dialect import read_dialect
from engine.tables.triton_dialect import dialect_in


class Bf16(TritonOp):
    name = "bf16"
    title = "bf16 GEMM: Triton, FlyDSL or torch"
    public_function = "gemm_a16w16"
    family = FAMILY
    table = TABLE
    dtypes = SCHEMA.dtypes
    miss_line = MissLine("bf16", "bf16")
    gluon_archs = ("gfx1250",)
    backends = MappingProxyType({hgemm.BACKEND: HGEMM})

    def dtype_error(self, dtype: str, target: Target) -> str:
        return kind_of(dtype).refusal

    def buffers(self, case: Case, target: Target) -> Sequence[Layout]:
        (m, n, k), kind = case.problem.shape, kind_of(case.problem.dtype)
        values, output = (torch_dtype_name(each, target) for each in (kind.operands, kind.output))
        return [((m, n), output), ((m, k), values), ((n, k), values), *[((n,), values)] * kind.bias]

    def call(self, wrapper: Any, buffers: Sequence[Any], config: dict[str, Any]) -> None:
        y, *inputs = buffers
        wrapper.gemm_a16w16(*inputs, dtype=y.dtype, y=y, config=config)

    def gemm_shape(self, problem: Problem) -> GemmShape:
        return super().gemm_shape(problem)._replace(operand_bytes=2)

    def tile(self, instance: Instance) -> Tile:
        return HGEMM.tile(instance) if hgemm.is_hgemm(instance) else super().tile(instance)

    def summary(self, instance: Instance) -> str:
        return hgemm.summary(instance.params) if hgemm.is_hgemm(instance) else super().summary(instance)

    def fills_bucket(self, candidate: Candidate) -> bool:
        return not hgemm.is_hgemm(candidate.instance)

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        """In a FlyDSL kernel, each split keeps enough steps of K to go round its stages in LDS."""
        if not hgemm.is_hgemm(candidate.instance):
            return super().small_problem(problem, candidate)
        tile = self.tile(candidate.instance)
        k = min(problem.shape[2], (tile.lds_buffers + 2) * tile.k * tile.splits)
        return small_gemm(problem.resized(K=k), tile._replace(k=k), 0)

    def vendor_baseline(self, problem: Problem) -> Candidate | None:
        return None if kind_of(problem.dtype).refusal else TORCH

    def catalog(self, tree: AiterTree, target: Target) -> Catalog:
        from engine.ops.bf16.catalog import Bf16Catalog  # numpy is slow to import

        return Bf16Catalog(self, tree, target)

    def reader(self, dialect: Dialect, target: Target, instances: Sequence[Instance]) -> Bf16Reader:
        return Bf16Reader(self.table, dialect, target, instances)

    def reader_of(self, tree: AiterTree, target: Target) -> Bf16Reader:
        configs = TritonConfigs.shipped(dialect_in(tree, target.gfx, self.family))
        return self.reader(read_dialect(tree, self.table), target, ()).using(configs)


OP = Bf16()
