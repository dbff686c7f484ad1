"""Copying a session into memory with no lock, so that a reader can never hold up the program that writes it.

The writer changes the file only while its journal is hot, and each commit leaves the journal's head different. So what
is read between two looks at a cold and unchanged journal is whole. Anything else is thrown away and read again. Rows
are only ever added, so a large file that changes often is copied a few rows at a time.
"""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from engine.core.errors import UserError
from engine.core.files import read_bytes
from engine.session.file import has_writer, held_here
from engine.session.schema import TABLES, user_errors

_T = TypeVar("_T")
_JOURNAL_HEAD = 2**17  # bytes: its header, which fills a sector, and its first page, whose checksum has a random salt
_PATIENCE_S = 30.0  # for one quiet moment
_STUCK_S = 1.0  # a commit that lasts longer is undone in a copy
_MOST_ROWS = 4096  # in one piece


class _Look(NamedTuple):
    """The state of a file, which any commit changes."""

    journal: bytes
    inode: int
    size: int
    modified: int

    @property
    def hot(self) -> bool:
        return any(self.journal[:1])


class Snapshot:
    """`db` holds the session as it was after one of its writer's commits."""

    def __init__(self, path: Path) -> None:
        self._path, self._real = path, path.resolve()
        self._uri = f"{self._real.as_uri()}?mode=ro&immutable=1"
        self.db = sqlite3.connect(":memory:", uri=True)
        try:
            with user_errors(path):
                self._copy()
        except BaseException:
            self.db.close()
            raise

    def catch_up(self) -> bool:
        """Copy the rows that have been added, and return whether there were any. It gives up on a long commit.

        After a `UserError`, the file must be copied anew.
        """
        with user_errors(self._path):
            if not self._real.exists() or (look := self._look()) == self._seen:
                return False
            if look.inode != self._seen.inode or (look.hot and not has_writer(self._real)):  # or its writer was killed
                raise UserError(f"{self._path}: the file has been replaced")
            try:
                return self._add_rows()
            except TimeoutError:
                return False

    def _copy(self) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline:
            self._seen = self._look()
            try:
                if not (self._seen.hot and not has_writer(self._real)):
                    if not self._between_commits(self._copy_pages):
                        self._copy_in_pieces()
                    return
            except TimeoutError:
                pass
            if self._copy_undone():
                return
        raise UserError(f"{self._path}: the program that writes this session leaves no moment to read it")

    def _copy_pages(self) -> None:
        with closing(sqlite3.connect(self._uri, uri=True)) as source:
            source.backup(self.db)

    def _copy_in_pieces(self) -> None:
        def layout() -> list[str]:
            with self._attached():
                names = ("application_id", "user_version")
                marks = [f"PRAGMA {name} = {self.db.execute(f'PRAGMA file.{name}').fetchone()[0]}" for name in names]
                query = f"SELECT sql FROM file.sqlite_master WHERE type = 'table' AND name IN {TABLES}"
                return [*marks, *(sql for (sql,) in self.db.execute(query))]

        with closing(sqlite3.connect(":memory:")) as empty:
            empty.backup(self.db)
        for statement in self._patiently(layout):
            self.db.execute(statement)
        self._add_rows()

    def _copy_undone(self) -> bool:
        """Copy a file that is in the middle of a commit, as when its writer was killed, and undo that in the copy."""
        if self._real in held_here or not (look := self._look()).hot:
            return False
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            try:
                for suffix in ("", "-journal"):
                    shutil.copyfile(f"{self._real}{suffix}", f"{copy}{suffix}")
            except OSError as cause:
                if self._look() == look:
                    why = f"its unfinished commit cannot be undone in a copy: {cause}"
                    raise UserError(f"{self._path}: {why}") from cause
            if self._look() != look:
                return False
            with closing(sqlite3.connect(copy)) as undone:
                undone.backup(self.db)
        return True

    def _add_rows(self) -> bool:
        """Add all the rows up to one commit, or none."""
        ours = self._last_rows("main")
        seen, theirs, same = self._patiently(partial(self._survey, ours.get("runs", 0)))
        if not same or any(theirs.get(table, 0) < last for table, last in ours.items()):
            raise UserError(f"{self._path}: the file has been replaced")
        try:
            for table in ours:
                self._add_to(table, ours[table], theirs.get(table, 0))
        except TimeoutError:
            with self.db:
                for table, last in ours.items():
                    self.db.execute(f"DELETE FROM {table} WHERE id > ?", [last])
            raise
        self._seen = seen
        return any(theirs.get(table, 0) > last for table, last in ours.items())

    def _add_to(self, table: str, done: int, last: int) -> None:
        rows = _MOST_ROWS

        def piece() -> int:
            nonlocal rows
            end, rows = min(last, done + rows), max(1, rows // 2)  # if it is thrown away, the next is smaller
            with self._attached(), self.db:
                own = {row[1] for row in self.db.execute(f"PRAGMA main.table_info({table})")}
                found = (row[1] for row in self.db.execute(f"PRAGMA file.table_info({table})"))
                columns = ", ".join(f'"{name}"' for name in found if name in own and name.isidentifier())
                self.db.execute(f"DELETE FROM main.{table} WHERE id > ?", [done])
                query = f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM file.{table}"
                self.db.execute(f"{query} WHERE id > ? AND id <= ?", [done, end])
            return end

        while done < last:
            done, rows = self._patiently(piece), min(_MOST_ROWS, rows * 3 + 1)

    def _survey(self, run: int) -> tuple[_Look, dict[str, int], bool]:
        """The file's state and last rows, and whether it has this run of ours."""
        with self._attached():
            query = "SELECT setup, started, settings FROM {}.runs WHERE id = ?"
            ours, theirs = (self.db.execute(query.format(each), [run]).fetchall() for each in ("main", "file"))
            return self._look(), self._last_rows("file"), ours == theirs

    def _last_rows(self, schema: str) -> dict[str, int]:
        tables = self.db.execute(f"SELECT name FROM {schema}.sqlite_master WHERE name IN {TABLES}").fetchall()
        return {name: self.db.execute(f"SELECT max(id) FROM {schema}.{name}").fetchone()[0] or 0 for (name,) in tables}

    @contextmanager
    def _attached(self) -> Iterator[None]:
        """The file as the schema `file`. It is opened anew each time, so that nothing of it is cached."""
        self.db.execute("ATTACH ? AS file", [self._uri])
        try:
            yield
        finally:
            self.db.execute("DETACH file")

    def _patiently(self, read: Callable[[], _T]) -> _T:
        deadline = time.monotonic() + _STUCK_S
        while time.monotonic() < deadline:
            if whole := self._between_commits(read):
                return whole[0]
            time.sleep(0.0005)
        raise TimeoutError

    def _between_commits(self, read: Callable[[], _T]) -> tuple[_T] | None:
        """What was read, if the file stood still meanwhile."""
        if (before := self._look()).hot:
            return None
        try:
            value = read()
        except sqlite3.Error:
            if self._look() == before:
                raise
            return None
        return (value,) if self._look() == before else None

    def _look(self) -> _Look:
        with suppress(sqlite3.Error):  # opening a file makes a network file system look at it again
            sqlite3.connect(self._uri, uri=True).close()
        try:
            status = self._real.stat()
        except OSError as error:
            raise UserError(f"{self._path}: cannot be read: {error.strerror}") from error
        journal = read_bytes(Path(f"{self._real}-journal"), _JOURNAL_HEAD)
        return _Look(journal, status.st_ino, status.st_size, status.st_mtime_ns)
