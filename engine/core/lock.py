"""A lock on a table's folder, so that two programs that export at once both keep their rows."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from engine.core.errors import UserError
from engine.core.paths import cache_dir

TIMEOUT_S = 30.0
_HELD = "another program holds its lock: export again when that has finished"


def locked(folder: Path) -> AbstractContextManager[None]:
    """Lock the folder. A lock on the table would be lost when it is replaced, and a lock file would be left behind."""
    return _lock_proxy_file(folder) if sys.platform == "win32" else _lock_folder(folder)


@contextmanager
def _lock_proxy_file(folder: Path) -> Iterator[None]:
    """Windows cannot lock a folder, so a file in the cache stands for it."""
    from filelock import FileLock, Timeout

    name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()
    try:
        with FileLock(cache_dir() / "locks" / name, timeout=TIMEOUT_S):
            yield
    except Timeout:
        raise UserError(f"{folder}: {_HELD}") from None


@contextmanager
def _lock_folder(folder: Path) -> Iterator[None]:
    try:
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise UserError(f"{folder}: cannot be opened: {error.strerror}") from error
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while not _acquired(folder, handle):
            if time.monotonic() > deadline:
                raise UserError(f"{folder}: {_HELD}")
            time.sleep(0.02)
        yield
    finally:
        os.close(handle)


def _acquired(folder: Path, handle: int) -> bool:
    import fcntl

    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise UserError(f"{folder}: cannot be locked: {error.strerror}: export to a local folder") from error
    return True
