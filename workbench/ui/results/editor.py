"""Edits of the rows and of the shapes list, with undo."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from engine.core.commands import Edit, Remeasure
from engine.core.errors import UserError
from engine.core.events import Edited, Event, Failed, Refused
from engine.core.model import Candidate, Problem
from engine.core.text import counted
from engine.search.min_kernels import MinKernels, min_kernels
from engine.session.leaderboard import Leaderboard
from workbench.ui.feed import EventFeed
from workbench.ui.results.model import ResultsModel
from workbench.ui.shapes.input import ShapesInput
from workbench.ui.shapes.line import Line
from workbench.ui.shapes.model import Listing
from workbench.ui.support.tasks import IdleTask, Steps

_MOST_STEPS = 200
Edits = tuple[Edited, ...]
Decide = Callable[[Leaderboard, Edited], Edited]  # from a row's current edit to its new one


class _Step(QUndoCommand):
    """One entry of the undo stack. Its edit has already been made when it is pushed."""

    def __init__(self, text: str, undo: Callable[[], None], redo: Callable[[], None]) -> None:
        super().__init__(text.replace("&", "&&"))
        self._undo, self._redo = undo, redo
        self.done_already = True  # so the next redo does nothing

    def undo(self) -> None:
        self._undo()

    def redo(self) -> None:
        if not self.done_already:
            self._redo()
        self.done_already = False


class _RowStep(_Step):
    """An entry for edits of rows, which the engine may refuse."""

    def __init__(self, text: str, before: Edits, after: Edits, send: Callable[[Edits, str], None]) -> None:
        super().__init__(text, partial(send, before, f"undo {text}"), partial(send, after, text))
        self.before, self.after = before, after


class Editor(QObject):
    """Turns the user's edits into `Edit` commands for the engine, and keeps the undo stack."""

    commanded = Signal(object, str)  # a Command, and what it does in words
    noted = Signal(str)  # for the status bar
    message = Signal(str, str)  # a tone and a message

    def __init__(self, results: ResultsModel, shapes: ShapesInput, feed: EventFeed, parent: QObject) -> None:
        super().__init__(parent)
        self.stack = QUndoStack(self, undoLimit=_MOST_STEPS)
        self.task = IdleTask(self)
        self._results, self._shapes, self._feed = results, shapes, feed
        self._sent: dict[tuple[str, Problem], list[Edited]] = {}  # which the boards do not show yet
        shapes.edited.connect(self._note_shapes)
        self.stack.indexChanged.connect(self._drop_obsolete, Qt.ConnectionType.QueuedConnection)
        feed.arrived.connect(self._on_event)

    def forget(self) -> None:
        """Clear the undo history, as the results that it applies to are no longer shown."""
        self.stack.clear()
        self.task.stop()
        self._sent = {}

    def choose(self, lines: Sequence[Line], candidate: Candidate | None) -> None:
        """Give these rows a candidate, or the best one for None. Of several rows, those that it does not fit stay."""
        single = len(lines) == 1 and len(lines[0].problems) == 1

        def decide(board: Leaderboard, old: Edited) -> Edited:
            if candidate and not single:
                fitting = (each for each in board.plans[old.problem].estimates if not each.unsupported)
                if not any(each.candidate.instance == candidate.instance for each in fitting):
                    return old
            return Edited(old.problem, candidate, old.left_out)

        text = f"choose instance {candidate} for {{}}" if candidate else "unlock {}"
        self.task.run(self._edit(text, lines, decide, resend=single))

    def lock(self, lines: Sequence[Line]) -> None:
        def decide(board: Leaderboard, old: Edited) -> Edited:
            return Edited(old.problem, old.candidate or board.row(old.problem).candidate, old.left_out)

        self.task.run(self._edit("lock {}", lines, decide))

    def leave_out(self, lines: Sequence[Line], left_out: bool) -> None:
        """The parts of a row are exported together or not at all."""
        text, wholes = "leave out {}" if left_out else "put back {}", map(self._results.whole, lines)
        self.task.run(self._edit(text, wholes, lambda _, old: Edited(old.problem, old.candidate, left_out)))

    def remeasure(self, lines: Sequence[Line]) -> None:
        """Time these rows again. It cannot be undone, since results are only ever added."""

        def steps() -> Steps[None]:
            chosen: dict[str, dict[Problem, None]] = {}
            for line in lines:
                for row in self._results.chosen_rows(line):
                    if row.candidate:
                        chosen.setdefault(line.op, {})[row.problem] = None
                yield None
            for op, problems in chosen.items():
                self.commanded.emit(Remeasure(tuple(problems), op), "")

        self.task.run(steps())

    def take_fewest(self, can_check: bool) -> None:
        """Minimise the number of each op's distinct kernels over the rows that are shown."""
        lines, boards = list(self._results.shown), self._results.boards

        def search(held: AbstractContextManager[object]) -> dict[str, MinKernels]:
            with held:
                own = {op: [each for line in lines if line.op == op for each in line.problems] for op in boards}
                return {op: min_kernels(boards[op], problems, can_check) for op, problems in own.items() if problems}

        def decide(board: Leaderboard, old: Edited) -> Edited:
            return replace(old, candidate=found[board.setup.op].changes[old.problem])

        def steps() -> Steps[None]:
            try:
                found.update((yield partial(search, self._feed.hold())))
            except UserError as error:
                self.message.emit("error", str(error))
                return
            words = " ".join(f"{f'{op}: ' * (len(found) > 1)}{each}." for op, each in found.items())
            if changed := [Line(op, (problem,)) for op, each in found.items() for problem in each.changes]:
                yield from self._edit("use the fewest kernels for {}", changed, decide)
                self.message.emit("good", f"{words} Those rows are now locked; Undo brings the old ones back.")
            else:
                estimated = " Estimates have no noise, so they tie only when equal."
                self.message.emit("plain", f"{words}{estimated * self._results.estimated}")

        found: dict[str, MinKernels] = {}
        self.task.run(steps())

    def _edit(self, text: str, lines: Iterable[Line], decide: Decide, resend: bool = False) -> Steps[None]:
        """With `resend`, the engine also gets an edit that changes nothing, since the row may still lack a check."""
        before: dict[tuple[str, Problem], Edited] = {}
        after: dict[tuple[str, Problem], Edited] = {}
        edited = set()
        for line in lines:
            for row in self._results.chosen_rows(line):
                board, key = self._results.boards[line.op], (line.op, row.problem)
                if (new := replace(decide(board, old := self._current_edit(board, row.problem)), op=line.op)) != old:
                    after[key] = new
                    edited.add(line)
                    # An edit also affects the rows that share this one's kernel.
                    before.update(
                        ((line.op, each), self._current_edit(board, each)) for each in board.group(row.problem)
                    )
                    before[key] = before.pop(key)
                elif resend:
                    self._send((old,), "")
            yield None
        if after:
            words = text.replace("{}", counted(len(edited), "row"))
            self.stack.push(step := _RowStep(words, tuple(before.values()), tuple(after.values()), self._send))
            self._send(step.after, words)

    def _current_edit(self, board: Leaderboard, problem: Problem) -> Edited:
        if sent := self._sent.get((board.setup.op, problem)):
            return sent[-1]
        row = board.row(problem)
        return Edited(problem, row.candidate if row.by_hand else None, row.left_out, board.setup.op)

    def _send(self, edits: Edits, words: str) -> None:
        for edit in edits:
            self._sent.setdefault((edit.op, edit.problem), []).append(edit)
        self.commanded.emit(Edit(edits), words)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Edited) and (later := self._sent.pop((event.op, event.problem), [])[1:]):
            self._sent[event.op, event.problem] = later
        elif isinstance(event, Failed | Refused):
            self._sent = {}
            for edits in reversed(event.commands if isinstance(event, Refused) else ()):
                self._strike(edits)

    def _strike(self, refused: Edits) -> None:
        """Make the undo stack agree with the rows again, after the engine has refused one of its steps."""
        stack, at = self.stack, self.stack.index()
        if isinstance(undone := stack.command(at), _RowStep) and undone.before == refused:
            undone.done_already = True
            stack.redo()
            return
        steps = (each for each in map(stack.command, reversed(range(at))) if isinstance(each, _RowStep))
        if step := next((each for each in steps if each.after == refused and not each.isObsolete()), None):
            step.setObsolete(True)
            self._drop_obsolete()

    def _drop_obsolete(self) -> None:
        """Qt removes an obsolete step, without calling it, when it is undone."""
        while self.stack.index() and self.stack.command(self.stack.index() - 1).isObsolete():
            self.stack.undo()

    def _note_shapes(self, text: str, before: Listing, after: Listing) -> None:
        self.stack.push(_Step(text, partial(self._shapes.restore, before), partial(self._shapes.restore, after)))
