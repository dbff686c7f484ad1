"""What the window and the command line ask of the engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from engine.core.events import Edited, Exported
from engine.core.location import Location
from engine.core.model import DeviceKind, Problem, Target
from engine.core.workload import Audited, Entry, Workload

SpaceKind = Literal["list", "wide"]
FEW = 4  # candidates per problem on the emulator by default: there the estimates decide, and a run only confirms
QUICK = 16  # candidates per problem in a Quick search
EVERY = 0  # `top` for no limit, a GPU's default
WHERE = ("host", "container", "ray", "python", "gpus", "most_gpus", "aiter", "ck")  # the options that go with a machine


@dataclass(frozen=True)
class Options:
    """Where and how a sweep runs. None leaves the choice to the engine."""

    op: str = "a8w8"
    device: DeviceKind | None = None
    target: Target | None = None
    aiter: Path | None = None
    ck: Path | None = None
    space: SpaceKind | None = None  # the op's fixed list of instances, or a search of its wide space
    budget_s: float = 0.0  # for the whole of a wide sweep; 0 to search each problem until little is left to gain
    top: int | None = None
    instances: tuple[int | str, ...] = ()  # only these ids, or labels such as `t5`
    tiles: tuple[str, ...] = ()  # also try the CK instances that can be derived for these, such as `48x64x256`
    split_k: bool = False
    bias: bool = True  # production may pass a bias, so a row must be right with one
    err_ratio: float = 0.05  # an op may have its own
    timeout_s: float = 1800.0  # for one step of one candidate
    warmup: int = 5
    iters: int = 101  # samples of a finalist
    table: Path | None = None  # the user's tuned table: its kernels take part, and win ties
    skip_tuned: bool = False  # leave out the problems that `table` has a row for
    force: bool = False  # take each row's fastest kernel, even if AITER's is faster at another size that it serves
    only: str = ""  # a filter on the instances, such as `m<=64 v3`
    gpus: tuple[int, ...] = ()  # by torch's numbers; none for all of one model
    most_gpus: int = 0  # 0 for no limit
    host: str = ""  # these four are a `Location`; `aiter` and `ck` are paths there
    container: str = ""
    ray: str = ""
    python: str = ""

    @property
    def location(self) -> Location:
        elsewhere = self.host or self.container or self.ray
        return Location(self.host, self.container, self.ray, self.python if elsewhere else "")

    def settled(self, device: DeviceKind, target: Target, has_wide_space: bool = False) -> "Options":
        """These options, with the device, the target, `space` and `top` filled in."""
        top = self.top if self.top is not None else EVERY if device == "gpu" else FEW
        narrowed = self.top is not None or self.instances or self.only
        usual: SpaceKind = "wide" if self.budget_s or (has_wide_space and device == "gpu" and not narrowed) else "list"
        return replace(self, device=device, target=target, space=self.space or usual, top=top)


@dataclass(frozen=True)
class FindGpu:
    """Find the GPUs at the options' location. Answered by `GpuFound`.

    Until the next `Sweep`, that location, with those GPUs and trees, also serves edits and `Inspect`.
    """

    options: Options = Options()


@dataclass(frozen=True)
class EstimateCost:
    """Forecast a sweep's cost, without compiling or fetching anything. Answered by a `Forecast` with this number."""

    problems: tuple[Problem, ...]
    options: Options
    number: int = 0


@dataclass(frozen=True)
class Inspect:
    """Read the registers, LDS and disassembly of a built kernel. Answered by `Inspected`."""

    artefact: str


@dataclass(frozen=True)
class UseSession:
    """Record into this file from now on, creating it if need be, and replay what it holds as events.

    With `copy_of`, the file starts as a copy of that session, which is left untouched. Until a session is named,
    results are held in memory.
    """

    path: Path
    copy_of: Path | None = None
    setup: int | None = None  # the number of the one to show, edit and export; by default, measured ones come first
    read_only: bool = False  # until there is something to record; meanwhile, follow what another program adds


@dataclass(frozen=True)
class SaveSessionAs:
    """Copy the session to this file, replacing it, and go on there. Answered by `SessionUsed`."""

    path: Path


@dataclass(frozen=True)
class Sweep:
    """Do whatever the session lacks for these problems. Ends with `Finished`, after `Failed` if it went wrong."""

    problems: tuple[Problem, ...]
    options: Options
    calls: Mapping[Problem, int] = field(default_factory=dict)  # how often production runs each, where that is known


@dataclass(frozen=True)
class Tune:
    """Audit the workload where the options say, and sweep it op after op, heaviest first. Ends with one `Finished`.

    `options.op` and `options.table` are unused, the budget is for the whole job, and the space and split-K apply to the
    ops that have them. `WorkloadAudited` comes first, then each op's records. An op's failure is an `OpFailed`.
    """

    workload: Workload
    options: Options
    err_ratio: float | None = None  # None for each op's own
    entries: frozenset[Entry] | None = None  # sweep these, tuned or not; None for those that are untuned or broken

    def wants(self, audited: Audited) -> bool:
        if self.entries is None or audited.state == "unsupported":
            return audited.state in ("untuned", "broken")
        return audited.entry in self.entries


@dataclass(frozen=True)
class Edit:
    """Make the user's edits, and build, verify and time whatever those rows lack. Ends with `Finished`.

    If a kernel that they choose cannot be verified, none of them is kept, and `Refused` says why.
    """

    edits: tuple[Edited, ...]
    op: str = ""  # of those edits that name none; empty for the op that was started last
    recorded: bool = False  # the rows' GPU is known to be out of reach, so no worker is started to look for it


@dataclass(frozen=True)
class Remeasure:
    """Time each row's candidate again, in turns with the fastest others. Ends with `Finished`."""

    problems: tuple[Problem, ...]
    op: str = ""  # empty for the op that was started last


@dataclass(frozen=True)
class ExportOptions:
    """How an export treats the table."""

    preview: bool = False  # write nothing; `Export` is then answered by `Previewed`
    shown: Exported | None = None  # the preview that the user agreed to: no other row is replaced
    min_gain_pct: float = 0.0  # a sound row gives way only to a gain above this, as well as above noise
    refresh: bool = False  # a row that stays takes its new timing
    force: bool = False  # write a row even if it is not known to be as fast as what AITER would run without it
    sort: bool = False  # order the rows as AITER's tuner does
    beside: tuple[Path, ...] = ()  # further tables that AITER will merge this one with
    in_bundle: bool = False  # the notes leave out the findings and the steps to deploy, which a bundle tells itself
    aiter: Path | None = None  # the tree that the user named on this machine, for the commands that the steps give


DEFAULT_EXPORT = ExportOptions()


@dataclass(frozen=True)
class Export:
    """Write the chosen rows into the op's tuned table at `path`. Answered by `Exported` or `Failed`."""

    path: Path
    allow_estimates: bool = False
    problems: tuple[Problem, ...] | None = None  # None for all
    export_options: ExportOptions = DEFAULT_EXPORT
    op: str = ""  # empty for the op that was started last


@dataclass(frozen=True)
class ExportBundle:
    """Write, or preview, the workload's bundle as the folder `path`. Answered by `Bundled` or `Failed`."""

    path: Path
    allow_estimates: bool = False
    export_options: ExportOptions = DEFAULT_EXPORT


@dataclass(frozen=True)
class Pause:
    """Start no more builds or runs; those in hand finish. Answered by `Paused`. `Finished` ends a pause."""


@dataclass(frozen=True)
class Resume:
    """End a pause. Answered by `Paused`."""


@dataclass(frozen=True)
class Stop:
    """End the work in hand. Every result so far is kept."""


@dataclass(frozen=True)
class Quit:
    """Stop, end the workers, close the session and return from `Engine.serve`."""


Query = FindGpu | EstimateCost | Inspect
Work = Sweep | Tune | Edit | Remeasure
Command = Query | Work | UseSession | SaveSessionAs | Export | ExportBundle | Pause | Resume | Stop | Quit
