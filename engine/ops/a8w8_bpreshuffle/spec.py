"""AITER's `gemm_a8w8_bpreshuffle`, whose kernels of CK, CK Tile and FlyDSL compete for each row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Protocol

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.a8w8_bpreshuffle import cktile, classic, flydsl
from engine.ops.base import Environment
from engine.ops.ck.op import Call, CkOp, beyond_2_gib, padded_past_2_gib
from engine.ops.ck.tiles.families import PreshuffleRules
from engine.ops.flydsl.family import LIBTYPE
from engine.ops.miss_line import MissLine
from engine.tables.padded_m import PaddedMFormat
from engine.tables.schema import ShapeSchema
from engine.tables.source_probes import GemmSources

_DISPATCHER = "ck_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle.cu"


class _Backend(Protocol):
    def tile(self, instance: Instance) -> Tile: ...
    def details(self, instance: Instance) -> str: ...
    def call(self, problem: Problem, candidate: Candidate, environment: Environment) -> Call: ...
    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str: ...
    def we_reject(self, problem: Problem, candidate: Candidate) -> str: ...


_BACKENDS: dict[str, _Backend] = {"ck": classic, "cktile": cktile}


class _Table(PaddedMFormat):
    backends = (*_BACKENDS, LIBTYPE)

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        return replace(super().dialect_of(columns), split_k=tuple(_BACKENDS) if "gfx" in columns else ())

    def dialect_in(self, tree: AiterTree, header: tuple[str, ...]) -> Dialect:
        dialect = super().dialect_in(tree, header)
        more = (LIBTYPE,) * (LIBTYPE in dialect.routes and flydsl.is_listed(tree))
        return replace(dialect, backends=dialect.backends + more, by_name=dialect.by_name + more)

    def export_error(self, candidate: Candidate, dialect: Dialect) -> str:
        if candidate.split_k and candidate.instance.backend == "cktile":
            return cktile.UNSPLIT
        return super().export_error(candidate, dialect)


class _A8w8Bpreshuffle(CkOp):
    name = "a8w8-bpreshuffle"
    public_function = "gemm_a8w8_bpreshuffle"
    title = "CK a8w8 GEMM with shuffled weights"
    backends = MappingProxyType({LIBTYPE: flydsl.FAMILY})
    dtypes = ("fp8", "int8")
    has_split_k = True
    tile_rules = PreshuffleRules()
    quantisation = "rowwise"
    miss_line = MissLine(name, "bpreshuffle", priority=4)
    aiter_modules = (("flatmm", "module_gemm_a8w8_bpreshuffle_cktile"),)
    table: _Table = _Table(
        "a8w8_bpreshuffle_tuned_gemm",
        "gfx,cu_num,M,N,K,q_dtype_w,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio",
        ShapeSchema(CkOp.sizes, dtypes),
        GemmSources("gemm_op_a8w8.py", "gemm_a8w8_bpreshuffle", "ck_gemm_a8w8_bpreshuffle", *cktile.SOURCES),
    )

    def dtype_error(self, dtype: str, target: Target) -> str:
        return "AITER runs int8 with shuffled weights only in assembly, and CK has no part in it" * (dtype == "int8")

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return [*classic.instances(tree, target), *cktile.instances(tree, target), *flydsl.listed(tree, target)]

    def worth_trying(
        self, tree: AiterTree, target: Target, instances: Sequence[Instance]
    ) -> Callable[[Problem], Sequence[bool]] | None:
        return flydsl.worth_trying(tree, target, instances) if flydsl.listed(tree, target) else None

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        return _BACKENDS[candidate.instance.backend].call(case.problem, candidate, environment)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        if candidate.instance.backend == LIBTYPE:
            return flydsl.FAMILY.raises(problem, candidate.instance)
        return _BACKENDS[candidate.instance.backend].ck_rejects(problem, candidate)

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        if candidate.instance.backend == LIBTYPE:
            return flydsl.FAMILY.would_be_wrong(problem)
        m, n, k = problem.shape
        if n % 16 or k % 32:
            return "AITER's shuffle needs N to be a multiple of 16, and K of 32"
        own = _BACKENDS[candidate.instance.backend].we_reject(problem, candidate)
        too_large = beyond_2_gib(X=m * k, W=n * k, Y=2 * m * n)
        return own or too_large or padded_past_2_gib(m, n, self.tile(candidate.instance), candidate.instance.backend)

    def splits_k(self, tree: AiterTree, instance: Instance) -> bool:
        if instance.backend != "ck":
            return False
        return tree.origin == "kit" or b"splitK" in (tree.csrc / _DISPATCHER).read_bytes()

    def default_id(self, problem: Problem) -> int | None:
        return classic.default_id(*problem.shape)

    def tile(self, instance: Instance) -> Tile:
        return _BACKENDS.get(instance.backend, flydsl.FAMILY).tile(instance)

    def details(self, instance: Instance) -> str:
        return _BACKENDS.get(instance.backend, flydsl.FAMILY).details(instance)

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        return self.table.served_cases(problem, self.tile(candidate.instance).m)


OP = _A8w8Bpreshuffle()
