"""Loads a kernel library, and calls it through the C ABI of csrc/kernels/abi.h."""

import ctypes
import math
from collections.abc import Sequence
from pathlib import Path

from engine.compiler.launches import KernelArguments, Launch
from engine.core.model import Target

FILE_NAME = "library.so"


class KernelFault(Exception):
    """A launch failed. The message is one line."""

    def __init__(self, reason: str, address: int = 0) -> None:
        super().__init__(reason)
        self.address = address  # that the kernel must not touch, if that is known


def _integers(values: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(values))(*values)


class Library:
    """A compiled instance, which says whether it supports some sizes and launches its kernel."""

    def __init__(self, folder: Path) -> None:
        self._library = ctypes.CDLL(str(folder / FILE_NAME))
        self._library.ckw_supports.restype = ctypes.c_bool
        self._library.ckw_launch.restype = ctypes.c_char_p

    def supports(self, sizes: Sequence[int]) -> bool:
        return bool(self._library.ckw_supports(_integers(sizes)))

    def launch(self, buffers: Sequence[int], sizes: Sequence[int], stream: int = 0) -> None:
        if message := self._library.ckw_launch(_integers(buffers), _integers(sizes), ctypes.c_void_p(stream)):
            raise KernelFault(" ".join(message.decode(errors="replace").split()))


class EmulatedLibrary(Library):
    """A library linked with the emulator's HIP runtime. If it has no device code, it only records its launches."""

    def __init__(self, folder: Path, target: Target, workgroups: Sequence[int] = ()) -> None:
        super().__init__(folder)
        for name in ("registered", "launched", "fault"):
            getattr(self._library, f"ckw_emulator_{name}").restype = ctypes.c_char_p
        self._device = (target.gfx.encode(), target.cu_num, _integers(workgroups), len(workgroups))
        self._library.ckw_emulator_reset(*self._device)

    def launch(self, buffers: Sequence[int], sizes: Sequence[int], stream: int = 0) -> None:
        self._library.ckw_emulator_reset(*self._device)
        super().launch(buffers, sizes)
        if fault := self._library.ckw_emulator_fault():
            raise KernelFault(fault.decode())

    def kernels(self) -> tuple[str, ...]:
        """The mangled names of all the kernels that the host code can launch."""
        return tuple(self._library.ckw_emulator_registered().decode().split())

    def kernels_for(self, sizes: Sequence[int]) -> tuple[str, ...]:
        """The mangled names of the kernels that the host code launches for these sizes."""
        self.launch([0] * 32, sizes)
        return self.launched()

    def launched(self) -> tuple[str, ...]:
        """The mangled names of the kernels of the latest launch."""
        return tuple(sorted(set(self._library.ckw_emulator_launched().decode().split())))


class EmulatedKernel:
    """One launch of a `LaunchPlan`. Its workgroups are numbered with x fastest and z slowest."""

    def __init__(self, folder: Path, launch: Launch, target: Target) -> None:
        self._library, self._arguments = ctypes.CDLL(str(folder / launch.library)), KernelArguments(launch)
        self._library.ckw_emulator_run.restype = ctypes.c_char_p
        self._library.ckw_emulator_fault_address.restype = ctypes.c_size_t
        self._shape = target.gfx.encode(), (ctypes.c_uint32 * 5)(*launch.grid, launch.threads, launch.shared_bytes)
        self.workgroups = range(math.prod(launch.grid))

    def run(self, buffers: Sequence[int], workgroups: Sequence[int]) -> None:
        chosen = _integers(workgroups), ctypes.c_size_t(len(workgroups))
        if fault := self._library.ckw_emulator_run(*self._shape, self._arguments.pointing_at(buffers), *chosen):
            raise KernelFault(fault.decode(), self._library.ckw_emulator_fault_address())

    def first_faults(self, buffers: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
        """For each workgroup, the first address at which its first work-item faults when it runs alone; 0 for none."""
        addresses = (ctypes.c_int64 * len(self.workgroups))()
        self._library.ckw_emulator_scout(*self._shape, self._arguments.pointing_at(buffers), addresses)
        return addresses
