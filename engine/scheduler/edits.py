"""The user's edits, each made whole or not at all."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from engine.core.events import Edited, Refused
from engine.core.model import Problem
from engine.session.leaderboard import Leaderboard
from engine.session.recorder import Recorder

_Group = tuple[str, Hashable]  # an op, and some of its problems whose kernels are chosen together


@dataclass
class _Trial:
    """Edits that are shown, but are saved only when the kernels that they choose have been run."""

    commands: list[tuple[Edited, ...]]
    undo: dict[_Group, list[Edited]]
    waiting: list[tuple[Leaderboard, Problem]] = field(default_factory=list)


class Edits:
    """Records edits. One that chooses a kernel which is not verified yet is on trial until it is, or is taken back."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._trials: list[_Trial] = []

    def make(self, edits: tuple[Edited, ...], why_no_runs: str = "") -> bool:
        """Make the edits, unless they need a run and there is a reason why there can be none."""
        boards = self._recorder.boards
        groups = {(edit.op, boards[edit.op].op.group(edit.problem)): edit for edit in edits}
        trial = _Trial([edits], {key: boards[e.op].edits_of(e.problem) for key, e in groups.items()})
        chosen = {(edit.op, each) for edit in edits if edit.candidate for each in boards[edit.op].group(edit.problem)}
        before = {(op, problem): boards[op].row(problem).candidate for op, problem in sorted(chosen, key=str)}
        for edit in edits:
            boards.apply(edit)
        changed = ((boards[op], each) for (op, each), was in before.items() if boards[op].row(each).candidate != was)
        trial.waiting = [row for row in changed if _lack(*row)]
        refusal = trial.waiting and why_no_runs and f"Nothing was changed: {_lacks(trial.waiting)}. {why_no_runs}"
        for edit in _flat(trial.undo.values()):
            boards.apply(edit)
        if refusal:
            self._recorder.emit(Refused((edits,), refusal))
            return False
        for earlier in [each for each in reversed(self._trials) if each.undo.keys() & trial.undo.keys()]:
            self._trials.remove(earlier)  # edits of the same rows stand or fall together
            undo, waiting = trial.undo | earlier.undo, earlier.waiting + trial.waiting
            trial = _Trial(earlier.commands + trial.commands, undo, waiting)
        for edit in edits:
            self._recorder.show(edit)
        self._trials.append(trial)
        self.save_complete()
        return True

    def save_complete(self) -> None:
        for trial in list(self._trials):
            if any(self._recorder.boards.get(board.setup.op) is not board for board, _ in trial.waiting):
                self._take_back(trial, "The edit is not kept: the sweep has gone on under another setup.")
                continue
            while trial.waiting and not _lack(*trial.waiting[-1]):
                trial.waiting.pop()
            if not trial.waiting:
                self._trials.remove(trial)
                self._recorder.save(_flat(trial.commands))

    def take_back(self, why: str) -> bool:
        """Undo the edits that still wait for a run, and return whether there were any."""
        self.save_complete()
        trials = list(self._trials)
        for trial in trials:
            lacks = _lacks([row for row in trial.waiting if _lack(*row)])
            self._take_back(trial, f"The edit is not kept: {lacks}. {why}")
        return bool(trials)

    def _take_back(self, trial: _Trial, message: str) -> None:
        self._trials.remove(trial)
        gone = {board.setup.op for board, _ in trial.waiting if self._recorder.boards.get(board.setup.op) is not board}
        for edit in _flat(trial.undo.values()):
            if edit.op not in gone:
                self._recorder.show(edit)
        self._recorder.emit(Refused(tuple(trial.commands), message))


def _flat(lists: Iterable[Sequence[Edited]]) -> list[Edited]:
    return [edit for edits in lists for edit in edits]


def _lack(board: Leaderboard, problem: Problem) -> str:
    """What a kernel that was chosen by hand has yet to go through; empty if nothing."""
    row = board.row(problem)
    if not (row.by_hand and row.candidate):
        return ""
    if row.result is None:
        return f"instance {row.candidate} has not been run on {problem}"
    if not board.fault(row.result) and (cases := board.unchecked(row.result)):
        return f"instance {row.candidate} has not been verified at {cases[0]}, which its row would serve too"
    return ""


def _lacks(rows: Sequence[tuple[Leaderboard, Problem]]) -> str:
    return _lack(*rows[0]) + f" (and likewise in {len(rows) - 1:,} more)" * (len(rows) > 1)
