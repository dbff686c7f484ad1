"""What can be told of the GPU's driver without torch."""

import os
import platform
import re
from pathlib import Path

_AMD = ("/dev/kfd", "/dev/dxg")  # the second is WSL's, for either vendor
_NVIDIA = ("/dev/nvidiactl",)


def has_driver(amd: bool = False) -> bool:
    return any(Path(name).exists() for name in (_AMD if amd else _AMD + _NVIDIA))


def barred_amd_devices() -> list[str]:
    """The device files that ROCm needs and this user may not open. One render node will do, as in a cluster."""
    nodes = list(Path("/dev/dri").glob("renderD*"))
    needs = {"/dev/kfd": [Path("/dev/kfd")], "/dev/dri": nodes}
    return [name for name, some in needs.items() if not any(os.access(each, os.R_OK | os.W_OK) for each in some)]


def driver_version(amd: bool) -> str:
    """The GPU driver's version, or Linux's for the driver that comes with it."""
    path = Path("/sys/module/amdgpu/version" if amd else "/proc/driver/nvidia/version")
    found = re.findall(r"\d+(?:\.\d+)+", path.read_text()) if path.exists() else []
    return found[0] if found else f"that of Linux {platform.release()}"
