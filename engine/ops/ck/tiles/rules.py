"""Derives an instance's parameters from its design, and says why a design is invalid, with no compiler.

The rules come from CK's static assertions, the divisions in its schedulers, and the limits of the card.
benchmarks/tiles.py measures how many of the designs that they accept compile and verify.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from engine.core.errors import UserError
from engine.core.model import FIRST_NEW_ID, Instance, Target
from engine.core.targets import rating
from engine.ops.ck.tiles.design import SCHEDULERS, VALUES, Design

_MOST_SUMS_A_LANE = 256  # the accumulator registers
_MOST_BYTES_A_LANE = 576  # loaded in a step of K. More than that spills, and takes minutes to compile.
WIDEST = 16  # bytes in a load
_WIDTHS_OF_X = (WIDEST, 8)

Params = Mapping[str, Any]


class Load(NamedTuple):
    """How a workgroup's threads copy an operand's tile into LDS."""

    width: int  # bytes of K that a thread takes at once
    cluster: tuple[int, int, int]  # threads along K and along the rows, then 1


class Store(NamedTuple):
    """How the sums pass through LDS on their way to the output."""

    shuffle: tuple[int, int]  # matrix instructions of each wave in one pass, along M and along N
    cluster: tuple[int, int, int, int]  # 1, threads along M, 1, threads along N
    width: int  # outputs that a thread writes at once


class TileRules(ABC):
    """The rules of one family of kernels, and where AITER and CK list its instances."""

    pipelines: Mapping[int, tuple[str, ...]]  # each version's schedulers
    xdls: tuple[int, ...] = (16, 32)
    fields: tuple[str, ...]  # of AITER's class of instances, in order
    lists: Mapping[str, str]  # each file under csrc in which a version of AITER lists them, and its variable
    library: str  # a pattern for the files of CK's library that list this family's instances

    @abstractmethod
    def design(self, instance: Instance) -> Design: ...

    @abstractmethod
    def params(self, design: Design, x: Load, w: Load, store: Store) -> Params:
        """A value for each of `fields`."""

    @abstractmethod
    def name(self, params: Params, later: bool = False) -> str:
        """The kernel's name in the oldest AITER or in a `later` one. No two instances may share the first."""

    @abstractmethod
    def lds_bytes(self, design: Design, target: Target) -> int:
        """What the operands' tiles take."""

    @abstractmethod
    def own_faults(self, design: Design, target: Target) -> Iterator[str]:
        """What this family alone refuses, of a design that the common rules accept."""

    def widths_of_x(self, design: Design, target: Target) -> tuple[int, ...]:
        """The bytes that a thread may load of X at once, best first."""
        return _WIDTHS_OF_X

    def bytes_a_lane(self, design: Design) -> int:
        return (design.m + design.n) * design.k // design.threads

    def fault(self, design: Design, target: Target) -> str:
        """Why the design is invalid on this card; empty if it is valid."""
        return next(self._faults(design, target), "")

    def derive(self, design: Design, target: Target, listed: Iterable[Instance] = ()) -> Instance:
        """The instance of this design: AITER's own if it lists one, else a new one. `UserError` if it is invalid."""
        if fault := self.fault(design, target):
            raise UserError(f"{design}: {fault}")
        listed = classic(listed)
        alike = [each for each in listed if (each.params["MPerBLOCK"], each.params["NPerBLOCK"]) == design[:2]]
        if own := next((each for each in alike if self.design(each) == design), None):
            return own
        # Most names leave out the waves, and AITER would build one kernel for two instances of one name.
        taken = {self.name(each.params) for each in alike}
        loads = load_of(design.m, design, self.widths_of_x(design, target)), load_of(design.n, design, (WIDEST,))
        variants = [self.params(design, *loads, store) for store in _stores(design)]
        params = next((each for each in variants if self.name(each) not in taken), variants[0])
        return self.instance(params, FIRST_NEW_ID + design.number, listed)

    def instance(self, params: Params, kernel_id: int, listed: Sequence[Instance]) -> Instance:
        """An instance that is named as the AITER which lists these would name it."""
        for later in (False, True):
            if all(tuple(e.params) == self.fields and e.name == self.name(e.params, later) for e in listed[:1]):
                return Instance(params, kernel_id, self.name(params, later))
        raise UserError("this AITER describes or names its instances in a new way, so none can be derived for it")

    def _faults(self, design: Design, target: Target) -> Iterator[str]:
        m, n, k, (along_m, along_n), xdl, pipeline, scheduler = design
        for axis, size in (("M", m), ("N", n)):
            if size not in VALUES["m"]:
                yield f"the tile's {axis} must be a multiple of 16, up to {VALUES['m'][-1]}"
        if k not in VALUES["k"]:
            yield f"the tile's K must be a power of two, from {VALUES['k'][0]} to {VALUES['k'][-1]}"
        if design.waves not in VALUES["waves"]:
            yield "a workgroup has 1, 2 or 4 waves, since CK compiles these kernels for at most 256 threads"
        if xdl not in self.xdls:
            yield f"this op's matrix instruction must be {either(f'{each}×{each}' for each in self.xdls)}"
        if pipeline not in self.pipelines:
            yield f"this op's pipeline must be {either(f'v{each}' for each in self.pipelines)}"
        if scheduler not in self.pipelines[pipeline]:
            yield f"this op's pipeline v{pipeline} has only the {SCHEDULERS[0].lower()} scheduler"
        for axis, size, waves in (("M", m, along_m), ("N", n, along_n)):
            if size % (waves * xdl):
                yield f"the tile's {axis} must be a multiple of {waves * xdl}, for {waves} × {xdl} along {axis}"
        if (needed := self.lds_bytes(design, target)) > (most := rating(target).lds_kib * 1024):
            yield f"it needs {needed / 1024:.4g} KiB of LDS, and {target.gfx} has {most // 1024}"
        if (sums := m * n // design.threads) > _MOST_SUMS_A_LANE:
            yield f"each thread would hold {sums} sums, and has registers for {_MOST_SUMS_A_LANE}"
        if (loaded := self.bytes_a_lane(design)) > _MOST_BYTES_A_LANE:
            yield f"each thread would load {loaded} bytes a step, and has registers for {_MOST_BYTES_A_LANE}"
        yield from self.own_faults(design, target)


def classic(instances: Iterable[Instance]) -> list[Instance]:
    """Those on classic CK that a table can name."""
    return [each for each in instances if each.backend == "ck" and not each.vendor and each.kernel_id is not None]


def load_of(rows: int, design: Design, widths: Sequence[int]) -> Load:
    """The widest load that keeps every thread busy. If there is none, some threads sit out the widest."""
    for width in widths:
        across = design.threads * width // design.k
        if across and rows % across == 0:
            return Load(width, (design.k // width, across, 1))
    return Load(WIDEST, (design.k // WIDEST, rows & -rows, 1))


def loads_a_thread(design: Design, widths_of_x: Sequence[int] = _WIDTHS_OF_X) -> tuple[int, int]:
    """How many loads of X and of W CK's schedulers count in a step of K. They divide by these."""
    width = load_of(design.m, design, widths_of_x).width
    return design.m * design.k // (design.threads * width), design.n * design.k // (design.threads * WIDEST)


def idle_threads(design: Design) -> Iterator[str]:
    """The faults of a pipeline that needs a load of each operand from every thread."""
    for axis, loads in zip("MN", loads_a_thread(design), strict=True):
        if not loads:
            yield (
                f"pipeline v{design.pipeline} needs a load for each of the {design.threads} threads: "
                f"raise the tile's {axis} or K, or take fewer waves"
            )


def either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def _stores(design: Design) -> list[Store]:
    """The ways to write the output, best first: the widest stores, the fewest bytes of LDS, the longest rows."""
    stores = []
    for width in (8, 4):
        for shuffle in ((1, 1), (1, 2), (2, 1)):
            if any(repeats % step for repeats, step in zip(design.repeats, shuffle, strict=True)):
                continue
            rows, columns = (design.xdl * waves * step for waves, step in zip(design.waves, shuffle, strict=True))
            for along_n in (columns // width, columns // width // 2):
                if rows % (along_m := design.threads // along_n) == 0:
                    stores.append(Store(shuffle, (1, along_m, 1, along_n), width))
    return stores
