"""The two block-scaled fp8 GEMMs, in each of which classic CK and CK Tile compete for a row."""

from abc import abstractmethod
from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.a8w8_blockscale import cktile, classic
from engine.ops.a8w8_blockscale.family import BlockScaled
from engine.ops.base import Environment
from engine.ops.ck.op import Call, cpp


class BlockScaledFp8(BlockScaled):
    dtypes = ("fp8",)
    archs = ("gfx942", "gfx950")
    shuffled: bool
    default_id: int  # of the classic kernel that runs when no row is found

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

    def default_kernel(
        self, problem: Problem, instances: Sequence[Instance], target: Target, dialect: Dialect
    ) -> Instance | None:
        return next((each for each in instances if (each.backend, each.kernel_id) == ("ck", self.default_id)), None)

    def tile(self, instance: Instance) -> Tile:
        return cktile.tile(instance) if instance.backend == "cktile" else classic.tile(instance)

    def variant(self, instance: Instance) -> str:
        return cktile.variant(instance) if instance.backend == "cktile" else f"v{instance.params['PIPELINE_VERSION']}"
