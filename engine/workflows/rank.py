"""Ranking each problem's candidates by estimate, with nothing compiled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from engine.compiler import kit
from engine.compiler.aiter_tree import open_tree
from engine.core.commands import Options
from engine.core.model import Estimate, Problem
from engine.ops import load_op
from engine.workflows.sweep_request import require_tiles


class Ranking:
    """Each problem with its best candidates, worked out as it is iterated over."""

    def __init__(self, problems: Sequence[Problem], options: Options, report: kit.Report) -> None:
        self.op = op = load_op(options.op)
        self.target = options.target or op.default_target
        op.require_target(self.target)
        require_tiles([op], replace(options, target=self.target))
        self._catalog = op.catalog(open_tree(options.aiter, options.ck, report), self.target)
        self._problems, self._top, self._split_k = problems, options.top, options.split_k or op.split_k_by_default
        self._tiled = set(self._catalog.add_tiles(options.tiles))
        self._unsupported: list[Problem] = []

    @property
    def caveat(self) -> str:
        more = self._catalog.plans(self._problems[:1], False)[0].caveat
        return f"Estimates for {self.target}; nothing was compiled or measured" + (f"; {more}" if more else "")

    def __iter__(self) -> Iterator[tuple[Problem, Sequence[Estimate]]]:
        self._unsupported.clear()
        most = 0 if self._tiled else self._top or 0
        for problem, ranked in self._catalog.ranking(self._problems, self._split_k, most):
            estimates = self._asked_for(ranked)[: self._top or None]
            if not estimates:
                self._unsupported.append(problem)
            yield problem, estimates

    def refusals(self) -> list[str]:
        """Once it has been iterated over: a line for each reason why a problem has no candidate."""
        causes: dict[str, list[Problem]] = {}
        for plan in self._catalog.plans(self._unsupported, False):
            why = self._asked_for(plan.estimates)[0].unsupported if plan.estimates else plan.caveat
            causes.setdefault(why, []).append(plan.problem)
        return [
            f"{first}: no instance supports it: {why}" + f" (and {len(others):,} more like it)" * bool(others)
            for why, (first, *others) in causes.items()
        ]

    def _asked_for(self, estimates: Sequence[Estimate]) -> Sequence[Estimate]:
        return [each for each in estimates if each.candidate.instance in self._tiled] if self._tiled else estimates
