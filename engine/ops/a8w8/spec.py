"""CK's rowwise-scaled 8-bit GEMM, as AITER's `gemm_a8w8` calls it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.commands import PLAIN, Terms
from engine.model import Candidate, Case, Instance, Problem, Setup, Target
from engine.ops.a8w8.instances import tile
from engine.ops.base import Catalog, Incumbent
from engine.ops.gemm import RowwiseGemm
from engine.tables import a8w8_export
from engine.tables.a8w8_lookup import kernel_m
from engine.tables.a8w8_table import TABLE_NAME

if TYPE_CHECKING:
    from engine.aiter import AiterTree
    from engine.board import Board
    from engine.events import Exported


class A8w8(RowwiseGemm):
    name = "a8w8"
    title = "CK a8w8 rowwise GEMM"
    archs = ("gfx942", "gfx950")
    emulated = True
    has_split_k = True
    table_name = TABLE_NAME

    def catalog(self, tree: AiterTree, target: Target) -> Catalog:
        from engine.ops.a8w8.catalog import A8w8Catalog  # its estimator is slow to import

        return A8w8Catalog(tree, target)

    def summary(self, instance: Instance) -> str:
        params = instance.params
        return f"{'×'.join(map(str, tile(instance)))} {params['LOOP_SCHED'].lower()} v{params['PIPELINE_VERSION']}"

    def production_cases(self, problem: Problem, candidate: Candidate, bias: bool) -> tuple[Case, ...]:
        m = problem.sizes[0][1]
        nearby = (Case(problem.resized(M=m - 1)),) if m > 1 and kernel_m(m - 1) == m else ()
        return (*nearby, Case(problem, bias=True)) if bias and candidate.split_k else nearby

    def build_unit(self, case: Case, candidate: Candidate) -> Hashable:
        return candidate.instance, case.problem.dtype

    def check_table(self, path: Path) -> None:
        a8w8_export.check_table(path)

    def incumbents(
        self, path: Path, setup: Setup, instances: Sequence[Instance], problems: Sequence[Problem]
    ) -> Mapping[Problem, Incumbent]:
        return a8w8_export.table_incumbents(path, setup, instances, problems)

    def export(
        self, board: Board, problems: Sequence[Problem], path: Path, allow_estimates: bool, terms: Terms = PLAIN
    ) -> Exported:
        return a8w8_export.export_table(board, problems, path, allow_estimates, terms)


OP = A8w8()
