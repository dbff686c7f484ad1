"""The setups that a session holds, as they are listed for the user."""

from dataclasses import dataclass

from engine.core.model import Setup
from engine.core.text import counted


@dataclass(frozen=True)
class SavedSetup:
    """One setup of a session, and how much the session has of it."""

    number: int  # what `--setup` takes; it never changes
    setup: Setup
    run: int  # its last sweep; a later sweep of the session has a higher number
    swept: str  # when that began, in ISO 8601
    problems: int
    has_results: bool
    measured: bool  # some of its results were timed on a GPU

    @property
    def holds(self) -> str:
        """`measured`, `estimated` or `none`."""
        return self.setup.source if self.measured or (self.has_results and self.setup.device != "gpu") else "none"

    def __str__(self) -> str:
        source, day = "no times" if self.holds == "none" else self.holds, self.swept[:10]
        return f"{self.setup.op} for {self.setup.target}, {source}, {counted(self.problems, 'problem')}, {day}"
