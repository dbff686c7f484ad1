"""CK's rowwise-scaled 8-bit GEMM, as AITER's `gemm_a8w8` calls it."""

from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.ops.a8w8.instances import RowwiseCkOp, read_instances, template_arguments
from engine.ops.base import Environment
from engine.ops.ck.op import Call
from engine.ops.ck.tiles.families import RowwiseRules
from engine.ops.gemm import SCHEMA, RowwiseGemm
from engine.tables.a8w8 import A8w8Format, default_id
from engine.tables.registry import A8W8
from engine.tables.source_probes import GemmSources
from engine.tables.tuned_csv import HEADER


class _A8w8(RowwiseGemm, RowwiseCkOp):
    name = "a8w8"
    public_function = "gemm_a8w8"
    title = "CK a8w8 rowwise GEMM"
    has_split_k = True
    tile_rules = RowwiseRules()
    has_bias = True
    table = A8w8Format(A8W8.name, HEADER, SCHEMA, GemmSources("gemm_op_a8w8.py", "gemm_a8w8_CK", "ck_gemm_a8w8"))

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return read_instances(tree)

    def default_id(self, problem: Problem) -> int | None:
        return default_id(*problem.shape)

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        sizes = (*case.problem.shape, 1 << candidate.split_k)
        return Call("a8w8", f"Gemm<{template_arguments(case, candidate)}>", sizes)


OP = _A8w8()
