"""The resources that compiled kernels use, and the occupancy that follows from them."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class KernelFacts:
    """One kernel's registers, LDS, spills and code, as its code object states them."""

    name: str  # demangled, without its template arguments
    wave_size: int
    vgprs: int  # for each work-item, accumulation registers included
    agprs: int
    sgprs: int
    lds_bytes: int
    scratch_bytes: int  # for each work-item
    vgpr_spills: int
    sgpr_spills: int
    code_bytes: int
    main_loop: tuple[tuple[str, int], ...]  # instructions by kind, in the loop that has most matrix instructions
    disassembly: str


@dataclass(frozen=True)
class CodeFacts:
    """The kernels of one built artefact, with its build log."""

    gfx: str
    kernels: tuple[KernelFacts, ...]  # the main one first; none if the code is NVIDIA's
    launched: bool  # these are what the call launches; otherwise they are all the variants that it chooses among
    log: str  # each command of the build, followed by what it printed


@dataclass(frozen=True)
class Occupancy:
    """How much of a kernel can be resident at once, and which resource limits that."""

    workgroups: int  # resident at once on a CU, or on RDNA's pair of CUs
    waves: float  # for each SIMD
    most_waves: int
    allowed: tuple[tuple[str, int], ...]  # how many workgroups each resource has room for

    @property
    def limit(self) -> str:
        return min(self.allowed, key=lambda pair: pair[1])[0]


class _Unit(NamedTuple):
    """Four SIMDs and the LDS that they share."""

    vgprs: int  # for each lane of a SIMD
    vgpr_granule: int
    waves: int
    lds_kib: int
    lds_granule: int = 512


_SIMDS = 4
_UNITS = {
    **dict.fromkeys(("gfx90a", "gfx942"), _Unit(512, 8, 8, 64)),
    "gfx950": _Unit(512, 8, 8, 160, 1280),
    **dict.fromkeys(("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"), _Unit(1536, 24, 16, 128)),
    **dict.fromkeys(("gfx1102", "gfx1103", "gfx1150"), _Unit(1024, 16, 16, 128)),
}


def occupancy(kernel: KernelFacts, gfx: str, threads: int) -> Occupancy | None:
    """The most that can be resident, for workgroups of `threads`. None for an arch whose resources are not known."""
    cdna = gfx.startswith("gfx9")
    if (unit := _UNITS.get(gfx)) is None or kernel.wave_size != (64 if cdna else 32):
        return None
    waves = -(-threads // kernel.wave_size)
    per_simd = {"wave slots": unit.waves, "vector registers": unit.vgprs // _round_up(kernel.vgprs, unit.vgpr_granule)}
    if cdna:
        per_simd["scalar registers"] = 800 // max(1, kernel.sgprs)
    allowed = {resource: _SIMDS * count // waves for resource, count in per_simd.items()}
    if kernel.lds_bytes:
        allowed["LDS"] = unit.lds_kib * 1024 // _round_up(kernel.lds_bytes, unit.lds_granule)
    workgroups = min(allowed.values())
    return Occupancy(workgroups, workgroups * waves / _SIMDS, unit.waves, tuple(allowed.items()))


def _round_up(size: int, granule: int) -> int:
    return max(1, -(-size // granule)) * granule
