"""How many workers a machine can run, within whatever limits its control groups set."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

COMPILER_BYTES = 2 * 2**30  # clang's peak on the largest instance
_EMULATORS = 4  # each holds a problem's operands, which may be gigabytes
_FILES_A_WORKER, _OTHER_FILES = 4, 200  # held open by whoever starts it; the usual limit is 1,024


@dataclass(frozen=True)
class Capacity:
    """How many workers of each kind a location can run at once."""

    builders: int
    emulators: int
    gpus: int = 0  # only a cluster says; a machine's are found by torch


def local_capacity(root: Path = Path("/")) -> Capacity:
    """This machine's capacity, from its cores and free memory. Linux only, as workers are."""
    cores = len(os.sched_getaffinity(0))
    facts = dict(line.split()[:2] for line in (root / "proc/meminfo").read_text().splitlines())
    memory = int(facts["MemAvailable:"]) * 1024
    for group in _control_groups(root):
        memory = min([memory, *_numbers(group / "memory.max"), *_numbers(group / "memory.limit_in_bytes")])
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    cores = min(cores, (os.sysconf("SC_OPEN_MAX") - _OTHER_FILES) // _FILES_A_WORKER)
    shares = memory // COMPILER_BYTES
    emulators = max(1, min(cores, _EMULATORS, shares // 2))
    return Capacity(max(1, min(cores, shares - emulators)), emulators)


def _control_groups(root: Path) -> Iterator[Path]:
    """This process's groups, of either version, and those above them. A container sees its own at the top."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        yield from (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents))


def _numbers(*paths: Path) -> list[int]:
    """The numbers in these files. `max` and -1, which mean no limit, are left out."""
    words = (word for path in paths if os.access(path, os.R_OK) for word in path.read_text().split())
    return [int(word) for word in words if word.isdecimal()]
