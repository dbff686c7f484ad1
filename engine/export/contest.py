"""The kernels that a sweep must time beside its own, so that the export can tell whether each row is a gain."""

from collections.abc import Iterable, Sequence

from engine.core.model import Candidate, Displaced, Plan, Problem
from engine.tables.lookup import Lookup


class Contest:
    """Finds the kernels that new rows for `problems` would displace. `lookup` has the user's rows."""

    def __init__(self, lookup: Lookup, problems: Sequence[Problem]) -> None:
        self._lookup, self._form = lookup, lookup.reader.form
        self._new = {self._form.kernel_key(problem, lookup.reader.dialect) for problem in problems}

    def displaced(self, plan: Plan) -> tuple[Displaced, ...]:
        """The kernels that AITER runs now at the problem's own size, and at each size that its row would capture.

        Each comes at the size furthest from the row's, which is where the row's kernel suits least.
        """
        problem, lookup, axis = plan.problem, self._lookup, self._form.axis
        lookup.add_below(row for row in plan.shipped if row.serves(lookup.reader.target))
        furthest: dict[tuple[Candidate, bool], Problem] = {}
        for size in self._captured(problem):
            above = dict(size.sizes)[axis] > dict(problem.sizes)[axis]
            if (runs := lookup.find(size).candidate) and (above or (runs, above) not in furthest):
                furthest[runs, above] = size
        own = lookup.find(problem).candidate if plan.estimates else None
        others = (Displaced(size, runs) for (runs, _), size in furthest.items() if plan.estimates)
        return (*([Displaced(problem, own)] if own else []), *others)

    def _captured(self, problem: Problem) -> Iterable[Problem]:
        return self._lookup.captured(problem, self._new)
