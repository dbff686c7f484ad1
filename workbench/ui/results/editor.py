"""Every edit of the rows and of the shapes, kept so that it can be undone."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from engine.board import Board
from engine.commands import Choose, Edit, LeaveOut, Remeasure
from engine.events import Edited, Event, Failed
from engine.model import Candidate, Problem
from engine.search.fewest import Fewest, fewest_kernels
from workbench.ui.feed import Feed
from workbench.ui.results.model import ResultsModel
from workbench.ui.shapes.panel import ShapesPanel
from workbench.ui.shapes.shape_list import Listed
from workbench.ui.support.background import Background
from workbench.ui.support.slices import Slices, Steps
from workbench.ui.support.text import count

_MOST_STEPS = 200
Decide = Callable[[Board, Edited], Edited]  # from a row's standing decision to its new one


class _Step(QUndoCommand):
    """It has been done by the time that it is pushed."""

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
    commanded = Signal(object, str)  # a Command, and what it does in words
    noted = Signal(str)  # for the status bar
    told = Signal(str, str)  # a tone and a message

    def __init__(self, results: ResultsModel, shapes: ShapesPanel, feed: Feed, parent: QObject) -> None:
        super().__init__(parent)
        self.stack = QUndoStack(self, undoLimit=_MOST_STEPS)
        self.slices = Slices(self)
        self._results, self._shapes, self._feed = results, shapes, feed
        self._background = Background(self)
        self._sent: dict[Problem, list[Edited]] = {}  # which the board does not show yet
        shapes.edited.connect(self._note_shapes)
        feed.arrived.connect(self._hear)

    @property
    def working(self) -> bool:
        return bool(self.slices.jobs or self._sent or self._feed.held)

    def forget(self) -> None:
        """The results that the edits were made to are no longer shown."""
        self.stack.clear()
        self.slices.stop()
        self._sent = {}

    def take(self, command: Choose | LeaveOut) -> None:
        """An edit of one row."""
        if isinstance(command, LeaveOut):
            self.leave_out([command.problem], command.left_out, command)
        else:
            self.choose([command.problem], command.candidate, command)

    def choose(self, problems: Sequence[Problem], candidate: Candidate | None, command: Choose | None = None) -> None:
        """Of several rows, those that the instance is not meant for stay as they are."""

        def decide(board: Board, old: Edited) -> Edited:
            if candidate and not command:
                fitting = (each for each in board.plans[old.problem].estimates if not each.refusal)
                if not any(each.candidate.instance == candidate.instance for each in fitting):
                    return old
            return Edited(old.problem, candidate, old.left_out)

        self._edit(f"choose instance {candidate} for {{}}" if candidate else "unlock {}", problems, decide, command)

    def lock(self, problems: Sequence[Problem]) -> None:
        def decide(board: Board, old: Edited) -> Edited:
            return Edited(old.problem, old.candidate or board.row(old.problem).candidate, old.left_out)

        self._edit("lock {}", problems, decide)

    def leave_out(self, problems: Sequence[Problem], left_out: bool, command: LeaveOut | None = None) -> None:
        text = "leave out {}" if left_out else "put back {}"
        table = self._shapes.model.op.table
        if problems and len(table.parts(problems[0])) > 1:  # they are exported together or not at all
            problems, command = list(dict.fromkeys(part for each in problems for part in table.parts(each))), None
        self._edit(text, problems, lambda _, old: Edited(old.problem, old.candidate, left_out), command)

    def remeasure(self, problems: Sequence[Problem]) -> None:
        """Not an edit: results are only ever added."""

        def steps(board: Board) -> Steps:
            chosen = []
            for problem in problems:
                if problem in board.plans and board.row(problem).candidate:
                    chosen.append(problem)
                yield
            if chosen:
                self.commanded.emit(Remeasure(tuple(chosen)), "")

        if board := self._results.board:
            self.slices.run(steps(board))

    def take_fewest(self, can_check: bool) -> None:
        """Over the rows that are shown, which are those of an export."""
        board, problems = self._results.board, self._results.problems.copy()
        if board is None:
            return
        held = self._feed.hold()

        def work() -> Fewest:
            with held:
                return fewest_kernels(board, problems, can_check)

        def done(found: Fewest) -> None:
            if board is not self._results.board:
                return
            changes = found.changes
            text = "take the fewest kernels for {}"
            self._edit(text, list(changes), lambda _, old: Edited(old.problem, changes[old.problem], old.left_out))
            if changes:
                self.slices.run(self._tell(f"{found}. Those rows are now locked; Undo brings the old ones back."))
            else:
                estimated = " Estimates have no noise, so they tie only when equal."
                self.told.emit("plain", f"{found}.{estimated * (board.setup.source == 'estimated')}")

        self._background.run(work, done, lambda error: self.told.emit("error", str(error)))

    def _edit(
        self, text: str, problems: Iterable[Problem], decide: Decide, command: Choose | LeaveOut | None = None
    ) -> None:
        def steps(board: Board) -> Steps:
            before: dict[Problem, Edited] = {}
            after = []
            for problem in problems:
                if problem in board.plans and (new := decide(board, old := self._standing(board, problem))) != old:
                    after.append(new)
                    # An edit also bears on the rows that share this one's kernel.
                    before.update((each, self._standing(board, each)) for each in board.group(problem))
                    before[problem] = before.pop(problem)
                yield
            words = text.replace("{}", count(len(after), "row"))
            if after:
                undo = partial(self._send, tuple(before.values()), f"undo {words}")
                self.stack.push(_Step(words, undo, partial(self._send, tuple(after), words)))
                self._send(tuple(after), words, command)
            elif isinstance(command, Choose):  # the row may still lack a check
                self.commanded.emit(command, "")

        if board := self._results.board:
            self.slices.run(steps(board))

    def _tell(self, message: str) -> Steps:
        """After the edit in hand, which clears what was told before."""
        self.told.emit("good", message)
        yield

    def _standing(self, board: Board, problem: Problem) -> Edited:
        if sent := self._sent.get(problem):
            return sent[-1]
        row = board.row(problem)
        return Edited(problem, row.candidate if row.by_hand else None, row.left_out)

    def _send(self, edits: tuple[Edited, ...], words: str, command: Choose | LeaveOut | None = None) -> None:
        for edit in edits:
            self._sent.setdefault(edit.problem, []).append(edit)
        self.commanded.emit(command or Edit(edits), words)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Edited) and (later := self._sent.pop(event.problem, [])[1:]):
            self._sent[event.problem] = later
        elif isinstance(event, Failed):
            self._sent = {}

    def _note_shapes(self, text: str, before: Listed, after: Listed) -> None:
        self.stack.push(_Step(text, partial(self._shapes.restore, before), partial(self._shapes.restore, after)))
