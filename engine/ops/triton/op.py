"""The base of the ops that tune one of AITER's Triton GEMMs, whose configs AITER reads from JSON."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from types import MappingProxyType
from typing import Any

from engine.compiler.aiter_tree import AiterTree
from engine.compiler.triton_package import triton_in_use, triton_is_here
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, DeviceKind, Instance, Problem, Setup, Target
from engine.core.text import counted
from engine.core.tiling import Tile
from engine.ops.base import Bucket, Builder, Catalog, Environment, Layout, Op
from engine.ops.shrinking import small_gemm
from engine.ops.triton.configs import FIRST_WIDE_ID, combination_of
from engine.tables.triton_dialect import TritonFamily, dialect_of, unusual

_UNSTATED = {"num_warps": 4, "num_stages": 2}  # Triton's defaults on AMD, for a config from a file that leaves them out
_WORDS = {"NUM_KSPLIT": "split ", "GROUP_SIZE_M": "group ", "waves_per_eu": "eu ", "matrix_instr_nonkdim": "mfma "}


class TritonOp(Op):
    """A family names its files in AITER, lays out its operands and calls AITER's wrapper. The rest is shared."""

    archs: tuple[str, ...] | None = None
    has_wide_space = True
    build_seconds: Mapping[DeviceKind, float] = MappingProxyType({"emulator": 2.5, "gpu": 2.0})
    family: TritonFamily
    gluon_archs: tuple[str, ...] = ()  # where the wrapper runs a Gluon kernel instead, which has other parameters
    tile_ks: tuple[int, ...] = (32, 64, 128, 256, 512)  # the values of BLOCK_SIZE_K that the kernel takes

    @abstractmethod
    def buffers(self, case: Case, target: Target) -> Sequence[Layout]:
        """The output, and then the inputs in the order of the runner's `Dataset`."""

    @abstractmethod
    def call(self, wrapper: Any, buffers: Sequence[Any], config: dict[str, Any]) -> None:
        """Call AITER's wrapper, a module, on these buffers, which are tensors or stubs."""

    def lookup_sizes(self, problem: Problem) -> tuple[int, ...]:
        """The arguments that the wrapper gives its `_get_config`."""
        return problem.shape[-3:]

    def rejects(self, problem: Problem) -> str:
        """Why the kernel takes this problem with no config; empty if it may."""
        return ""

    def runs_on(self, target: Target) -> bool:
        return super().runs_on(target) and target.gfx not in self.gluon_archs

    def require_target(self, target: Target) -> None:
        if target.gfx in self.gluon_archs:
            raise UserError(f"{self.name} does not run on {target}, where AITER has a Gluon kernel in its place")
        super().require_target(target)

    def bucket(self, setup: Setup, problem: Problem) -> Bucket:
        dialect, m = dialect_of(setup), dict(problem.sizes)["M"]
        low, top = dialect.ends(dialect.size_of(problem))
        by_m = dialect.stem and top and dialect.size_of(problem) == m
        ends = tuple(problem.resized(M=end) for end in dict.fromkeys((low, top or m)) if by_m and end != m)
        return Bucket((dialect.file_name(problem), low), ends)

    def with_id(self, target: Target, instance: Instance) -> Instance:
        combination = combination_of(target, self.tile_ks, instance.params) if instance.kernel_id is None else None
        return instance if combination is None else replace(instance, kernel_id=FIRST_WIDE_ID + combination)

    def catalog(self, tree: AiterTree, target: Target) -> Catalog:
        from engine.ops.triton.catalog import TritonCatalog  # numpy is slow to import

        return TritonCatalog(self, tree, target)

    def own_builder(self, environment: Environment, report: Callable[[str], None]) -> Builder:
        from engine.ops.triton.build import TritonBuilder

        return TritonBuilder(self, environment, report)

    def warm_up(self) -> None:
        if triton_is_here():  # its first compile hashes all of its own library, which newer versions let us do now
            triton_in_use()
            getattr(import_module("triton.runtime.cache"), "triton_key", lambda: None)()

    def tile(self, instance: Instance) -> Tile:
        params = _stated(instance)
        threads = params["num_warps"] * (64 if "waves_per_eu" in params else 32)  # only AMD's configs have that
        m, n, k = (params[f"BLOCK_SIZE_{axis}"] for axis in "MNK")
        return Tile(m, n, k, threads, params["num_stages"])

    def summary(self, instance: Instance) -> str:
        params = _stated(instance)
        tile = "{BLOCK_SIZE_M}×{BLOCK_SIZE_N}×{BLOCK_SIZE_K}".format_map(params)
        words = [tile, counted(params["num_warps"], "warp"), counted(params["num_stages"], "stage")]
        return ", ".join([*words, *(f"{_WORDS.get(key, '')}{value}" for key, value in unusual(params).items())])

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        """A bucket also serves the M just below, for which Triton compiles a kernel that assumes no alignment."""
        m = dict(problem.sizes)["M"]
        return (Case(problem.resized(M=m - 1)),) if m > 1 and m % 16 == 0 else ()

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        """Each split keeps enough steps of K for its pipeline, and M its remainder by 16, which Triton compiles in."""
        tile, splits = self.tile(candidate.instance), candidate.instance.params.get("NUM_KSPLIT") or 1
        return small_gemm(problem, tile._replace(m=max(tile.m, 16), k=tile.k * splits), 0, unrolled=1)

    def own_build_unit(self, case: Case, candidate: Candidate) -> Hashable:
        return candidate, case  # the size of the grid is a compile-time constant


def _stated(instance: Instance) -> Mapping[str, Any]:
    return {**_UNSTATED, **instance.params}
