"""The selection as the plots and the inspector receive it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from engine.core.code_facts import CodeFacts
from engine.core.events import Inspected
from engine.core.model import Candidate, Problem
from engine.session.leaderboard import Leaderboard
from workbench.ui.plots.marks import Palette
from workbench.ui.support import theme
from workbench.ui.support.candidates import CandidateView

_NOT_AMD = "Only AMD's code is read. The Build tab has the grid, threads and shared memory of each launch."
_NOT_CACHED = "The code object is not in this machine's cache: the session ran elsewhere, or the cache was cleared."


@dataclass(frozen=True)
class Focus:
    """The selected shape and candidate, the pinned candidates, and the results that they belong to."""

    board: Leaderboard
    problem: Problem
    candidate: Candidate | None
    pins: tuple[Candidate, ...]
    palette: Palette
    colors: theme.Colors
    problems: Sequence[Problem] = field(compare=False)  # the shapes list; some may not have been swept
    code: Callable[[str], Inspected | None] = field(compare=False)

    def titled(self, quantity: str) -> str:
        """An axis title, which says so when nothing on the axis was measured."""
        return f"estimated {quantity}" if self.board.setup.source == "estimated" else quantity

    def code_of(self, view: CandidateView) -> tuple[CodeFacts | None, str]:
        """What was read from the candidate's code object, or why nothing was."""
        if view.candidate.instance.vendor:
            return None, "There is no code object to read: this is a call to a library."
        if view.result is None:
            return None, "This instance has not been built yet. Use it for this row, or sweep more candidates."
        if not view.result.artefact:
            return None, f"No code object was recorded for this result. {view.trouble}".strip()
        if (answer := self.code(view.result.artefact)) is None:
            return None, "Reading the code object…"
        if answer.facts is None:
            return None, answer.error or _NOT_CACHED
        return answer.facts, "" if answer.facts.kernels else _NOT_AMD
