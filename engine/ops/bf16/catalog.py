"""Triton's configs and FlyDSL's kernels for a target, with what AITER's own table runs for each problem."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Estimate, Plan, Problem, TableRow, Target
from engine.core.space import JointSpace, Space
from engine.ops.bf16.hgemm_catalog import HgemmCatalog
from engine.ops.triton.catalog import TritonCatalog
from engine.tables.shipped import Shipped

if TYPE_CHECKING:
    from engine.ops.bf16.spec import Bf16


class Bf16Catalog(TritonCatalog):
    """A plan's baseline is often torch or FlyDSL. Its incumbent is the Triton config that AITER has for the problem."""

    def __init__(self, op: "Bf16", tree: AiterTree, target: Target) -> None:
        super().__init__(op, tree, target)
        self._reader = reader = op.reader_of(tree, target)
        reader.instances, self.table_dialect = self.instances, reader.dialect
        self._rows = Shipped(reader, tree)
        self._layers: dict[tuple[int, ...], list[TableRow]] = {}  # a JSON file serves all of one arch, N and K
        for row in self._rows.every_row:
            if row.gfx in (None, target.gfx):
                self._layers.setdefault(row.problem.shape[1:], []).append(row)
        self.flydsl = HgemmCatalog(op, tree, target, self._rows) if reader.has_flydsl else None
        self.instances = [*self.instances, *(self.flydsl.instances if self.flydsl else ())]

    def plans(self, problems: Sequence[Problem], split_k: bool) -> list[Plan]:
        plans = super().plans(problems, split_k)
        if self.flydsl:
            plans = list(map(self._with_flydsl, plans, self.flydsl.estimates(problems)))
        return [self._with_table(plan) for plan in plans]

    def wide_space(self, problem: Problem) -> Space:
        triton, flydsl = super().wide_space(problem), self.flydsl and self.flydsl.wide_space(problem)
        return JointSpace([triton, flydsl]) if flydsl else triton

    def _with_flydsl(self, plan: Plan, estimates: Sequence[Estimate]) -> Plan:
        if not (self.flydsl and estimates):
            return plan
        doubt = self.flydsl.caveat(plan.problem)
        caveat = f"for Triton, {plan.caveat}" + f"; for FlyDSL, {doubt}" * bool(doubt)
        ordered = sorted((*plan.estimates, *estimates), key=lambda each: each.us)
        return replace(plan, estimates=tuple(ordered), caveat=caveat)

    def _with_table(self, plan: Plan) -> Plan:
        problem = plan.problem
        if why := self._op.dtype_error(problem.dtype, self._target):
            return Plan(problem, (), caveat=why, rival=self._rows.rival(problem))
        return replace(
            plan,
            baseline=self._rows.lookup.find(problem).candidate,
            incumbent=self._reader.held(problem),
            rival=self._rows.rival(problem),
            shipped=tuple(self._layers.get(problem.shape[1:], ())),
        )
