"""AITER's Triton a8w8 kernel, whose tuned configs are JSON. It runs on any GPU that Triton supports."""

from collections.abc import Callable, Hashable
from importlib import import_module
from importlib.util import find_spec

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Builder, Catalog, Environment
from engine.ops.gemm import SCHEMA, RowwiseGemm
from engine.tables.format import JsonFormat
from engine.tables.registry import A8W8
from engine.tables.tuned_csv import HEADER

_UNSTATED = {"num_warps": 4, "num_stages": 2}  # Triton's defaults on AMD, for a config from a file that leaves them out


class _A8w8Triton(RowwiseGemm):
    name = "a8w8-triton"
    title = "Triton a8w8 rowwise GEMM"
    archs = None
    table = JsonFormat("GEMM-A8W8", A8W8.name, HEADER, SCHEMA)

    def catalog(self, tree: AiterTree, target: Target) -> Catalog:
        from engine.ops.a8w8_triton.catalog import TritonCatalog  # numpy is slow to import

        return TritonCatalog(tree, target)

    def builder(self, environment: Environment, report: Callable[[str], None]) -> Builder:
        from engine.ops.a8w8_triton.build import TritonBuilder

        return TritonBuilder(environment, report)

    def warm_up(self) -> None:
        if find_spec("triton"):  # its first compile hashes all of its own library, which newer versions let us do now
            getattr(import_module("triton.runtime.cache"), "triton_key", lambda: None)()

    def tile(self, instance: Instance) -> Tile:
        params = {**_UNSTATED, **instance.params}
        threads = params["num_warps"] * (64 if "waves_per_eu" in params else 32)  # only AMD's configs have that
        m, n, k = (params[f"BLOCK_SIZE_{axis}"] for axis in "MNK")
        return Tile(m, n, k, threads, params["num_stages"])

    def summary(self, instance: Instance) -> str:
        words = "{BLOCK_SIZE_M}×{BLOCK_SIZE_N}×{BLOCK_SIZE_K}, {num_warps} warps, {num_stages} stages"
        return words.format_map({**_UNSTATED, **instance.params})

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        """A bucket also serves the M just below, for which Triton compiles a kernel that assumes no alignment."""
        m = problem.shape[0]
        return (Case(problem.resized(M=m - 1)),) if m > 1 and m % 16 == 0 else ()

    def build_unit(self, case: Case, candidate: Candidate) -> Hashable:
        return candidate, case  # the size of the grid is a compile-time constant


OP = _A8w8Triton()
