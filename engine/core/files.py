"""Safe writing of the user's files: atomic replacement, backups, and a lock against other writers."""

import hashlib
import itertools
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from engine.core.errors import UserError
from engine.core.paths import cache_dir

LOCK_TIMEOUT_S = 30.0
_LOCKED = "another program holds its lock: export again when that has finished"
_HEAD = 4096  # bytes


def require_writable(path: Path) -> None:
    """Refuse, before any work is spent on it, an output file that could not be written."""
    real = path.resolve()
    if real.is_dir():
        raise UserError(f"{path}: cannot be written: it is a folder")
    if not real.parent.is_dir():
        raise UserError(f"{path}: cannot be written: the folder {path.parent} does not exist")
    if real.exists() and not real.is_file():
        raise UserError(f"{path}: cannot be written: it is not a regular file")
    _refuse_read_only(path)
    with _draft_beside(path) as draft:
        draft.touch()


def require_replaceable(path: Path, what: str, start: bytes) -> None:
    """Like `require_writable`, and also refuse to overwrite a file whose first bytes do not match `start`."""
    require_writable(path)
    if (head := read_bytes(path, _HEAD)).strip() and not re.match(start, head):
        raise UserError(f"{path}: exists and is not {what}, so it is not overwritten: name another file")


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Yield a path to write to, which then replaces `path`: a reader sees the old file or the new, never a part.

    A link stays a link. The file keeps its owner and mode, or takes those of `like`.
    """
    real = path.resolve()
    _refuse_read_only(path)
    with _draft_beside(path) as draft:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        model = like or real
        if model.exists() and not _copy_owner_and_mode(model, draft) and real.exists():
            shutil.copyfile(draft, real)  # a file that we may write but cannot give away is overwritten directly
        else:
            draft.replace(real)


def write_with_backup(path: Path, content: bytes) -> Path | None:
    """Write the file, and return its backup if it held anything. An earlier backup is never overwritten."""
    require_writable(path)
    backup = _back_up(path, old) if (old := read_bytes(path)).strip() else None
    with replacing(path) as draft:
        draft.write_bytes(content)
    return backup


@contextmanager
def restoring(paths: Sequence[Path]) -> Iterator[None]:
    """If the block fails, put these files back as they were: for files that must change together or not at all."""
    before = {path: read_bytes(path) if path.exists() else None for path in paths}
    try:
        yield
    except BaseException:
        for path, content in before.items():
            if content is None:
                path.unlink(missing_ok=True)
            elif content != read_bytes(path):
                with replacing(path) as draft:
                    draft.write_bytes(content)
        raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a table's folder. A lock on the table would be lost when it is replaced, and a lock file be left behind."""
    if sys.platform == "win32":  # which cannot lock a folder, so a file in the cache stands for it
        from filelock import FileLock, Timeout

        name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()
        try:
            with FileLock(cache_dir() / "locks" / name, timeout=LOCK_TIMEOUT_S):
                yield
        except Timeout:
            raise UserError(f"{folder}: {_LOCKED}") from None
        return
    try:
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise UserError(f"{folder}: cannot be opened: {error.strerror}") from error
    try:
        _flock(folder, handle)
        yield
    finally:
        os.close(handle)


def _flock(folder: Path, handle: int) -> None:
    import fcntl

    deadline = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        try:
            return fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise UserError(f"{folder}: {_LOCKED}") from None
            time.sleep(0.02)
        except OSError as error:
            raise UserError(f"{folder}: cannot be locked: {error.strerror}: export to a local folder") from error


def read_bytes(path: Path, size: int = -1) -> bytes:
    """What the file holds; nothing if it is absent."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from error


def outside_model_configs(table: Path) -> Path:
    """The folder for a table's backup or patch. AITER 0.1.7 would read either as a table, in model_configs."""
    folder = table.resolve().parent
    return folder.parent if folder.name == "model_configs" else folder


def _back_up(path: Path, content: bytes) -> Path:
    real, folder = path.resolve(), outside_model_configs(path)
    names = (folder / f"{real.name}{f'.{number}' if number > 1 else ''}.bak" for number in itertools.count(1))
    backup = next(name for name in names if not name.exists() and not name.is_symlink())
    with replacing(backup, like=real) as draft:
        draft.write_bytes(content)
    return backup


def _copy_owner_and_mode(source: Path, file: Path) -> bool:
    """Copy the mode and, if allowed, the owner. Returns whether the owners now match."""
    wanted, found, owned = source.stat(), file.stat(), True
    if (wanted.st_uid, wanted.st_gid) != (found.st_uid, found.st_gid):
        try:
            os.chown(file, wanted.st_uid, wanted.st_gid)
        except PermissionError:
            owned = False
    shutil.copymode(source, file)
    return owned


def _refuse_read_only(path: Path) -> None:
    """Refuse a read-only file, going by its mode too, since root may write anything."""
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise UserError(f"{path}: cannot be written: it is read-only")


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    draft = path.resolve().with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        if draft.exists():
            draft.unlink()
