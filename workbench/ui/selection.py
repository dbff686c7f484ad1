"""The current shape and candidate, which the table, the plots and the inspector share."""

from PySide6.QtCore import QObject, Signal

from engine.core.events import Event
from engine.core.model import Candidate, Problem
from engine.core.workload import Audited
from engine.ops import load_op
from workbench.ui.inspector.baseline_lookup import BaselineLookup
from workbench.ui.inspector.code_store import CodeStore
from workbench.ui.panes import Panes
from workbench.ui.plots.chart import Point
from workbench.ui.plots.charts.workload import WorkloadFocus
from workbench.ui.plots.focus import Focus
from workbench.ui.plots.marks import Palette
from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.input import ShapesInput
from workbench.ui.shapes.line import Line
from workbench.ui.support import theme
from workbench.ui.support.tasks import IdleTask

_PAUSE_MS = 100  # between redraws while results stream in
_MOST_PINS = 5


class Selection(QObject):
    """Keeps the table, the plot and the inspector on the same shape and candidate."""

    commanded = Signal(object)
    chosen = Signal(object, object)  # a list of one Line, and its Candidate or None for the best

    def __init__(self, panes: Panes, shapes: ShapesInput, selectors: Selectors, baselines: BaselineLookup) -> None:
        super().__init__(panes)
        results, plot, inspector = panes.results, panes.plot, panes.inspector
        self.problem: Problem | None = None
        self._line: Line | None = None  # the table's current one. A heading stands for one line of its group.
        self._op, self._selectors = "", selectors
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
        shapes.added.connect(lambda line, _: self._reveal(line))
        results.table.picked.connect(self._go_to)
        results.table.chosen.connect(lambda *_: self.pick(None))
        results.model.modelReset.connect(self._keep)
        results.model.rowsInserted.connect(self._keep)
        results.model.updated.connect(self._follow_group)
        plot.plot.picked.connect(self._point_at)
        plot.plot.activated.connect(self._choose_point)
        plot.plot.pinned.connect(lambda point: self._pin(point.candidate))
        plot.page.layers.picked.connect(lambda row: self._go_to_layer(row.entries[0]))
        inspector.pinned.connect(self._pin)
        inspector.chosen.connect(self._choose)
        self.redraw()

    def take(self, event: Event) -> None:
        self._code.take(event)

    def touch(self, op: str, problems: set[Problem]) -> None:
        self._plot.touch()
        if op == self._op and self.problem in problems and not self._task.pending:
            self._task.start(_PAUSE_MS)

    def redraw(self) -> None:
        self._task.start()

    def _keep(self) -> None:
        """Stay on the same shape when the rows are rebuilt, in its new dtype if need be."""
        model, line, shapes = self._results.model, self._line, self._shapes.model
        if line and line.problems and not shapes.workload and model.whole(line) not in model.listed.places:
            line = Line(shapes.op.name, line.problems)
            if line not in model.listed.places:
                line = Line(line.op, tuple(Problem(each.sizes, shapes.dtype) for each in line.problems))
        if line and not line.is_heading and model.whole(line) not in model.listed.places:
            line = None
        if line and line.is_heading and line not in model.rows and (model.lines or not shapes.workload):
            line = None
        if line and shapes.workload and model.lines and line not in model.rows and model.whole(line) not in model.shown:
            line = None  # it has been filtered out
        self._go_to(line or next(iter(model.lines), None))

    def _reveal(self, line: Line) -> None:
        self._results.model.reveal(line)
        self._go_to(line)

    def _go_to_layer(self, audited: Audited) -> None:
        workload, model = self._shapes.model.workload, self._results.model
        if workload and (line := workload.line_of(audited)):
            self._reveal(model.parent_of(line) or line)

    def _go_to(self, line: Line | None) -> None:
        self._line = line
        if not (line and line.is_heading):
            self._show(line)
        if self._results.table.current_line() != line:
            self._results.table.select(line)
        self._follow_group()
        self.redraw()

    def _follow_group(self) -> None:
        """A heading shows a shape of its group: the first that has been swept, if any has."""
        model = self._results.model
        if self._line and self._line.is_heading:
            members = list(model.members([self._line]))
            self._show(next(filter(model.is_swept, members), members[0] if members else None))

    def _show(self, line: Line | None) -> None:
        op, problem = (line.op, line.problems[0]) if line and line.problems else ("", None)
        if (op, problem) != (self._op, self.problem):
            self._op, self.problem, self._picked = op, problem, None
            if op:
                self._selectors.follow(op)
            self.redraw()

    def pick(self, candidate: Candidate | None) -> None:
        """Inspect this candidate of the current shape, or for None the row's own."""
        self._picked = candidate
        self.redraw()

    def _point_at(self, point: Point | None) -> None:
        if point and point.problem and point.problem != self.problem:
            part, model = Line(self._op, (point.problem,)), self._results.model
            whole = model.whole(part)
            self._reveal(whole if whole.problems[0] == point.problem and part not in model.rows else part)
        self.pick(point.candidate if point else None)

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
            self.pick(None)
            self.chosen.emit([Line(self._op, (self.problem,))], candidate)

    def _workload_focus(self) -> WorkloadFocus | None:
        model, workload = self._results.model, self._shapes.model.workload
        if not (workload and workload.lines):
            return None
        line = next(model.members([self._line]), None) if self._line else None
        current = workload.audits.get(model.whole(line)) if line else None
        return WorkloadFocus(workload.workload.name, workload.audited, model.boards, current)

    def _draw(self) -> None:
        board, problem, focus = self._results.model.boards.get(self._op), self.problem, None
        shapes = self._shapes.model
        listed = shapes.workload.lists.get(self._op, shapes.shape_list) if shapes.workload else shapes.shape_list
        op = load_op(self._op) if self._op else listed.op
        if board and problem and problem in board.plans:
            if (owner := (board.setup.op, board.setup.target.gfx)) != self._kept_for:
                self._kept_for, self._pins, self._palette = owner, (), Palette()
            candidate = self._picked or board.row(problem).candidate
            self._palette.assign(each.instance for each in (board.row(problem).candidate, *self._pins) if each)
            colors = theme.colors()
            focus = Focus(board, problem, candidate, self._pins, self._palette, colors, listed.problems, self._code.of)
        else:
            self._picked = None
        self._plot.show_workload(self._workload_focus())
        self._plot.follow(op)
        self._plot.show_focus(focus)
        run = self._baselines.run(op, problem) if problem else None
        self._inspector.show_focus(
            focus, f"{run.aiter[:1].upper()}{run.aiter[1:]} runs {run.kernel}: {run.why}" if run else ""
        )
