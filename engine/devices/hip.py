"""Loading a CK library into a process that already has a HIP runtime."""

import ctypes
import os
import re
from functools import cache
from pathlib import Path

from engine.compiler.library import Library
from engine.core.errors import UserError


def load_on_hip(folder: Path) -> Library:
    torchs_hip()
    try:
        return Library(folder)
    except OSError as error:  # such as a function that the compiler's HIP has and torch's lacks
        why = str(error).removeprefix(str(folder) + os.sep)
        raise UserError(f"a CK kernel cannot be loaded beside this torch: {why}") from error


@cache
def torchs_hip() -> ctypes.CDLL:
    """torch's HIP runtime, made the one that libraries bind to. Another copy would know none of torch's pointers."""
    found = re.search(r" (/.*/libc10_hip\.so)$", Path("/proc/self/maps").read_text(), re.M)
    if not found:
        raise UserError("CK kernels need a ROCm build of torch")
    torchs = ctypes.CDLL(found[1], os.RTLD_NOLOAD | os.RTLD_GLOBAL)  # with all that it depends on
    if len({ctypes.cast(scope.hipLaunchKernel, ctypes.c_void_p).value for scope in (torchs, ctypes.CDLL(None))}) > 1:
        raise UserError("another HIP runtime was loaded ahead of torch's: look at LD_PRELOAD and LD_LIBRARY_PATH")
    return torchs
