"""Edits of the rows and of the shapes list, with undo."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from engine.core.commands import Edit, Remeasure
from engine.core.errors import UserError
from engine.core.events import Edited, Event, Failed
from engine.core.model import Candidate, Problem
from engine.core.text import counted
from engine.search.min_kernels import MinKernels, min_kernels
from engine.session.leaderboard import Leaderboard
from workbench.ui.feed import EventFeed
from workbench.ui.results.model import ResultsModel
from workbench.ui.shapes.panel import ShapesPanel
from workbench.ui.shapes.shape_list import ShapeList
from workbench.ui.support.tasks import IdleTask, Steps

_MOST_STEPS = 200
Decide = Callable[[Leaderboard, Edited], Edited]  # from a row's current edit to its new one


class _Step(QUndoCommand):
    """One entry of the undo stack. Its edit has already been made when it is pushed."""

    def __init__(self, text: str, undo: Callable[[], None], redo: Callable[[], None]) -> None:
        super().__init__(text.replace("&", "&&"))
        self._undo, self._redo, self._fresh = undo, redo, True

    def undo(self) -> None:
        self._undo()

    def redo(self) -> None:
        if not self._fresh:
            self._redo()
        self._fresh = False


class Editor(QObject):
    """Turns the user's edits into `Edit` commands for the engine, and keeps the undo stack."""

    commanded = Signal(object, str)  # a Command, and what it does in words
    noted = Signal(str)  # for the status bar
    message = Signal(str, str)  # a tone and a message

    def __init__(self, results: ResultsModel, shapes: ShapesPanel, feed: EventFeed, parent: QObject) -> None:
        super().__init__(parent)
        self.stack = QUndoStack(self, undoLimit=_MOST_STEPS)
        self.task = IdleTask(self)
        self._results, self._shapes, self._feed = results, shapes, feed
        self._sent: dict[Problem, list[Edited]] = {}  # which the board does not show yet
        shapes.edited.connect(self._note_shapes)
        feed.arrived.connect(self._on_event)

    def forget(self) -> None:
        """Clear the undo history, as the results that it applies to are no longer shown."""
        self.stack.clear()
        self.task.stop()
        self._sent = {}

    def choose(self, problems: Sequence[Problem], candidate: Candidate | None) -> None:
        """Give these rows a candidate, or the best one for None. Of several rows, those that it does not fit stay."""
        single = len(problems) == 1

        def decide(board: Leaderboard, old: Edited) -> Edited:
            if candidate and not single:
                fitting = (each for each in board.plans[old.problem].estimates if not each.unsupported)
                if not any(each.candidate.instance == candidate.instance for each in fitting):
                    return old
            return Edited(old.problem, candidate, old.left_out)

        text = f"choose instance {candidate} for {{}}" if candidate else "unlock {}"
        self.task.run(self._edit(text, problems, decide, resend=single))

    def lock(self, problems: Sequence[Problem]) -> None:
        def decide(board: Leaderboard, old: Edited) -> Edited:
            return Edited(old.problem, old.candidate or board.row(old.problem).candidate, old.left_out)

        self.task.run(self._edit("lock {}", problems, decide))

    def leave_out(self, problems: Sequence[Problem], left_out: bool) -> None:
        text = "leave out {}" if left_out else "put back {}"
        table = self._shapes.model.op.table
        if problems and len(table.parts(problems[0])) > 1:  # they are exported together or not at all
            problems = list(dict.fromkeys(part for each in problems for part in table.parts(each)))
        self.task.run(self._edit(text, problems, lambda _, old: Edited(old.problem, old.candidate, left_out)))

    def remeasure(self, problems: Sequence[Problem]) -> None:
        """Time these rows again. It cannot be undone, since results are only ever added."""

        def steps(board: Leaderboard) -> Steps[None]:
            chosen = []
            for problem in problems:
                if problem in board.plans and board.row(problem).candidate:
                    chosen.append(problem)
                yield None
            if chosen:
                self.commanded.emit(Remeasure(tuple(chosen)), "")

        if board := self._results.board:
            self.task.run(steps(board))

    def take_fewest(self, can_check: bool) -> None:
        """Minimise the number of distinct kernels over the rows that are shown, which are those of an export."""
        problems = self._results.problems.copy()

        def steps(board: Leaderboard) -> Steps[None]:
            held = self._feed.hold()

            def search() -> MinKernels:
                with held:
                    return min_kernels(board, problems, can_check)

            try:
                found = yield search
            except UserError as error:
                self.message.emit("error", str(error))
                return
            if changes := found.changes:
                text = "use the fewest kernels for {}"
                yield from self._edit(text, changes, lambda _, old: replace(old, candidate=changes[old.problem]))
                self.message.emit("good", f"{found}. Those rows are now locked; Undo brings the old ones back.")
            else:
                estimated = " Estimates have no noise, so they tie only when equal."
                self.message.emit("plain", f"{found}.{estimated * (board.setup.source == 'estimated')}")

        if board := self._results.board:
            self.task.run(steps(board))

    def _edit(self, text: str, problems: Iterable[Problem], decide: Decide, resend: bool = False) -> Steps[None]:
        """With `resend`, the engine also gets an edit that changes nothing, since the row may still lack a check."""
        board = self._results.board
        before: dict[Problem, Edited] = {}
        after = []
        for problem in problems:
            if board and problem in board.plans:
                if (new := decide(board, old := self._current_edit(board, problem))) != old:
                    after.append(new)
                    # An edit also affects the rows that share this one's kernel.
                    before.update((each, self._current_edit(board, each)) for each in board.group(problem))
                    before[problem] = before.pop(problem)
                elif resend:
                    self._send((old,), "")
            yield None
        if after:
            words = text.replace("{}", counted(len(after), "row"))
            redo = partial(self._send, tuple(after), words)
            self.stack.push(_Step(words, partial(self._send, tuple(before.values()), f"undo {words}"), redo))
            redo()

    def _current_edit(self, board: Leaderboard, problem: Problem) -> Edited:
        if sent := self._sent.get(problem):
            return sent[-1]
        row = board.row(problem)
        return Edited(problem, row.candidate if row.by_hand else None, row.left_out)

    def _send(self, edits: tuple[Edited, ...], words: str) -> None:
        for edit in edits:
            self._sent.setdefault(edit.problem, []).append(edit)
        self.commanded.emit(Edit(edits), words)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Edited) and (later := self._sent.pop(event.problem, [])[1:]):
            self._sent[event.problem] = later
        elif isinstance(event, Failed):
            self._sent = {}

    def _note_shapes(self, text: str, before: ShapeList, after: ShapeList) -> None:
        self.stack.push(_Step(text, partial(self._shapes.restore, before), partial(self._shapes.restore, after)))
