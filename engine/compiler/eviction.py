"""Keeps the cache of builds under its cap, by removing what has gone unused for longest."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from engine.core.errors import UserError

CAP_VARIABLE, _DEFAULT_GB = "CK_WORKBENCH_CACHE_GB", 20
_EVERY_S = 120
_IN_USE_S = 3600  # a running sweep may need anything that was used within this time, so that stays, cap or no cap
_FOLDERS_OF_ENTRIES = ("drafts", "triton", "triton-ir")


def cap_bytes() -> float:
    text = os.environ.get(CAP_VARIABLE) or str(_DEFAULT_GB)
    if not text.replace(".", "", 1).isdecimal():
        raise UserError(f"{CAP_VARIABLE} is {text!r}, which is not a number of gigabytes")
    return float(text) * 1e9


def trim_when_due(builds: Path) -> None:
    """Trim the cache if no process has done so in the last two minutes."""
    stamp = builds / ".trimmed"
    if not stamp.exists() or time.time() - stamp.stat().st_mtime > _EVERY_S:
        cap = cap_bytes()
        stamp.touch()
        trim(builds, cap)


def trim(builds: Path, cap: float) -> None:
    entries = []
    for path in (*builds.iterdir(), *(each for name in _FOLDERS_OF_ENTRIES for each in (builds / name).glob("*"))):
        with suppress(OSError):  # another process has just moved or removed it
            if path.is_dir() and not path.is_symlink() and path.name not in _FOLDERS_OF_ENTRIES:
                entries.append((path.stat().st_mtime, sum(each.lstat().st_size for each in path.rglob("*")), path))
    excess = sum(size for _, size, _ in entries) - cap
    for used, size, path in sorted(entries):
        if excess <= 0 or time.time() - used < _IN_USE_S:
            break
        shutil.rmtree(path, ignore_errors=True)
        excess -= size
