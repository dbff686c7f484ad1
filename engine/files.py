"""Writing a file so that a reader sees the old one or the new one, never a part."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.errors import UserError


def require_writable(path: Path) -> None:
    """Refuse, before any work is spent on it, an output file that could not be written."""
    real = path.resolve()
    if real.is_dir():
        raise UserError(f"{path}: cannot be written: it is a folder")
    if not real.parent.is_dir():
        raise UserError(f"{path}: cannot be written: the folder {path.parent} does not exist")
    if real.exists() and not real.is_file():
        raise UserError(f"{path}: cannot be written: it is not a regular file")
    if real.exists() and not os.access(real, os.W_OK):
        raise UserError(f"{path}: cannot be written: it is read-only")
    with _draft_beside(path) as draft:
        draft.touch()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which then takes the place of `path`. A link stays a link, and the mode is kept."""
    real = path.resolve()
    with _draft_beside(path) as draft:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)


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
