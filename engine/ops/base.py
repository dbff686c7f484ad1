"""What an op must provide to the engine.

An op is a package beside this file with two modules. `spec` has an `Op` named OP, and does not import torch. `run` has
a `Runner` class named RUNNER, and only workers load it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from engine.core.commands import Options
from engine.core.dialect import Dialect
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, DeviceKind, Estimate, Instance, Plan, Problem, Setup, Target
from engine.core.paths import ASSETS
from engine.core.targets import amd_targets
from engine.core.tiling import GemmShape, Tile
from engine.ops.miss_line import MissLine
from engine.ops.shrinking import small_gemm
from engine.tables.format import TableFormat
from engine.tables.reader import Reader
from engine.tables.schema import ShapeSchema

if TYPE_CHECKING:
    from engine.compiler.aiter_tree import AiterTree
    from engine.core.space import Space
    from engine.ops.ck.tiles.rules import TileRules

Layout = tuple[tuple[int, ...], str]  # a contiguous tensor's shape, and torch's name for its dtype


class Catalog(ABC):
    """The instances and candidates that one AITER tree offers for an op on one target."""

    instances: Sequence[Instance]  # every id, in order, so equal instances may repeat; then those with no id
    table_layout: str  # for `Setup.table_layout`
    table_dialect: Dialect | None = None  # of an op whose table is a CSV
    list_end: Sequence[object] | None = None  # where a patch can add instances to AITER's list; see ck/tiles

    def add_tiles(self, tiles: Sequence[str]) -> Sequence[Instance]:
        """Before anything is planned, offer the instances of `Options.tiles` too. Returns them."""
        return ()

    @abstractmethod
    def plans(self, problems: Sequence[Problem], split_k: bool) -> list[Plan]:
        """Each problem's candidates, with their estimates and the baseline."""

    def wide_space(self, problem: Problem) -> Space:
        """All the instances that a search may try on the problem. See `Op.can_search_wide`."""
        raise NotImplementedError

    def ranking(
        self, problems: Sequence[Problem], split_k: bool, top: int
    ) -> Iterator[tuple[Problem, Sequence[Estimate]]]:
        """Each problem's `top` best candidates (0 for all) among those that are not expected to be refused."""
        for plan in self.plans(problems, split_k):
            yield plan.problem, [estimate for estimate in plan.estimates if not estimate.unsupported][: top or None]


class Bucket(NamedTuple):
    """The range of sizes to which AITER gives one kernel, as a problem in it sees it."""

    key: Hashable  # equal for the problems that are in it
    ends: tuple[Problem, ...] = ()  # the problem at the smallest and the largest size, where those are not its own


@dataclass(frozen=True)
class Environment:
    """The AITER tree, the target and the device with which a worker builds and runs an op."""

    tree: AiterTree
    target: Target
    device: DeviceKind


@dataclass(frozen=True)
class Built:
    """The outcome of building one call."""

    artefact: str = ""  # its key in the cache
    unsupported: str = ""  # why there is none: the kernel does not take this case


class Builder(ABC):
    """Compiles an op's kernels. Creating one finds the compiler, or fetches it."""

    versions: Mapping[str, str]  # of the compiler and the sources
    remark = ""  # what the user should know before a sweep, such as that a back end is left out
    left_out: tuple[str, ...] = ()  # the back ends that have no compiler here

    @abstractmethod
    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        """Build for all of these calls, or raise `BuildError`."""

    def variant(self, case: Case, candidate: Candidate) -> Hashable:
        """A key that is equal for calls of a build unit that compile the same code, and so fail together."""
        return None


class Backend(ABC):
    """A further back end of an op, with a compiler of its own. Its builder records a `LaunchPlan` for each call."""

    title: str
    build_seconds: Mapping[DeviceKind, float]  # a unit, roughly
    hints: tuple[str, ...] = ()  # parameters that never decide whether a call is refused

    @abstractmethod
    def is_in(self, tree: AiterTree, target: Target) -> bool:
        """Whether this AITER has its kernels for this target."""

    @abstractmethod
    def builder(self, environment: Environment, report: Callable[[str], None]) -> Builder: ...

    def compiled_in(self, case: Case, candidate: Candidate) -> Hashable:
        """What of a call, beside its instance, is a constant of the kernel."""
        return case


class Op(ABC):
    """A kernel family: its problems, its instances, how they are built, and its tuned table."""

    name: str
    title: str
    sizes: tuple[str, ...] = ("M", "N", "K")
    may_be_zero: tuple[str, ...] = ()  # sizes such as a padding; the others are at least 1
    dtypes: tuple[str, ...]  # the first is the default
    archs: tuple[str, ...] | None  # None: any GPU
    build_seconds: Mapping[DeviceKind, float] = MappingProxyType({"emulator": 20.0, "gpu": 50.0})  # a unit, roughly
    backends: Mapping[str, Backend] = MappingProxyType({})  # by `Instance.backend`: those that `own_builder` lacks
    has_wide_space = False  # whether a search goes beyond its list of instances by default, on a GPU
    tile_rules: TileRules | None = None  # of an op whose CK instances can be derived from a tile
    has_split_k = False
    has_bias = False  # whether `production_cases` heeds a bias
    split_k_by_default = False  # for an op that is of little use unsplit
    quantisation = ""  # of the linear layers that AITER runs on it. Ops with the same take the same layers.
    miss_line: MissLine | None = None  # how a server's log reports its untuned shapes
    table: TableFormat
    public_function = ""  # AITER's, which reads the table. An op that has one has a module `public`, which calls it.

    @property
    def can_search_wide(self) -> bool:
        """An op with `tile_rules` does so only when asked, since what it finds needs a patch of AITER."""
        return self.has_wide_space or self.tile_rules is not None

    @property
    def dynamic_axis(self) -> str | None:
        """The size that changes from call to call, and that a grid of shapes runs along."""
        return self.table.axis if self.table.axis in self.sizes else None

    @property
    def schema(self) -> ShapeSchema:
        return self.table.schema

    @property
    def err_ratio(self) -> float:
        """The share of wrong outputs that AITER's tuner allows this op."""
        return self.table.aiter.err_ratio if self.table.aiter else Options.err_ratio

    @property
    def default_target(self) -> Target:
        return next(filter(self.runs_on, amd_targets()))

    @property
    def example_shapes(self) -> Path:
        return ASSETS / "shapes" / f"{self.name}.csv"

    def runs_on(self, target: Target) -> bool:
        return self.archs is None or target.gfx in self.archs

    def require_target(self, target: Target) -> None:
        if not self.runs_on(target):
            raise UserError(f"{self.name} does not run on {target}: choose a GPU of {' or '.join(self.archs or ())}")

    def dtype_error(self, dtype: str, target: Target) -> str:
        """Why the op has no kernels for this dtype on this target; empty if it has."""
        return ""

    def lacking_in(self, tree: AiterTree, dtype: str) -> str:
        """Why this AITER has no kernels for a dtype that a later one serves; empty if it has."""
        return ""

    @abstractmethod
    def catalog(self, tree: AiterTree, target: Target) -> Catalog: ...

    @abstractmethod
    def own_builder(self, environment: Environment, report: Callable[[str], None]) -> Builder: ...

    def builder(self, environment: Environment, report: Callable[[str], None]) -> Builder:
        """The builder of all the instances that the op has in this environment."""
        from engine.ops.backends import MixedBuilder

        own, tree, target = self.own_builder(environment, report), environment.tree, environment.target
        others = {name: backend for name, backend in self.backends.items() if backend.is_in(tree, target)}
        return MixedBuilder(own, others, environment, report) if others else own

    def warm_up(self) -> None:
        """Import whatever building will need and is slow to load. A builder does so while it has nothing else to do."""
        return

    def gemm_shape(self, problem: Problem) -> GemmShape:
        m, n, k = problem.shape
        return GemmShape(m, n, k)

    @abstractmethod
    def tile(self, instance: Instance) -> Tile: ...

    @abstractmethod
    def summary(self, instance: Instance) -> str:
        """The instance in a few words, such as `16×64×512 intrawave v3`."""

    def work(self, problem: Problem) -> tuple[int, int]:
        """Operations and bytes, counted as AITER counts them for `tflops` and `bw`."""
        m, n, k, batch, size = self.gemm_shape(problem)
        return 2 * batch * m * n * k, round(batch * ((m + n) * k * size + 2 * m * n))

    def kind_of(self, problem: Problem) -> Hashable:
        """A key that is equal for problems that the same instances are meant for."""
        return problem

    def group(self, problem: Problem) -> Hashable:
        """A key that is equal for problems whose kernels must be chosen together, with one `coupling_key`."""
        return problem

    def bucket(self, setup: Setup, problem: Problem) -> Bucket:
        """For an op whose table gives one kernel to a range of sizes: the range that has this problem."""
        return Bucket(problem)

    def fills_bucket(self, candidate: Candidate) -> bool:
        """Whether the candidate would serve all of a problem's bucket, and not only the sizes padded to its row."""
        return True

    def with_id(self, target: Target, instance: Instance) -> Instance:
        """The instance, given its id in the wide space if it has no id and is in that space."""
        return instance

    def coupling_key(self, candidate: Candidate) -> Hashable:
        """What the candidates chosen for a group must share. By default they must be the same candidate."""
        return candidate

    def untimed_us(self, problem: Problem, candidate: Candidate, target: Target, dialect: Dialect) -> float:
        """The least time of work that production adds to this candidate's, and that others do within their own."""
        return 0

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        """The further cases that a row would be called in, and so must pass before it is exported."""
        return ()

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        """A problem small enough to emulate whole, with the same remainders and kernel variant. See shrinking.py."""
        return small_gemm(problem, self.tile(candidate.instance), candidate.split_k)

    def default_kernel(
        self, problem: Problem, instances: Sequence[Instance], target: Target, dialect: Dialect
    ) -> Instance | None:
        """What AITER runs when no row serves the problem. None if that is no kernel of ours, such as assembly."""
        return None

    def reader(self, dialect: Dialect, target: Target, instances: Sequence[Instance]) -> Reader:
        """A reader of the op's tuned CSVs, for the AITER that has this dialect and these instances."""
        default = partial(self.default_kernel, instances=instances, target=target, dialect=dialect)
        return Reader(self.table, dialect, target, instances, default)

    def reader_of(self, tree: AiterTree, target: Target) -> Reader:
        """Likewise for this tree. Only an op whose table is a CSV has one."""
        raise NotImplementedError

    def reproducer(self, problem: Problem, candidate: Candidate) -> str:
        """Another tool's command line that runs the same problem; empty if there is none."""
        return ""

    def vendor_baseline(self, problem: Problem) -> Candidate | None:
        """A library call to time beside the op's kernels on a GPU. It needs no build."""
        return None

    def build_unit(self, case: Case, candidate: Candidate) -> Hashable:
        """A key that is equal for calls that share much of their compiling, and so are built together."""
        if backend := self.backends.get(candidate.instance.backend):
            return candidate.instance, backend.compiled_in(case, candidate)
        return self.own_build_unit(case, candidate)

    @abstractmethod
    def own_build_unit(self, case: Case, candidate: Candidate) -> Hashable: ...
