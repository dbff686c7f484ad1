"""The current shape and candidate, which the lists, the plots and the inspector share."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal

from engine.core.events import Event
from engine.core.model import Candidate, Problem
from workbench.ui.inspector.baseline_lookup import BaselineLookup
from workbench.ui.inspector.code_store import CodeStore
from workbench.ui.panes import Panes
from workbench.ui.plots.chart import Point
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Palette
from workbench.ui.support import theme
from workbench.ui.support.tasks import IdleTask

_PAUSE_MS = 100  # between redraws while results stream in
_MOST_PINS = 5


class Selection(QObject):
    """Keeps the two tables, the plot and the inspector on the same shape and candidate."""

    commanded = Signal(object)
    chosen = Signal(object, object)  # a list of one Problem, and its Candidate or None for the best

    def __init__(self, panes: Panes, baselines: BaselineLookup) -> None:
        super().__init__(panes)
        shapes, results, plot, inspector = panes.shapes, panes.results, panes.plot, panes.inspector
        self.problem: Problem | None = None
        self._picked: Candidate | None = None  # None follows the row's own candidate
        self._shapes, self._results, self._plot, self._inspector = shapes, results, plot, inspector
        self._baselines = baselines
        self._pins: tuple[Candidate, ...] = ()
        self._kept_for: tuple[str, str] | None = None  # the op and the arch that the pins and the colours belong to
        self._palette = Palette()
        self._code = CodeStore(self)
        self._code.asked.connect(self.commanded)
        self._code.updated.connect(self.redraw)
        baselines.updated.connect(self.redraw)
        self._task = IdleTask(self, self._draw)
        shapes.table.picked.connect(self._go_to)
        results.table.picked.connect(self._go_to)
        results.table.chosen.connect(lambda *_: self._pick(None))
        results.model.modelReset.connect(self._keep)
        results.model.rowsInserted.connect(self._keep)
        plot.plot.picked.connect(self._point_at)
        plot.plot.activated.connect(self._choose_point)
        plot.plot.pinned.connect(lambda point: self._pin(point.candidate))
        inspector.pinned.connect(self._pin)
        inspector.chosen.connect(self._choose)
        self.redraw()

    def take(self, event: Event) -> None:
        self._code.take(event)

    def touch(self, problems: set[Problem]) -> None:
        self._plot.touch()
        if self.problem in problems and not self._task.pending:
            self._task.start(_PAUSE_MS)

    def redraw(self) -> None:
        self._task.start()

    def _keep(self) -> None:
        """Stay on the same shape when the lists are rebuilt, in its new dtype if need be."""
        model, problem = self._shapes.model, self.problem
        options: Sequence[Problem] = [problem, Problem(problem.sizes, model.dtype)] if problem else []
        self._go_to(next((each for each in (*options, *model.problems[:1]) if each in model.rows), None))

    def _go_to(self, problem: Problem | None) -> None:
        if problem != self.problem:
            self.problem, self._picked = problem, None
        if self._shapes.table.current_problem() != problem:
            self._shapes.table.go_to(problem)
        if self._results.table.current_problem() != problem:
            self._results.table.go_to(problem)
        self.redraw()

    def _pick(self, candidate: Candidate | None) -> None:
        self._picked = candidate
        self.redraw()

    def _point_at(self, point: Point | None) -> None:
        if point and point.problem:
            self._go_to(point.problem)
        self._pick(point.candidate if point else None)

    def _choose_point(self, point: Point) -> None:
        if point.candidate:
            self._point_at(point)
            self._choose(point.candidate)

    def _pin(self, candidate: Candidate | None) -> None:
        """Pin or unpin a candidate. Beyond the limit, the oldest pin is dropped."""
        if candidate:
            others = tuple(each for each in self._pins if each != candidate)
            self._pins = others if candidate in self._pins else (*others, candidate)[-_MOST_PINS:]
            self.redraw()

    def _choose(self, candidate: Candidate | None) -> None:
        if self.problem and (candidate is None or candidate.instance.kernel_id is not None):
            self._pick(None)
            self.chosen.emit([self.problem], candidate)

    def _draw(self) -> None:
        board, problem, focus = self._results.model.board, self.problem, None
        if board and problem and problem in board.plans:
            if (owner := (board.setup.op, board.setup.target.gfx)) != self._kept_for:
                self._kept_for, self._pins, self._palette = owner, (), Palette()
            candidate, shapes = self._picked or board.row(problem).candidate, self._shapes.model.problems
            self._palette.assign(each.instance for each in (board.row(problem).candidate, *self._pins) if each)
            focus = Focus(board, problem, candidate, self._pins, self._palette, theme.colors(), shapes, self._code.of)
        else:
            self._picked = None
        self._plot.follow(self._shapes.model.op)
        self._plot.show_focus(focus)
        run = self._baselines.run(problem) if problem else None
        self._inspector.show_focus(
            focus, f"{run.aiter[:1].upper()}{run.aiter[1:]} runs {run.kernel}: {run.why}" if run else ""
        )
