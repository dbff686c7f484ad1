"""A batch of a8w8's products, as AITER's `batched_gemm_a8w8` calls it."""

from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import GemmShape
from engine.ops.a8w8.instances import RowwiseCkOp, read_instances, template_arguments
from engine.ops.base import Environment
from engine.ops.ck.op import Call
from engine.ops.miss_line import MissLine
from engine.tables.a8w8 import default_id
from engine.tables.batched import BatchedFormat
from engine.tables.schema import ShapeSchema
from engine.tables.source_probes import GemmSources


class _A8w8Batched(RowwiseCkOp):
    name = "a8w8-batched"
    public_function = "batched_gemm_a8w8_CK"
    title = "CK a8w8 batched GEMM"
    sizes = ("B", "M", "N", "K")
    dtypes = ("int8",)
    has_bias = False  # AITER's kernel ignores one
    has_split_k = False  # the table has the column, but AITER never passes it on
    quantisation = "rowwise"
    miss_line = MissLine(name, batched=True)
    table = BatchedFormat(
        "a8w8_tuned_batched_gemm",
        ShapeSchema(sizes, dtypes, dtype_column=None),
        GemmSources("batched_gemm_op_a8w8.py", "batched_gemm_a8w8_CK", "ck_batched_gemm_a8w8"),
    )

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return read_instances(tree, "ck_batched_gemm_a8w8/batched_gemm_a8w8_common.py")

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        batch, *shape = case.problem.shape
        instance = f"Gemm<{template_arguments(case, Candidate(candidate.instance))}>"
        return Call("a8w8", instance, (*shape, batch), ("-DCKW_BATCHED",))

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        return super().ck_rejects(problem, Candidate(candidate.instance))

    def gemm_shape(self, problem: Problem) -> GemmShape:
        batch, m, n, k = problem.shape
        return GemmShape(m, n, k, batch)

    def default_id(self, problem: Problem) -> int | None:
        _, m, n, k = problem.shape
        return default_id(m, n, max(k, 512))  # a8w8's rules, less its first, which is for a K below 512


OP = _A8w8Batched()
