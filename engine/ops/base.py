"""The seam between the engine and a kernel family.

An op is a package beside this file with three modules: `spec` (an `Op` named OP; no torch), `build` (a `Builder`) and
`run` (a `Runner`; torch). The last two are loaded by workers only.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from engine.commands import PLAIN, Terms
from engine.errors import UserError
from engine.model import Candidate, Case, DeviceKind, Estimate, Instance, Plan, Problem, Setup, Target
from engine.paths import ASSETS

if TYPE_CHECKING:
    from engine.aiter import AiterTree
    from engine.board import Board
    from engine.events import Exported


@dataclass(frozen=True)
class Incumbent:
    """The candidate that a table binds a problem to."""

    candidate: Candidate | None  # None if the table names a kernel that the AITER in use does not have
    tuned: bool  # by a finished row of its own: not an estimate, nor the row of another problem in its group


class Catalog(ABC):
    """What one AITER tree offers for an op on one target."""

    instances: Sequence[Instance]  # every id, in order, so equal instances may repeat; then those with no id
    dialect: str

    @abstractmethod
    def plans(self, problems: Sequence[Problem], split_k: bool) -> list[Plan]:
        """Each problem's candidates, with their estimates and the baseline."""

    def ranking(
        self, problems: Sequence[Problem], split_k: bool, top: int
    ) -> Iterator[tuple[Problem, Sequence[Estimate]]]:
        """Each problem's `top` best candidates (0 for all) among those that are not expected to be refused."""
        for plan in self.plans(problems, split_k):
            yield plan.problem, [estimate for estimate in plan.estimates if not estimate.refusal][: top or None]


@dataclass(frozen=True)
class Environment:
    """What a worker builds and runs an op in."""

    tree: AiterTree
    target: Target
    device: DeviceKind


@dataclass(frozen=True)
class Built:
    artefact: str = ""  # its key in the cache
    refusal: str = ""  # why there is none: the kernel does not take this case


class Builder(ABC):
    """An op's `build` module has one, named BUILDER. Making it finds or fetches the compiler."""

    versions: Mapping[str, str]  # of the compiler and the sources

    @abstractmethod
    def __init__(self, environment: Environment, report: Callable[[str], None]) -> None: ...

    @abstractmethod
    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        """Build for all of these calls, or raise `BuildError`."""


class Op(ABC):
    name: str
    title: str
    sizes: tuple[str, ...]
    dtypes: tuple[str, ...]  # the first is the default
    archs: tuple[str, ...] | None  # None: any GPU
    emulated: bool
    has_split_k: bool
    table_name: str  # what an export is called by default

    @property
    def example_shapes(self) -> Path:
        return ASSETS / "shapes" / f"{self.name}.csv"

    def runs_on(self, target: Target) -> bool:
        return self.archs is None or target.gfx in self.archs

    def require_target(self, target: Target) -> None:
        if not self.runs_on(target):
            raise UserError(f"{self.name} does not run on {target}: choose a GPU of {' or '.join(self.archs or ())}")

    @abstractmethod
    def catalog(self, tree: AiterTree, target: Target) -> Catalog: ...

    @abstractmethod
    def summary(self, instance: Instance) -> str:
        """The instance in a few words, such as `16×64×512 intrawave v3`."""

    @abstractmethod
    def work(self, problem: Problem) -> tuple[int, int]:
        """Operations and bytes, counted as AITER counts them for `tflops` and `bw`."""

    @abstractmethod
    def group(self, problem: Problem) -> Hashable:
        """Equal for problems that production cannot give different kernels."""

    @abstractmethod
    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        """The further cases that a row would be called in, and so must pass before it is exported."""

    def vendor_baseline(self, problem: Problem) -> Candidate | None:
        """A library call to time beside the op's kernels on a GPU. It needs no build."""
        return None

    @abstractmethod
    def build_unit(self, case: Case, candidate: Candidate) -> Hashable:
        """Equal for calls that share much of their compiling, and so are built together."""

    @abstractmethod
    def check_table(self, path: Path) -> None:
        """Raise `UserError` if an export to `path` could not succeed."""

    @abstractmethod
    def incumbents(
        self, path: Path, setup: Setup, instances: Sequence[Instance], problems: Sequence[Problem]
    ) -> Mapping[Problem, Incumbent]:
        """What the table at `path`, if it exists, already holds for these problems."""

    @abstractmethod
    def export(
        self, board: Board, problems: Sequence[Problem], path: Path, allow_estimates: bool, terms: Terms = PLAIN
    ) -> Exported:
        """Turn the board's results for these problems into rows, and write them into the table at `path`."""
