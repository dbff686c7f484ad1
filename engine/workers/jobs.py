"""The jobs that a worker is given, and its replies. A few are also the engine's own commands and events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.core.commands import FindGpu, Inspect, Options
from engine.core.dialect import Dialect
from engine.core.events import Forecast, GpuFound, Inspected, Preparing
from engine.core.model import Candidate, Case, Instance, Plan, Problem, Result, Setup, Status
from engine.devices.batch import Entry, Measure
from engine.search.rounds import Proposal, Request
from engine.workers.capacity import Capacity

FORECAST_SAMPLE = 64  # problems that a forecast looks at


@dataclass(frozen=True)
class EstimateCost:
    """Forecast a sweep's cost from a sample of its problems. Answered by `Forecast`."""

    options: Options
    problems: tuple[Problem, ...]  # a sample
    count: int  # of all the problems
    known: int  # results that the session has of them
    number: int  # for `Forecast.number`
    layers_each: float = 1.0  # how many layers each layer of the sample stands for


@dataclass(frozen=True)
class WarmUp:
    """Start the process early, and import what building for this op needs."""

    op: str


@dataclass(frozen=True)
class Audit:
    """Choose the device and the target, and audit a workload against the AITER here. Answered by `AuditDone`."""

    options: Options
    workload: str  # see session/workload_json.py


@dataclass(frozen=True)
class Describe:
    """Choose the device and the target, and fetch the kit if need be. Answered by `Described`."""

    options: Options


@dataclass(frozen=True)
class Rank:
    """Plan these problems, on a device and target that are now chosen. Answered by a `Ranked` for each."""

    options: Options
    problems: tuple[Problem, ...]
    versions: Mapping[str, str] = field(default_factory=dict)  # a worker that has others declines the job


@dataclass(frozen=True)
class Propose:
    """Choose the next candidates of a wide search. Answered by `Proposal`."""

    options: Options
    request: Request
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Build:
    """Compile these calls. Answered by `Builds`."""

    options: Options
    calls: tuple[tuple[Case, Candidate], ...]
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HealthCheck:
    """Open the device, and show that it works. A GPU answers with its `Card`."""

    options: Options
    gpu: int
    versions: Mapping[str, str]
    canary: tuple[Case, Entry] | None  # a kernel that must pass
    tables: tuple[str, ...] = ()  # the user's, for AITER's own op in the jobs that follow


@dataclass(frozen=True)
class ImportAiter:
    """Import the real AITER, which builds in `folder`. Such a worker then gets only the next two jobs."""

    options: Options
    gpu: int
    folder: Path
    triton_configs: Path | None  # to read in place of the tree's


@dataclass(frozen=True)
class VerifyAiter:
    """Call AITER's public op, and check its output. Answered by a `Result` for this candidate."""

    case: Case
    candidate: Candidate


@dataclass(frozen=True)
class TimeAiter:
    """Time the call that was verified last, in bursts of so many. Answered by `Readings`."""

    counts: tuple[int, ...]
    whole: bool  # and not only the part that a row's kernel would replace


AiterJob = ImportAiter | VerifyAiter | TimeAiter
OwnJob = FindGpu | Inspect | EstimateCost | WarmUp | Audit | Describe | Rank | Propose | Build | HealthCheck | Measure
Job = OwnJob | AiterJob


@dataclass(frozen=True)
class Card:
    """One physical GPU of a machine."""

    number: int  # torch's
    name: str  # as in `Result.gpu`


@dataclass(frozen=True)
class AuditDone:
    """A `WorkloadAudited`, as session/workload_json.py writes it."""

    text: str
    shipped: Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Described:
    """The setup that a worker found, with the op's instances and the GPUs that it would use."""

    setup: Setup
    instances: tuple[Instance, ...]
    gpus: tuple[Card, ...] = ()  # none on the emulator
    remark: str = ""
    catalog: Mapping[str, str] = field(default_factory=dict)  # for `Rank.versions`
    dialect: Dialect | None = None
    aiter: str = ""  # its version
    left_out: tuple[str, ...] = ()  # the back ends that have no compiler
    list_end: list[Any] = field(default_factory=list)  # `Catalog.list_end`
    runs_aiter: bool = False  # whether AITER's own op can be raced there


@dataclass(frozen=True)
class Ranked:
    """One problem's plan. Its estimates travel beside it as plain lists, which are much quicker to encode."""

    plan: Plan
    estimates: list[list[Any]]  # index in `Described.instances`, split-K, µs, published µs, refusal


@dataclass(frozen=True)
class Builds:
    """The outcome of a `Build`."""

    outcomes: tuple[tuple[Status, str], ...]  # for each call: ok and its artefact, or a failure and its reason


@dataclass(frozen=True)
class Began:
    """A batch's entry has started to run, so it is the suspect if the worker dies."""

    entry: int | None  # None while no one entry is running


@dataclass(frozen=True)
class AiterBuilding:
    """AITER has begun to compile one of its modules or, with no module, waits for another process that does."""

    module: str
    ended: bool = False


@dataclass(frozen=True)
class Waiting:
    """The worker waits for AITER's process, and keeps the time limit of that itself."""


@dataclass(frozen=True)
class Readings:
    """The µs of each call in each burst of a `TimeAiter`."""

    bursts: list[list[float]]


@dataclass(frozen=True)
class Missing:
    """Nothing was run, because these artefacts have left the cache."""

    artefacts: tuple[str, ...]


@dataclass(frozen=True)
class Greeting:
    """A hub's first message: which machine it is on, and how many workers that can run."""

    machine: str
    capacity: Capacity


@dataclass(frozen=True)
class Done:
    """The job ended normally."""


@dataclass(frozen=True)
class SetupError:
    """The job failed because of the machine or the options, and not because of a candidate."""

    reason: str  # a `UserError`'s message
    by_link: bool = False  # the transport cannot start any worker


@dataclass(frozen=True)
class Died:
    """The worker crashed, or was killed after a timeout."""

    status: Status
    reason: str


@dataclass(frozen=True)
class Disconnected:
    """The worker's connection or node was lost. Nothing is at fault, and the job may be given again."""

    reason: str
    moved: bool = False  # its successor may have another GPU


End = Done | SetupError | Died | Disconnected  # every job has one
Answer = GpuFound | Inspected | Forecast | AuditDone | Described | Ranked | Proposal | Builds | Card | Result | Missing
Reply = Answer | AiterBuilding | Readings | Waiting | Began | Preparing | Greeting | End
