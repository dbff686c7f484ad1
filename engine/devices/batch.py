"""A batch of built candidates for a device to verify and time."""

from dataclasses import dataclass

from engine.core.commands import Options
from engine.core.model import Candidate, Case


@dataclass(frozen=True)
class Entry:
    candidate: Candidate
    artefact: str
    keep: bool = False  # time it well, even if it is losing


@dataclass(frozen=True)
class Measure:
    """After `HealthCheck`. Answered by `Began` and a `Measured` for each entry, in any order, or else by `Missing`."""

    options: Options
    case: Case
    entries: tuple[Entry, ...]
    timed: bool
