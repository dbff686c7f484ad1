"""What the block-scaled GEMMs have in common: Y[M,N] = X[M,K] · W[N,K]ᵀ in bf16, with scales that change along K."""

from abc import abstractmethod
from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.a8w8_blockscale import cktile, classic
from engine.ops.a8w8_blockscale.table import BlockscaleFormat
from engine.ops.base import Environment
from engine.ops.ck.op import Call, CkOp, cpp, padded_past_2_gib


class BlockScaled(CkOp):
    """The base of the three block-scaled ops."""

    table: BlockscaleFormat

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        """CK tests no size for these ops. A buffer's bytes are counted in 32 bits, and AMD's rows come close."""
        m, n, k, _, size = self.gemm_shape(problem)
        tensors = {"X": m * k * size, "W": n * k * size, "Y": 2 * m * n}
        too_large = (f"{name} reaches a buffer's limit of 4 GiB" for name in tensors if tensors[name] >= 2**32)
        return next(too_large, "") or padded_past_2_gib(m, n, self.tile(candidate.instance), candidate.instance.backend)

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        return self.table.served_cases(problem, self.tile(candidate.instance).m)


class BlockScaledFp8(BlockScaled):
    """The base of the two fp8 ops, in each of which classic CK and CK Tile compete for a row."""

    dtypes = ("fp8",)
    quantisation = "fp8-block"
    shuffled: bool
    default_classic_id: int

    @abstractmethod
    def classic_instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]: ...

    @abstractmethod
    def classic_rejects(self, problem: Problem, candidate: Candidate) -> str: ...

    def pads_each_axis(self, tree: AiterTree) -> bool:
        """Whether AITER has a classic kernel for each set of axes that need padding, or one that pads all three."""
        return False

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return [*self.classic_instances(tree, target), *cktile.instances(tree, target)]

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        problem, instance = case.problem, candidate.instance
        if instance.backend == "cktile":
            return cktile.call(problem, instance, self.shuffled, environment)
        padding = "Default"
        if axes := classic.ragged_axes(problem, instance):
            padding = f"{axes if self.pads_each_axis(environment.tree) else 'MNK'}Padding"
        arguments = cpp(self.shuffled, f"Padding::{padding}", classic.template_arguments(instance))
        return Call("blockscale", f"Gemm<{arguments}>", (*problem.shape, 1 << candidate.split_k), classic.FLAGS)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        if candidate.instance.backend == "cktile":
            return cktile.ck_rejects(problem, candidate.instance)
        return self.classic_rejects(problem, candidate)

    def default_id(self, problem: Problem) -> int | None:
        return self.default_classic_id

    def tile(self, instance: Instance) -> Tile:
        return cktile.tile(instance) if instance.backend == "cktile" else classic.tile(instance)

    def details(self, instance: Instance) -> str:
        return cktile.details(instance) if instance.backend == "cktile" else f"v{instance.params['PIPELINE_VERSION']}"
