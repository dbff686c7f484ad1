"""The base of an op's FlyDSL kernels."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Backend, Builder, Environment, Layout

LIBTYPE = "flydsl"


class FlydslFamily(Backend):
    """A family lays out its operands and calls AITER's function on them. What that launches is recorded."""

    title = "FlyDSL"
    build_seconds = MappingProxyType({"emulator": 8.0, "gpu": 5.0})
    source: str  # a file under aiter/ops/flydsl that only a tree with this family has
    archs: tuple[str, ...] = ("gfx942", "gfx950")

    def is_in(self, tree: AiterTree, target: Target) -> bool:
        return target.gfx in self.archs and (tree.package / "ops/flydsl" / self.source).is_file()

    def builder(self, environment: Environment, report: Callable[[str], None]) -> Builder:
        from engine.ops.flydsl.build import FlydslBuilder

        return FlydslBuilder(self, environment, report)

    @abstractmethod
    def buffers(self, case: Case, candidate: Candidate, target: Target) -> Sequence[Layout]:
        """The output, and then the inputs in the order of the runner's `Dataset`."""

    @abstractmethod
    def call(self, buffers: Sequence[Any], case: Case, candidate: Candidate) -> None:
        """Call AITER as production does, on tensors that hold nothing. `import_module` gives the tree's modules."""

    @abstractmethod
    def tile(self, instance: Instance) -> Tile: ...

    def rejects(self, problem: Problem, candidate: Candidate) -> str:
        """Why the call is not to be compiled; empty if it is."""
        return ""
