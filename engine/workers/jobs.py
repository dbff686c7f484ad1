"""What a worker is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.core.commands import Options
from engine.core.dialect import Dialect
from engine.core.events import Forecast, Inspected
from engine.core.model import (
    Candidate,
    Case,
    Instance,
    OtherBackendRow,
    Problem,
    Result,
    Setup,
    Status,
    TableRow,
    Target,
)
from engine.devices.batch import Entry, Measure
from engine.workers.capacity import Capacity

FORESEEN = 64  # problems that a forecast looks at


@dataclass(frozen=True)
class Detect:
    """Answered by `Detected`."""


@dataclass(frozen=True)
class Inspect:
    """Answered by `Inspected`."""

    artefact: str


@dataclass(frozen=True)
class EstimateCost:
    """Answered by `Forecast`."""

    options: Options
    problems: tuple[Problem, ...]  # a sample
    count: int  # of all the problems
    known: int  # results that the session has of them


@dataclass(frozen=True)
class WarmUp:
    """Start, and load what building for this op needs."""

    op: str


@dataclass(frozen=True)
class Describe:
    """Settle the device and the target, and get the kit ready. Answered by `Described`."""

    options: Options


@dataclass(frozen=True)
class Rank:
    """Answered by a `Ranked` for each problem. From here on, the device and the target are settled."""

    options: Options
    problems: tuple[Problem, ...]
    versions: Mapping[str, str] = field(default_factory=dict)  # a worker that has others declines the job


@dataclass(frozen=True)
class Build:
    """Answered by `Builds`."""

    options: Options
    calls: tuple[tuple[Case, Candidate], ...]
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HealthCheck:
    """Take up the device, and show that it works. A GPU answers with its `Card`."""

    options: Options
    gpu: int
    versions: Mapping[str, str]
    control: tuple[Case, Entry] | None  # a kernel that must pass


Job = Detect | Inspect | EstimateCost | WarmUp | Describe | Rank | Build | HealthCheck | Measure


@dataclass(frozen=True)
class Detected:
    gpus: tuple[Target, ...]


@dataclass(frozen=True)
class Card:
    number: int  # torch's
    name: str  # as in `Result.gpu`


@dataclass(frozen=True)
class Described:
    setup: Setup
    instances: tuple[Instance, ...]
    gpus: tuple[Card, ...] = ()  # none on the emulator
    remark: str = ""
    catalog: Mapping[str, str] = field(default_factory=dict)  # for `Rank.versions`
    dialect: Dialect | None = None


@dataclass(frozen=True)
class Ranked:
    """A `Plan`, with each instance given by its place in `Described.instances`."""

    problem: Problem
    estimates: list[list[Any]]  # instance, split-K, µs, published µs, refusal
    baseline: Candidate | None
    caveat: str
    rival: OtherBackendRow | None = None
    shipped: tuple[TableRow, ...] = ()


@dataclass(frozen=True)
class Builds:
    outcomes: tuple[tuple[Status, str], ...]  # for each call: ok and its artefact, or a failure and its reason


@dataclass(frozen=True)
class Began:
    entry: int | None  # whose fault it is if the worker dies now


@dataclass(frozen=True)
class Measured:
    result: Result


@dataclass(frozen=True)
class Note:
    message: str


@dataclass(frozen=True)
class Missing:
    artefacts: tuple[str, ...]  # these have left the cache, so nothing was run


@dataclass(frozen=True)
class Greeting:
    """A hub's first words."""

    machine: str
    capacity: Capacity


@dataclass(frozen=True)
class Done:
    """The job went well."""


@dataclass(frozen=True)
class SetupError:
    """The set-up is at fault, and no candidate."""

    reason: str  # a `UserError`'s message
    by_link: bool = False  # no worker can be had


@dataclass(frozen=True)
class Died:
    """The worker died, or was killed for its silence."""

    status: Status
    reason: str


@dataclass(frozen=True)
class Disconnected:
    """The worker went with its connection or its node. Nothing is at fault, and the job may be given again."""

    reason: str
    moved: bool = False  # its successor may have another GPU


End = Done | SetupError | Died | Disconnected  # every job has one
Answer = Detected | Inspected | Forecast | Described | Ranked | Builds | Card | Measured | Missing
Reply = Answer | Began | Note | Greeting | End
