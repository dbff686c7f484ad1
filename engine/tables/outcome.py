"""What every export has in common: which rows may go out, and the account of what became of each problem."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from engine.board import Board
from engine.events import Exported
from engine.model import Problem

ONLY_ESTIMATED = "its latency is only an estimate: allow estimates (--allow-estimates), or sweep on a GPU"


@dataclass
class Outcome:
    files: list[Path] = field(default_factory=list)
    written: set[Problem] = field(default_factory=set)
    kept: dict[Problem, str] = field(default_factory=dict)
    missing: dict[Problem, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def admit(self, board: Board, problems: Iterable[Problem]) -> list[Problem]:
        """The problems that the user has not left out, each once. One that was never swept is missing."""
        admitted = []
        for problem in dict.fromkeys(problems):
            if problem not in board.plans:
                self.missing[problem] = "not swept yet"
            elif not board.row(problem).left_out:
                admitted.append(problem)
        return admitted

    def note(self, text: str, cases: Sequence[object]) -> None:
        """One note for all the cases, if there are any, that names the first few."""
        if cases:
            more = f"; and {len(cases) - 3:,} more" if len(cases) > 3 else ""
            self.notes.append(f"{text}: {'; '.join(map(str, islice(cases, 3)))}{more}.")

    def event(self, problems: Iterable[Problem]) -> Exported:
        order = list(dict.fromkeys(problems))
        return Exported(
            tuple(self.files),
            tuple(problem for problem in order if problem in self.written),
            tuple((problem, self.kept[problem]) for problem in order if problem in self.kept),
            tuple((problem, self.missing[problem]) for problem in order if problem in self.missing),
            tuple(self.notes),
        )
