"""The tables of the batched CK GEMMs."""

from collections.abc import Sequence
from dataclasses import replace

from engine.core.dialect import Dialect
from engine.core.model import Problem
from engine.tables.a8w8 import kernel_m
from engine.tables.gemm_format import GemmFormat
from engine.tables.schema import ShapeSchema
from engine.tables.source_probes import GemmSources


class BatchedFormat(GemmFormat):
    """The table of a batched CK GEMM. Only its C++ pads M, and it never passes splitK on."""

    backends = ("ck",)

    def __init__(self, name: str, schema: ShapeSchema, sources: GemmSources, tile_word: int = 3) -> None:
        super().__init__(name, "gfx,cu_num,B,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio", schema, sources)
        self.tile_word = tile_word

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        return replace(super().dialect_of(columns), split_k=())

    def lookups(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        return problem, problem.resized(M=kernel_m(problem.shape[1]))

    def python_sizes(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        return (problem,)
