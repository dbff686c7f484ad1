"""The engine's basic values: problems, candidates, results, plans and setups. None is particular to GEMM."""

from __future__ import annotations

import math
from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, Literal, NamedTuple

DeviceKind = Literal["gpu", "emulator"]
SPLIT_KS = range(31)  # the exponents that `Candidate.split_k` can have
FIRST_NEW_ID = 10**6  # from here up, an id stands in for the one that a patch of AITER will give a new CK instance
Source = Literal["measured", "estimated"]
_PREFIXES = {"cktile": "t", "flydsl": "f"}  # of a label, since each back end has ids of its own


@dataclass(frozen=True, slots=True)
class Problem:
    """A shape with its dtype. The op names the sizes; `fp8` means the target's own kind of fp8."""

    sizes: tuple[tuple[str, int], ...]
    dtype: str

    @classmethod
    def of(cls, dtype: str, **sizes: int) -> Problem:
        return cls(tuple(sizes.items()), dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size for _, size in self.sizes)

    def resized(self, **sizes: int) -> Problem:
        return Problem.of(self.dtype, **{**dict(self.sizes), **sizes})

    def __str__(self) -> str:
        if len(self.sizes) <= 4:
            return f"{'×'.join(map(str, self.shape))} {self.dtype}"
        # A long list leaves out sizes at their usual value, and says `pad=1` once for pad_h, pad_w and so on.
        shown = {n: size for n, size in self.sizes if len(self.sizes) <= 8 or size != (not n.startswith("pad"))}
        for family in ("stride", "dilation", "pad"):
            members = {name: size for name, size in self.sizes if name.startswith(f"{family}_")}
            flat = {size for name, size in members.items() if not name.endswith("_d") or name in shown}
            if len(flat) == 1 and shown.keys() & members and not any(n.endswith("_d") for n in shown.keys() & members):
                shown = {name: size for name, size in shown.items() if name not in members} | {family: flat.pop()}
        return f"{' '.join(f'{name}={size}' for name, size in shown.items())} {self.dtype}"


@dataclass(frozen=True)
class Instance:
    """One set of tile parameters, which is its identity. The id and the name are labels from a dialect.

    An instance with no id can be measured but not exported: AITER's default decode kernel, or a vendor library.
    """

    params: Mapping[str, Any] = field(hash=False)
    kernel_id: int | None = field(compare=False)
    name: str = field(compare=False)
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        params = {key: tuple(value) if isinstance(value, list) else value for key, value in self.params.items()}
        object.__setattr__(self, "params", params)
        object.__setattr__(self, "_hash", hash(frozenset(params.items())))

    def __hash__(self) -> int:
        return self._hash

    @property
    def vendor(self) -> str | None:
        """The library call that this stands for, if it is a baseline and not one of the op's kernels."""
        return self.params.get("vendor")

    @property
    def is_public_op(self) -> bool:
        """Whether this stands for AITER's own public op. See tables/public_op.py."""
        return self.backend == "aiter"

    @cached_property
    def backend(self) -> str:
        """AITER's `libtype`. Each back end has ids of its own."""
        return str(self.params.get("libtype", "ck"))

    @cached_property
    def is_new(self) -> bool:
        """Whether it is a CK instance that was derived here, and that AITER can build only once it is patched."""
        return (self.kernel_id or 0) >= FIRST_NEW_ID and self.backend == "ck"

    @property
    def label(self) -> str:
        if self.kernel_id and self.is_new:
            return f"n{self.kernel_id - FIRST_NEW_ID}"
        number = "default" if self.kernel_id is None else str(self.kernel_id)
        return self.vendor or _PREFIXES.get(self.backend, "") + number


@dataclass(frozen=True, slots=True)
class Candidate:
    """An instance with its run-time choices. `split_k` is AITER's exponent: K is cut into 2**split_k parts."""

    instance: Instance
    split_k: int = 0

    def __hash__(self) -> int:
        return hash((self.instance._hash, self.split_k))

    def __str__(self) -> str:
        return self.instance.label + (f" with splitK {self.split_k}" if self.split_k else "")


@dataclass(frozen=True, slots=True)
class Case:
    """A problem as it is called, with or without a bias. A table's row serves more cases than it was timed in."""

    problem: Problem
    bias: bool = False

    def __str__(self) -> str:
        return f"{self.problem}{' with a bias' if self.bias else ''}"


class Status(str, Enum):
    """How a candidate's build and run ended."""

    OK = "ok"
    UNSUPPORTED = "unsupported"
    WRONG = "wrong"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    BUILD_FAILED = "build-failed"


@dataclass(frozen=True, slots=True)
class Check:
    """The outcome of running a candidate in a further case, beside the one that it was timed in."""

    case: Case
    status: Status
    reason: str = ""
    us: float | None = None  # only at a size where its row would displace another kernel


@dataclass(frozen=True, slots=True)
class Result:
    """A candidate's status on a problem and, if it is right, its latency. A later result supersedes an earlier one."""

    problem: Problem
    candidate: Candidate
    status: Status
    source: Source
    us: float | None = None
    spread_us: float | None = None  # standard deviation of the samples that `us` averages; None for an estimate
    err_ratio: float | None = None
    reason: str = ""  # why the status is not ok or, if it is, why the time is in doubt
    verified: str = ""  # how much of the output was compared with the reference
    artefact: str = ""  # the key, in the cache, of what was run
    checks: tuple[Check, ...] = ()
    samples: array[float] = field(default_factory=lambda: array("f"), hash=False)  # µs, in the order taken
    rank_us: float | None = None  # where clocks fall under load: the winner's `us`, times how far this was behind it
    # Where a wrong output is wrong: lines of digits, 0 for a region that is right up to 9, and a dot if not compared.
    error_map: str = ""
    gpu: str = ""  # which of the machine's cards ran it
    found_s: float | None = field(default=None, compare=False)  # seconds of sweeping until the candidate's first result

    def us_at(self, size: Problem) -> float | None:
        """Its undisturbed time at another size, if it was timed there."""
        return next((check.us for check in self.checks if check.case == Case(size) and not check.reason), None)

    @property
    def ranking_us(self) -> float:
        """What results are ranked by."""
        return self.rank_us or self.us or math.inf


@dataclass(frozen=True, slots=True)
class Estimate:
    """A candidate's predicted latency, known before anything is built."""

    candidate: Candidate
    us: float
    published_us: float | None = None  # AMD's measurement of this very candidate, problem and target
    unsupported: str = ""  # the condition that it is expected to fail; the kernel's own host code has the last word


class KernelChoice(NamedTuple):
    """The kernel that a table's row names for one problem, with its recorded time."""

    backend: str
    name: str
    kernel_id: int  # negative if the row has none
    split_k: int
    us: float | None  # None for an estimate


class TableRow(NamedTuple):
    """A row of a tuned table, for one problem. A field that the table has no column for is None."""

    problem: Problem
    choice: KernelChoice
    err_ratio: float
    gfx: str | None
    cu_num: int | None
    line: int
    file: str = ""  # the name of its table, if that is not the one in hand

    @property
    def where(self) -> str:
        return f"line {self.line}{self.file and ' of '}{self.file}"

    @property
    def measured(self) -> bool:
        """Whether its time is a measurement, and not an estimate or one of the tuner's failure markers."""
        return 0 < (self.choice.us or 0) < math.inf and self.err_ratio < 1

    def serves(self, target: Target) -> bool:
        return self.gfx in (None, target.gfx) and self.cu_num in (None, target.cu_num)


@dataclass(frozen=True, slots=True)
class OtherBackendRow:
    """A problem's rival: a table's row for a back end that is not built here, such as assembly."""

    backend: str
    name: str
    us: float  # as the table has it


@dataclass(frozen=True)
class Incumbent:
    """The candidate that the user's table already gives a problem."""

    candidate: Candidate | None  # None if the table names a kernel that the AITER in use does not have
    tuned: bool  # by a sound, measured row of its own
    rival: OtherBackendRow | None = None


@dataclass(frozen=True, slots=True)
class Displaced:
    """A kernel that a problem's row would replace, and a size at which AITER runs that kernel now."""

    size: Problem
    candidate: Candidate


@dataclass(frozen=True, slots=True)
class Plan:
    """Every candidate of a problem, best estimate first and expected refusals last."""

    problem: Problem
    estimates: tuple[Estimate, ...]
    baseline: Candidate | None = None  # what AITER runs today
    incumbent: Candidate | None = None  # what the user's own table holds for this problem; it wins ties
    caveat: str = ""  # why these estimates deserve less trust than usual, or why there are none
    rival: OtherBackendRow | None = None  # from the user's table, else from AITER's
    calls: int | None = None  # how often production runs this problem, if the user has said
    shipped: tuple[TableRow, ...] = ()  # AITER's own rows for the sizes that this problem's row would serve
    displaced: tuple[Displaced, ...] = ()  # on a GPU, the row's kernel is raced against each of these
    search: Literal["none", "growing", "ended"] = "none"  # in a wide search, whether it has had all its candidates

    @property
    def refused(self) -> bool:
        """Whether no instance supports the problem. A wide search that has yet to propose any is not that."""
        return not self.estimates and self.search == "none"


@dataclass(frozen=True, slots=True)
class Target:
    """A GPU model, as AITER's tables key it. For NVIDIA, `gfx` is the compute capability, such as sm_90."""

    gfx: str
    cu_num: int
    name: str = ""

    @property
    def amd(self) -> bool:
        return self.gfx.startswith("gfx")

    @property
    def wave_size(self) -> int:
        return 64 if self.gfx.startswith("gfx9") else 32

    def __str__(self) -> str:
        return f"{self.name} · {self.gfx}" if self.name else f"{self.gfx}, {self.cu_num} CUs"


class Measurement(NamedTuple):
    """A measured time that the estimator can learn from."""

    target: Target
    problem: Problem
    candidate: Candidate
    us: float


@dataclass(frozen=True)
class Setup:
    """Everything that a result depends on beside its problem and candidate. Results compare only within one."""

    op: str
    target: Target
    device: DeviceKind
    table_layout: str  # of the AITER in use, as the op writes it down: a CSV's header, or Triton's config layout
    err_ratio: float
    versions: Mapping[str, str] = field(hash=False)  # compiler, AITER, CK, torch, driver

    @property
    def source(self) -> Source:
        return "measured" if self.device == "gpu" else "estimated"
