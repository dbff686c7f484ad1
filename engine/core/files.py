"""Atomic writing of files: a reader sees the old one or the new one, never a part."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.core.errors import UserError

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
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except FileNotFoundError:
        return
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from error
    if head.strip() and not re.match(start, head):
        raise UserError(f"{path}: exists and is not {what}, so it is not overwritten: name another file")


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Yield a path to write to, which then replaces `path`.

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
