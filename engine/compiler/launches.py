"""A launch plan: the kernels that one call of AITER's Python launches, with their grids and arguments.

A builder records it, so that a device can make the same launches with neither Triton nor FlyDSL loaded.
"""

import ctypes
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

PLAN_FILE = "launches.json"
BYTES = "bytes"  # the kind of an argument that is given as its bytes, in hexadecimal
_SCALARS: dict[str, Any] = {"i32": ctypes.c_int32, "i64": ctypes.c_int64, "fp32": ctypes.c_float}
_HIDDEN_POINTERS = 2  # Triton adds these to every kernel, for scratch that these kernels do not use


class Launch(NamedTuple):
    """One launch of one kernel."""

    binary: str  # its file in the artefact
    name: str
    grid: Sequence[int]  # workgroups along x, y and z
    threads: int
    shared_bytes: int
    # Each kind, as Triton names it, and value. A pointer's numbers a buffer: the output, the inputs, the workspaces.
    arguments: Sequence[tuple[str, Any]]
    tile: Sequence[int]  # the rows and columns that a workgroup writes
    offsets: Sequence[int] = ()  # of each pointer in its buffer, in bytes; none if all are 0
    clears: Sequence[int] = ()  # the buffers that the call sets to zero just before this launch

    def __str__(self) -> str:
        grid = "×".join(map(str, self.grid))
        return f"{self.name}: {grid} workgroups of {self.threads} threads, {self.shared_bytes} bytes of shared memory"

    @property
    def library(self) -> str:
        """Its file in an artefact for the emulator."""
        return str(Path(self.binary).with_suffix(".so"))


class LaunchPlan(NamedTuple):
    """The launches of one call, in order."""

    launches: Sequence[Launch]
    workspaces: Sequence[int]  # the bytes of each buffer that the wrapper allocates, such as split-K's partial sums
    zeroed: Sequence[int] = ()  # the buffers that it keeps between calls, such as semaphores, which begin as zeros

    def write(self, folder: Path) -> None:
        (folder / PLAN_FILE).write_text(json.dumps(self), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "LaunchPlan":
        launches, *rest = json.loads((folder / PLAN_FILE).read_bytes())
        return cls([Launch(*each) for each in launches], *rest)


class KernelArguments:
    """A launch's arguments as CUDA and HIP take them: an array with the address of each value."""

    def __init__(self, launch: Launch) -> None:
        values = [_cell(kind, value) for kind, value in launch.arguments]
        pairs = zip(values, launch.arguments, strict=True)
        self._pointers = [(cell, int(value)) for cell, (kind, value) in pairs if kind[0] == "*"]
        self._offsets = launch.offsets or [0] * len(self._pointers)
        self._values = [*values, *(ctypes.c_void_p() for _ in range(_HIDDEN_POINTERS))]
        self._array = (ctypes.c_void_p * len(self._values))(*map(ctypes.addressof, self._values))

    def pointing_at(self, addresses: Sequence[int]) -> "ctypes.Array[ctypes.c_void_p]":
        """The array, for buffers at these addresses."""
        for (cell, buffer), offset in zip(self._pointers, self._offsets, strict=True):
            cell.value = addresses[buffer] + offset
        return self._array


def _cell(kind: str, value: Any) -> Any:
    if kind == BYTES:
        return ctypes.create_string_buffer(bytes.fromhex(value))
    return ctypes.c_void_p() if kind[0] == "*" else _SCALARS[kind](value)
