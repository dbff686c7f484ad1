"""Loads and launches a compiled Triton kernel through the GPU's driver. CUDA and HIP have the same calls for this."""

import ctypes
import weakref
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch

from engine.compiler.launches import KernelArguments, Launch
from engine.devices.hip import torchs_hip
from engine.ops.runner import Unsupported

_MAX_DYNAMIC_SHARED_BYTES = 8  # CUDA's function attribute. Without it a kernel may use 48 KiB.
_REFUSALS = (1, 701)  # both drivers' codes for an invalid value, and for a launch that is out of resources


class Module:
    """A binary, loaded on the current GPU for as long as this object lives."""

    def __init__(self, binary: Path) -> None:
        self.handle = ctypes.c_void_p()
        _call("ModuleLoadData", ctypes.byref(self.handle), binary.read_bytes())
        weakref.finalize(self, _function("ModuleUnload"), self.handle).atexit = False


class GpuKernel:
    """One launch of a plan, ready to be made."""

    def __init__(self, module: Module, launch: Launch) -> None:
        self._module, function = module, ctypes.c_void_p()
        _call("ModuleGetFunction", ctypes.byref(function), module.handle, launch.name.encode())
        if not torch.version.hip:
            _call("FuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, launch.shared_bytes)
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        self._launch = "ModuleLaunchKernel" if torch.version.hip else "LaunchKernel"
        self._shape = (function, *launch.grid, launch.threads, 1, 1, launch.shared_bytes, stream)
        self._arguments = KernelArguments(launch)

    def launch(self, addresses: Sequence[int]) -> None:
        _call(self._launch, *self._shape, self._arguments.pointing_at(addresses), None)


@cache
def _function(name: str) -> Any:
    return torchs_hip()[f"hip{name}"] if torch.version.hip else ctypes.CDLL("libcuda.so.1")[f"cu{name}"]


def _call(name: str, *arguments: object) -> None:
    if code := _function(name)(*arguments):
        if code in _REFUSALS:
            raise Unsupported("it needs more shared memory, registers or workgroups than the GPU allows")
        raise RuntimeError(f"{name} failed with the driver's error {code}")
