"""What the engine tells its consumers. The `Record` events are also what a session stores and replays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from engine.core.code_facts import CodeFacts
from engine.core.dialect import Dialect
from engine.core.location import HERE, Location
from engine.core.model import Candidate, DeviceKind, Instance, Plan, Problem, Result, Setup, Target
from engine.core.outcomes import Outcome
from engine.core.setups import SavedSetup
from engine.core.text import clock
from engine.core.workload import Audited, Workload


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Started:
    """A sweep began. The op's records that follow belong to this setup, and those of its others no longer apply."""

    setup: Setup
    bias: bool
    settings: Mapping[str, object] = field(default_factory=dict)  # of the search and the timing, for the record
    # What an export must know of the AITER in use. Sessions of formats 1 and 2 did not record it.
    dialect: Dialect | None = None
    instances: tuple[Instance, ...] = ()
    began: str = field(default_factory=_now, compare=False)  # in ISO 8601


@dataclass(frozen=True)
class Planned:
    """These problems' candidates have been listed and estimated."""

    plans: tuple[Plan, ...]
    op: str = field(default="", compare=False)  # empty for the op that was started last


@dataclass(frozen=True)
class Recorded:
    """These results are new, or replace earlier ones."""

    results: tuple[Result, ...]
    op: str = field(default="", compare=False)  # empty for the op that was started last


@dataclass(frozen=True)
class Edited:
    """The user's decision on one row: a candidate chosen by hand (None for the best), and whether it is left out."""

    problem: Problem
    candidate: Candidate | None
    left_out: bool
    op: str = field(default="", compare=False)  # empty for the op that was started last


@dataclass(frozen=True)
class WorkloadAudited:
    """The session's workload, as audited where it is tuned. It replaces any earlier one."""

    workload: Workload
    audited: tuple[Audited, ...]
    target: Target
    device: DeviceKind
    aiter: str  # the version
    notices: tuple[str, ...] = ()  # about the choice of the target
    # By op, AITER's own tables, so that a bundle needs no tree: each path under configs, and its bytes as Latin-1.
    shipped: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False, hash=False)

    @property
    def about(self) -> str:
        """The GPU and the AITER, in words."""
        return f"{self.target} with AITER {self.aiter if self.aiter[:1].isdigit() else f'({self.aiter})'}"


@dataclass(frozen=True)
class OpFailed:
    """An op of the workload could not be swept to the end. The other ops go on."""

    op: str
    message: str


OpRecord = Planned | Recorded | Edited
BoardRecord = Started | OpRecord
Record = BoardRecord | WorkloadAudited | OpFailed


@dataclass(frozen=True)
class GpuFound:
    """The GPUs at a location."""

    target: Target | None  # the first of `gpus`
    gpus: tuple[Target, ...] = ()  # in the order of `Options.gpus`' numbers
    location: Location = HERE
    error: str = ""  # why the location could not be asked


@dataclass(frozen=True)
class Forecast:
    """What a sweep would cost."""

    builds: int = 0  # instances that the sweep needs
    built_before: int = 0  # of those
    candidates: int = 0  # that the session lacks
    seconds: float = 0.0  # a rough guess
    instances: tuple[Instance, ...] = ()  # all that the op has
    number: int = 0
    error: str = ""  # why there is no forecast


@dataclass(frozen=True)
class Inspected:
    """What a built kernel's code object holds."""

    artefact: str
    facts: CodeFacts | None  # None if the cache has no code object for it, or after an error
    error: str = ""


@dataclass(frozen=True)
class Paused:
    """Whether the sweep is now paused."""

    paused: bool


@dataclass(frozen=True)
class SessionUsed:
    """Results are now kept in this file. With `replay`, forget what came before: its records follow."""

    path: Path
    replay: bool


@dataclass(frozen=True)
class SessionState:
    """The session's setups, and who writes it. It ends the replay of a read-only session, and follows each change."""

    setups: tuple[SavedSetup, ...]
    other_writer: bool = False  # another program has the file, so that it can only be watched
    gone: bool = False  # the file has been removed since it was read


@dataclass(frozen=True)
class Preparing:
    """A step before the sweep proper, such as fetching the kit."""

    message: str


@dataclass(frozen=True)
class Progress:
    """How far the sweep has got."""

    built: int
    builds: int
    verified: int
    candidates: int
    seconds_left: float | None
    stage: str = ""  # in a `Tune`, the op that the counts are of, such as `a8w8 (2 of 5)`

    def __str__(self) -> str:
        stage = self.stage and f"{self.stage} · "
        text = f"{stage}built {self.built}/{self.builds} · verified {self.verified}/{self.candidates}"
        return text if self.seconds_left is None else f"{text} · {clock(self.seconds_left)} left"


@dataclass(frozen=True)
class Skipped:
    """These problems are not swept, because the table has rows for them and `Options.skip_tuned` is set."""

    problems: frozenset[Problem]


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, which does not stop the work."""

    message: str


@dataclass(frozen=True)
class Finished:
    """The engine is idle again."""

    stopped: bool


@dataclass(frozen=True)
class Failed:
    """A command could not be carried out."""

    message: str


@dataclass(frozen=True)
class Refused:
    """The edits of these `Edit` commands could not be completed, and their rows are as they were before."""

    commands: tuple[tuple[Edited, ...], ...]
    message: str


@dataclass(frozen=True)
class Finding:
    """Something in a tuned table that would hurt in production."""

    line: int
    rule: str
    message: str


FATES = ("added", "replaced", "retimed")


@dataclass(frozen=True)
class Change:
    """What an export does to one problem's row."""

    problem: Problem
    before: str  # the row that it replaces, in words; empty if it is added
    after: str
    captures: str = ""  # the other shapes that a new row takes over, in words
    displaces: str = ""  # what AITER ran for a problem that had no row in this table, in words
    retimed: bool = False  # the row keeps its kernel, and only takes a new time
    candidate: Candidate | None = field(default=None, compare=False)  # what the problem will run

    @property
    def fate(self) -> str:
        return FATES[2 if self.retimed else bool(self.before)]


@dataclass(frozen=True)
class NextStep:
    """One step that makes AITER use an exported file, with its shell command if it has one."""

    text: str
    command: str = ""
    merged: Path | None = None  # if the command merges the table over the shipped ones, its output
    aside: str = ""  # on the command

    @property
    def notes(self) -> list[str]:
        return [f"{self.text}: {self.command}" if self.command else self.text, *[self.aside] * bool(self.aside)]


@dataclass(frozen=True)
class Exported:
    """What an export did. Each problem is in one of `written`, `kept` and `missing`, unless the user left it out."""

    files: tuple[Path, ...]  # those that were created or changed
    written: tuple[Problem, ...]
    kept: tuple[tuple[Problem, str], ...]  # served well by what is there already, and why
    missing: tuple[tuple[Problem, str], ...]  # left without a row, and why
    notes: tuple[str, ...]  # what else the user should know, the steps that make AITER use the file last
    changes: tuple[Change, ...] = ()  # one for each of `written`
    findings: tuple[Finding, ...] = ()  # of `check`, on the table as the export leaves it
    backups: tuple[Path, ...] = ()
    stamp: str = ""  # a hash of what was there before
    steps: tuple[NextStep, ...] = ()  # those that end `notes`


@dataclass(frozen=True)
class Previewed:
    """What an export would do. Nothing has been written."""

    plan: Exported


@dataclass(frozen=True)
class Bundled:
    """What a bundle holds or, after a preview, would hold."""

    path: Path
    preview: bool  # nothing has been written
    outcomes: tuple[Outcome, ...]  # one for each entry of the workload
    files: tuple[str, ...]  # relative to `path`
    deploy: tuple[tuple[str, str], ...]  # each step in words, with its shell command if it has one
    undo: tuple[tuple[str, str], ...]
    notes: tuple[str, ...] = ()


Answer = GpuFound | Forecast | Inspected | SessionUsed | Paused | Exported | Previewed | Bundled
Event = Record | Answer | SessionState | Preparing | Progress | Skipped | Notice | Finished | Failed | Refused
