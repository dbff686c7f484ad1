"""The tables of AITER's GEMMs. Python looks a call up to pick the back end and splitK, and C++ often does so again."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect, Trait
from engine.core.model import KernelChoice, Problem
from engine.tables.format import TableFormat
from engine.tables.schema import DTYPE_COLUMN, ShapeSchema
from engine.tables.source_probes import GemmSources, gemm_dialect


class GemmFormat(TableFormat):
    """The table of a GEMM op, with the routing to a back end that AITER's Python does."""

    tile_word = 3  # the word of a kernel's name that has its tile, counting from 0
    default_backend = "ck"  # when there is no row
    fallback_name = ""  # if that is not CK: the kernel that CK's module runs for a shape that it has no row for

    def __init__(self, name: str, header: str, schema: ShapeSchema, sources: GemmSources) -> None:
        super().__init__(name, header, schema)
        self.sources = sources

    def dialect_in(self, tree: AiterTree, header: tuple[str, ...]) -> Dialect:
        return gemm_dialect(tree, self.sources, self.schema.columns, header)

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        dialect = super().dialect_of(columns)
        if "libtype" not in columns or "libtype" not in self.header:
            return dialect
        routes = tuple(dict.fromkeys((*self.backends, "asm", "flydsl", "opus", "triton")))
        return replace(dialect, routes=routes, traits=(Trait.BUILDS_OWN_ROWS,))

    @property
    def routed_dtypes(self) -> Sequence[str]:
        """The dtypes whose calls go through the function that `sources` names. The first is the op's own."""
        return self.schema.dtypes[:1]

    def python_sizes(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        """The problems whose rows AITER's Python tries, in order."""
        return self.lookups(problem, dialect)

    def row_key(self, problem: Problem, dialect: Dialect) -> Hashable:
        return problem if DTYPE_COLUMN in dialect.key else problem.sizes

    def route(self, choice: KernelChoice, dialect: Dialect) -> tuple[str, str]:
        """The back end that Python hands the row's calls to, empty if it raises; and why, if it is not the row's."""
        backend, aiter = choice.backend, dialect.aiter
        if not dialect.routes:
            return "ck", "" if backend == "ck" else f"{aiter} has only classic CK for this op, and not {backend}"
        if backend not in dialect.routes:
            rejected = Trait.REJECTS_OTHER_LIBTYPES in dialect.traits
            return "" if rejected else "ck", f"{aiter} has no back end {backend!r} for this op"
        if not dialect.parses(choice):
            return "ck", f"{aiter} cannot parse the FlyDSL name {choice.name[:200]!r}"
        return backend, ""

    def row_error(self, choice: KernelChoice, dialect: Dialect) -> str:
        """Why a call that finds this row raises; empty if it does not."""
        backend, why = self.route(choice, dialect)
        with_a_tile = rf"([^_]*_){{{self.tile_word}}}[^_x]*(x\d+){{3}}(x|_|$)"
        if Trait.PARSES_NAMES in dialect.traits and not re.match(with_a_tile, choice.name):
            return f"{dialect.aiter} takes a tile from kernelName, and {choice.name[:200]!r} has none"
        return "" if backend else why

    def split_k_error(self, choice: KernelChoice) -> str:
        """Why the row's splitK makes the result wrong; empty if it does not."""
        return ""
