"""A batch of unquantised products, as AITER's `batched_gemm_bf16` calls it. It has a8w8's kind of instance."""

from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import GemmShape
from engine.ops.a8w8.instances import RowwiseCkOp, read_instances, tile_arguments
from engine.ops.base import Environment
from engine.ops.ck.op import Call
from engine.ops.miss_line import MissLine
from engine.tables.batched import BatchedFormat
from engine.tables.schema import ShapeSchema
from engine.tables.source_probes import GemmSources


class _Bf16Batched(RowwiseCkOp):
    name = "bf16-batched"
    public_function = "batched_gemm_bf16_CK"
    title = "CK bf16 batched GEMM"
    sizes = ("B", "M", "N", "K")
    dtypes = ("bf16",)
    operand_bytes = 2
    miss_line = MissLine(name, "^$", batched=True)  # its line names no table, and is told by its wording
    table = BatchedFormat(
        "bf16_tuned_batched_gemm",
        ShapeSchema(sizes, dtypes, dtype_column=None),
        GemmSources("batched_gemm_op_bf16.py", "batched_gemm_bf16_CK", "ck_batched_gemm_bf16"),
        tile_word=2,
    )

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return read_instances(tree, "ck_batched_gemm_bf16/batched_gemm_bf16_common.py")

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        return Call("bf16_batched", f"Gemm<{tile_arguments(candidate.instance)}>", case.problem.shape)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        if problem.shape[-1] % (step := self.tile(candidate.instance).k):
            return f"K is not a multiple of {step}"
        return super().ck_rejects(problem, Candidate(candidate.instance))

    def gemm_shape(self, problem: Problem) -> GemmShape:
        batch, m, n, k = problem.shape
        return GemmShape(m, n, k, batch, self.operand_bytes)

    def default_id(self, problem: Problem) -> int | None:
        _, m, n, k = problem.shape
        if m >= 64:
            return 44 if k < 1024 else 13 if m < 1024 else 43 if n >= 1024 else 39
        if k < 2048:
            return 78 if n < 2048 else 60
        return 76 if n < 2048 else None if min(n, k) > 2048 else 78


OP = _Bf16Batched()
