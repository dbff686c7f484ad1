"""The kernels that a sweep must time beside its own, so that the export can tell whether each row is a gain."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from engine.core.model import Displaced, Plan, Problem
from engine.tables.lookup import Lookup, Run
from engine.tables.public_op import is_foreign, kernel_mark, public_op, runs_at

T = TypeVar("T")


class Contest:
    """Finds the kernels that new rows for `problems` would displace. `lookup` has the user's rows."""

    def __init__(self, lookup: Lookup, problems: Sequence[Problem]) -> None:
        self._lookup, self._form = lookup, lookup.reader.form
        self._new = {self._form.kernel_key(problem, lookup.reader.dialect) for problem in problems}

    def displaced(self, plan: Plan) -> tuple[Displaced, ...]:
        """The kernels that AITER runs now at the problem's own size, and at each size that its row would capture.

        Each comes at the size furthest from the row's, which is where the row's kernel suits least.
        """
        problem, lookup = plan.problem, self._lookup
        self._add_shipped(plan)
        furthest = self._furthest(problem, self._captured(problem), lambda size: lookup.find(size).candidate)
        own = lookup.find(problem).candidate if plan.estimates else None
        others = (Displaced(size, runs) for (runs, _), size in furthest.items() if plan.estimates)
        return (*([Displaced(problem, own)] if own else []), *others)

    def with_public_op(self, plans: Sequence[Plan], function: str, captures: bool) -> list[Plan]:
        """The plans, with AITER's own op as the kernel to beat wherever it runs one that is not built here.

        Without `captures`, that is only at each problem's own size. The parts of a row come together.
        """
        for plan in plans:
            self._add_shipped(plan)
        return [self._with_public_op(plan, function, captures) if plan.estimates else plan for plan in plans]

    def _with_public_op(self, plan: Plan, function: str, captures: bool) -> Plan:
        problem = plan.problem
        captured = self._lookup.captured(problem, self._new) if captures else ()
        furthest = self._furthest(problem, captured, lambda size: kernel_mark(runs_at(self._lookup, size)))
        sizes = dict.fromkeys((problem, *furthest.values(), *self._further_sizes(plan)))
        foreign: dict[Problem, list[Run]] = {
            size: runs for size in sizes if is_foreign(runs := runs_at(self._lookup, size))
        }
        if not foreign:
            return plan
        candidate = public_op(function, list(foreign.values()))
        displaced = (*plan.displaced, *(Displaced(size, candidate) for size in foreign if captures))
        return replace(plan, baseline=candidate if problem in foreign else plan.baseline, displaced=displaced)

    def _furthest(
        self, problem: Problem, sizes: Iterable[Problem], kernel_at: Callable[[Problem], T | None]
    ) -> dict[tuple[T, bool], Problem]:
        """Of these rising sizes, the furthest from the problem's for each kernel, and for whether it lies above."""
        furthest: dict[tuple[T, bool], Problem] = {}
        for size in sizes:
            above = dict(size.sizes)[self._form.axis] > dict(problem.sizes)[self._form.axis]
            if (kernel := kernel_at(size)) and (above or (kernel, above) not in furthest):
                furthest[kernel, above] = size
        return furthest

    def _further_sizes(self, plan: Plan) -> Iterable[Problem]:
        """Other sizes at which the export judges the row, beside the furthest of each kernel."""
        return ()

    def _add_shipped(self, plan: Plan) -> None:
        self._lookup.add_below(row for row in plan.shipped if row.serves(self._lookup.reader.target))

    def _captured(self, problem: Problem) -> Iterable[Problem]:
        return self._lookup.captured(problem, self._new)
