"""CK's rowwise-scaled 8-bit GEMM, as AITER's `gemm_a8w8` calls it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine.core.dialect import Dialect
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.a8w8.instances import ck_rejects, read_instances, template_arguments, tile, unrolled
from engine.ops.base import Environment
from engine.ops.ck.op import Call, CkOp, beyond_2_gib
from engine.ops.ck.padding import padded_past_2_gib
from engine.ops.gemm import RowwiseGemm
from engine.ops.shrinking import small_gemm
from engine.tables.a8w8 import A8w8Format, default_id, kernel_m
from engine.tables.registry import A8W8
from engine.tables.schema import ShapeSchema
from engine.tables.source_probes import GemmSources
from engine.tables.tuned_csv import HEADER

if TYPE_CHECKING:
    from engine.compiler.aiter_tree import AiterTree


class A8w8(RowwiseGemm, CkOp):
    name = "a8w8"
    title = "CK a8w8 rowwise GEMM"
    archs = ("gfx942", "gfx950")
    has_split_k = True
    has_bias = True
    table = A8w8Format(
        A8W8.name,
        HEADER,
        ShapeSchema(RowwiseGemm.sizes, RowwiseGemm.dtypes),
        GemmSources("gemm_op_a8w8.py", "gemm_a8w8_CK", "ck_gemm_a8w8"),
    )

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return read_instances(tree)

    def default_kernel(
        self, problem: Problem, instances: Sequence[Instance], target: Target, dialect: Dialect
    ) -> Instance | None:
        kernel_id = default_id(*problem.shape)
        return next((each for each in instances if each.kernel_id == kernel_id and not each.vendor), None)

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        sizes = (*case.problem.shape, 1 << candidate.split_k)
        return Call("a8w8", f"Gemm<{template_arguments(case, candidate)}>", sizes)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        return ck_rejects(problem, candidate)

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        m, n, k = problem.shape
        return beyond_2_gib(X=m * k, W=n * k, Y=2 * m * n) or padded_past_2_gib(m, n, self.tile(candidate.instance))

    def tile(self, instance: Instance) -> Tile:
        params, version = instance.params, instance.params["PIPELINE_VERSION"]
        traits = (params["WAVE_TILE_M"] == 16, params["LOOP_SCHED"] == "Interwave")
        pipelines = (version == each for each in (1, 2, 4, 5))
        return Tile(*tile(instance), params["BLOCK_SIZE"], 2 if version == 4 else 1, (*traits, *pipelines))

    def summary(self, instance: Instance) -> str:
        params = instance.params
        return f"{'×'.join(map(str, tile(instance)))} {params['LOOP_SCHED'].lower()} v{params['PIPELINE_VERSION']}"

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        return small_gemm(problem, self.tile(candidate.instance), candidate.split_k, unrolled(candidate.instance))

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        m = problem.sizes[0][1]
        nearby = (Case(problem.resized(M=m - 1)),) if m > 1 and kernel_m(m - 1) == m else ()
        return (*nearby, Case(problem, bias=True)) if bias and candidate.split_k else nearby


OP = A8w8()
