"""Loading a CK library into a process that already has a HIP runtime."""

import ctypes
import os
import re
from pathlib import Path

from engine.compiler.library import Library
from engine.errors import UserError


def load_on_hip(folder: Path) -> Library:
    """The library binds to the loaded runtime. A second copy would not know torch's pointers and streams."""
    loaded = set(re.findall(r" (/.*/libamdhip64[^/\n]*)$", Path("/proc/self/maps").read_text(), re.M))
    if len(loaded) != 1:
        raise UserError(f"CK kernels need a ROCm build of torch with one HIP runtime, and {len(loaded)} are loaded")
    ctypes.CDLL(loaded.pop(), os.RTLD_NOLOAD | os.RTLD_GLOBAL)
    return Library(folder)
