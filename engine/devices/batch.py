"""A batch of built candidates for a device to verify and time."""

from dataclasses import dataclass

from engine.core.commands import Options
from engine.core.model import Candidate, Case


@dataclass(frozen=True)
class Entry:
    """One built candidate of a batch."""

    candidate: Candidate
    artefact: str
    keep: bool = False  # time it well, even if it is losing


@dataclass(frozen=True)
class Measure:
    """The job of running a batch. Answered by `Began` and a `Result` for each entry, in any order, or by `Missing`."""

    options: Options
    case: Case
    entries: tuple[Entry, ...]
    timed: bool
