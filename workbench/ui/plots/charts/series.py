"""What a line, a column or a colour stands for in the plots of many shapes: an instance, or all those with one tile."""

import math
from collections.abc import Iterable

from engine.core.model import Instance, Problem
from engine.ops.triton.configs import FIRST_WIDE_ID
from engine.session.leaderboard import Leaderboard
from workbench.ui.plots.charts.labels import tile_labels
from workbench.ui.plots.focus import Focus
from workbench.ui.support.candidates import CandidateView, leaders, view_of


class ByInstance:
    """Each instance is a series."""

    by_tile = False

    def __init__(self, board: Leaderboard) -> None:
        self._board = board

    def of(self, instance: Instance) -> Instance:
        """The instance that stands for its series."""
        return instance

    def labels(self, shown: Iterable[Instance]) -> dict[Instance, str]:
        return tile_labels(self._board.op, shown)

    def order(self, series: Instance) -> tuple[int, ...]:
        """By tile size."""
        return (*self._board.op.tile(series)[:3], series.kernel_id or 0)

    def leaders(self, problem: Problem) -> dict[Instance, CandidateView]:
        """Each series' best candidate on this problem."""
        return leaders(self._board, problem)


class ByTile(ByInstance):
    """Each tile's M×N is a series, since the wide searches of two shapes try few of the same instances."""

    by_tile = True

    def of(self, instance: Instance) -> Instance:
        m, n, *_ = self._board.op.tile(instance)
        return Instance({"tile": (m, n)}, None, f"{m}×{n}")

    def labels(self, shown: Iterable[Instance]) -> dict[Instance, str]:
        return {series: series.name for series in shown}

    def order(self, series: Instance) -> tuple[int, ...]:
        return tuple(series.params["tile"])

    def leaders(self, problem: Problem) -> dict[Instance, CandidateView]:
        """The row's choice leads its tile. Any other tile has its fastest sound candidate, or else a failure."""
        chosen, found = self._board.row(problem).candidate, dict[Instance, CandidateView]()
        for each in sorted(super().leaders(problem).values(), key=lambda v: (bool(v.trouble), v.ranked_us or math.inf)):
            found.setdefault(self.of(each.candidate.instance), each)
        return found | ({self.of(chosen.instance): view_of(self._board, problem, chosen)} if chosen else {})


def series_for(focus: Focus) -> ByInstance:
    return (ByTile if is_wide(focus) else ByInstance)(focus.board)


def is_wide(focus: Focus) -> bool:
    """Whether the candidates come from a wide space. Two of its shapes then share few instances."""
    board = focus.board
    if board.plans[focus.problem].search != "none":
        return True
    ids = (each.instance.kernel_id or 0 for each in board.results(focus.problem))  # of an earlier sweep too
    return board.op.has_wide_space and max(ids, default=0) >= FIRST_WIDE_ID
