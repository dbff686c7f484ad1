"""A session as a file: telling one, finding out whether a program is writing it, and writing a copy."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from engine.core.files import replacing, require_replaceable
from engine.session.schema import APPLICATION, user_errors

# The sessions that this process has locked. Closing any handle on one, other than through SQLite, would drop its lock.
held_here: set[Path] = set()


def is_session(path: Path) -> bool:
    """Whether this is one of our SQLite files, by the application id in its header."""
    if path.resolve() in held_here:
        return True
    try:
        with path.open("rb") as file:
            return file.read(72)[68:] == APPLICATION
    except OSError:
        return False


def has_writer(path: Path) -> bool:
    """Whether a program has the session open for writing."""
    if path.resolve() in held_here:
        return True
    if sys.platform == "win32":  # which cannot test a lock without taking it for a moment
        try:
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=0)) as db:
                db.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            return "locked" in str(error)
        return False
    try:
        with path.open("rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                return True
    except OSError:
        pass
    return False


def require_unused(path: Path) -> None:
    """Refuse to replace a session that is open, since its process would go on writing to a file that is gone."""
    if is_session(path):
        with user_errors(path), closing(sqlite3.connect(path, timeout=0)) as old:
            old.execute("BEGIN EXCLUSIVE")


def write_copy(source: sqlite3.Connection, path: Path) -> None:
    if not is_session(path):
        require_replaceable(path, "a session", rb"(?s).{68}" + APPLICATION)
    require_unused(path)
    with replacing(path) as draft, user_errors(path), closing(sqlite3.connect(draft)) as copy:
        source.backup(copy)
