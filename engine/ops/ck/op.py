"""The base class of the ops whose kernels are CK's, and helpers for describing their calls and limits."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Builder, Catalog, Environment, Op
from engine.tables.dialect import read_dialect
from engine.tables.reader import Reader
from engine.tables.shipped import Shipped


@dataclass(frozen=True)
class Call:
    """A candidate and a case, in the form that csrc/kernels/entry.hip compiles and launches."""

    family: str  # the name of a header in csrc/kernels, and of its namespace
    instance: str  # a C++ type in that namespace
    sizes: tuple[int, ...]
    flags: tuple[str, ...] = ()  # beside AITER's common ones, as in `-mllvm -x=1`; each set costs a precompiled header


class CkOp(Op):
    """An op on Composable Kernel. A subclass lists its instances, and says how each is called from C++."""

    archs: tuple[str, ...] = ("gfx942", "gfx950")
    # Pairs of a `Call.family` and the AITER module that holds it, where AITER can give that module its own compiler.
    aiter_modules: tuple[tuple[str, str], ...] = ()

    @abstractmethod
    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        """The instances in the order of their ids, so equal ones may repeat; then those with no id."""

    @abstractmethod
    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call: ...

    def serves(self, problem: Problem, instance: Instance) -> bool:
        """Whether the instance is meant for this kind of problem at all, as by its dtype."""
        return True

    def worth_trying(
        self, tree: AiterTree, target: Target, instances: Sequence[Instance]
    ) -> Callable[[Problem], Sequence[bool]] | None:
        """For a list too long to try whole: a function that says which of these AITER's tuner tries on a problem."""
        return None

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        """The condition of CK's `IsSupportedArgument` that this call fails, in words; empty if it fails none.

        CK answers only yes or no. This explains a no, and sends likely refusals to the back of the queue.
        """
        return ""

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        """Why we reject a call that CK would wrongly accept, as its own test is missing or overflows; else empty."""
        return ""

    def unsupported_reason(self, problem: Problem, candidate: Candidate) -> str:
        """Why the call is expected to be refused, by CK or by us; empty if it is not."""
        return self.ck_rejects(problem, candidate) or self.we_reject(problem, candidate)

    def splits_k(self, tree: AiterTree, instance: Instance) -> bool:
        """Whether this AITER and its CK both implement split-K for the instance."""
        return self.has_split_k

    def most_split_k(self, problem: Problem, instance: Instance, target: Target) -> int:
        """The largest splitK that AITER's tuner tries: the splits must find idle CUs, and have some of K each."""
        shape, tile = self.gemm_shape(problem), self.tile(instance)
        tiles = shape.batch * -(-shape.m // tile.m) * -(-shape.n // tile.n)
        return max(0, min(target.cu_num // tiles, (2 * shape.k - 1) // tile.k).bit_length() - 1)

    def is_plausible(self, target: Target, problem: Problem, us: float) -> bool:
        """Whether a shipped row's time is fit for the estimator to learn from."""
        return True

    def default_id(self, problem: Problem) -> int | None:
        """The id of the classic kernel that AITER runs with no row. None picks the instance with no id, if any."""
        return None

    def default_kernel(
        self, problem: Problem, instances: Sequence[Instance], target: Target, dialect: Dialect
    ) -> Instance | None:
        wanted = ("ck", self.default_id(problem), None)
        return next((each for each in instances if (each.backend, each.kernel_id, each.vendor) == wanted), None)

    def details(self, instance: Instance) -> str:
        """A few words that tell the instance from others with the same tile."""
        return ""

    def summary(self, instance: Instance) -> str:
        words = "{}×{}×{} {}".format(*self.tile(instance)[:3], self.details(instance)).rstrip()
        if instance.is_new and self.tile_rules:  # one tile gives many that differ in these alone
            design = self.tile_rules.design(instance)
            return "{} {}×{} xdl{}".format(words, *design.waves, design.xdl)
        return words

    def reader_of(self, tree: AiterTree, target: Target) -> Reader:
        return self.reader(read_dialect(tree, self.table), target, self.instances(tree, target))

    def shipped(self, tree: AiterTree, target: Target) -> Shipped:
        return Shipped(self.reader_of(tree, target), tree, self.is_plausible)

    def catalog(self, tree: AiterTree, target: Target) -> Catalog:
        from engine.ops.ck.catalog import CkCatalog  # its estimator is slow to import

        return CkCatalog(self, tree, target)

    def own_builder(self, environment: Environment, report: Callable[[str], None]) -> Builder:
        from engine.ops.ck.build import CkBuilder

        return CkBuilder(self, environment, report)

    def own_build_unit(self, case: Case, candidate: Candidate) -> Hashable:
        return candidate.instance, case.problem.dtype


def cpp(*arguments: object) -> str:
    """Template arguments. A tuple is a `Sequence`, which the family's namespace must know."""

    def spelled(value: object) -> str:
        if isinstance(value, tuple):
            return f"Sequence<{cpp(*value)}>"
        return str(value).lower() if isinstance(value, bool) else str(value)

    return ",".join(map(spelled, arguments))


def beyond_2_gib(**sizes: float) -> str:
    """A reason to reject if any of these tensors' bytes reach 2 GiB. CK's own test overflows its 32-bit integers."""
    return next((f"{name} reaches CK's limit of 2 GiB" for name, size in sizes.items() if size >= 2**31), "")


def padded_past_2_gib(m: int, n: int, tile: Tile, backend: str = "ck") -> str:
    """A reason to reject if an output of 16-bit values passes 2 GiB once it is padded to whole tiles.

    CK drops a store to padding by adding 2³¹ to its offset. From 2 GiB on, that wraps round to the first rows.
    CK Tile does so only for padded columns: it leaves rows past the end to the buffer's range check.
    """
    rows, columns = m + -m % tile.m, n + -n % tile.n
    padded = columns != n or (rows != m and backend != "cktile")
    if padded and 2 * ((rows - 1) * n + columns) > 2**31:
        return "the output passes 2 GiB once it is padded to whole tiles, so CK would overwrite its first rows"
    return ""


def tile_flags(environment: Environment) -> tuple[str, ...]:
    """Flags for CK Tile. AITER's early inlining makes it a dozen times slower to compile; only a timing needs it."""
    return ("-mllvm -amdgpu-early-inline-all=false",) if environment.device == "emulator" else ()


def flatmm_call(kind: str, tiling: str, sizes: tuple[int, ...], environment: Environment) -> Call:
    return Call("flatmm", f"{kind}<Tiling<{tiling}>>", sizes, tile_flags(environment))


def per_axis(instance: Instance, name: str) -> tuple[int, int, int]:
    """A CK Tile parameter's values for M, N and K. `name` has {} for the axis."""
    m, n, k = (instance.params[name.format(axis)] for axis in "MNK")
    return m, n, k
