"""The a8w8 candidates that one AITER tree offers on one target, with their estimates."""

from collections.abc import Sequence

import numpy as np

from engine.aiter import AiterTree
from engine.model import Candidate, Estimate, Plan, Problem, Target
from engine.ops.a8w8.instances import most_split_k, read_instances, refusal, tile
from engine.ops.base import Catalog
from engine.search.analytic import tile_time_us
from engine.tables.a8w8_table import ShippedTable, dialect_of, measured_rows


class A8w8Catalog(Catalog):
    def __init__(self, tree: AiterTree, target: Target) -> None:
        self.instances = read_instances(tree)
        self.dialect = dialect_of(tree)
        self._target = target
        self._shipped = ShippedTable(tree, target, self.instances)
        self._published = {
            (problem, candidate): us
            for card, problem, candidate, us in measured_rows(tree, self.instances)
            if (card.gfx, card.cu_num) == (target.gfx, target.cu_num)
        }

    def plans(self, problems: Sequence[Problem], split_k: bool) -> list[Plan]:
        return [self._plan(problem, split_k) for problem in problems]

    def _plan(self, problem: Problem, split_k: bool) -> Plan:
        candidates = [
            Candidate(instance, split)
            for instance in dict.fromkeys(self.instances)
            for split in range(1 + (most_split_k(problem, instance, self._target) if split_k else 0))
        ]
        m, n, k = problem.shape
        tiles = np.array([(*tile(each.instance), 1 << each.split_k) for each in candidates])
        estimates = [
            Estimate(candidate, us, self._published.get((problem, candidate)), refusal(problem, candidate))
            for candidate, us in zip(candidates, tile_time_us(self._target, m, n, k, *tiles.T).tolist(), strict=True)
        ]
        estimates.sort(key=lambda estimate: (bool(estimate.refusal), estimate.us))
        return Plan(problem, tuple(estimates), self._shipped.pick(problem))
