"""The session files that the window saves results to."""

import os
import re
import time
from itertools import count
from pathlib import Path

from engine.core.commands import UseSession
from engine.core.errors import UserError
from engine.core.paths import ASSETS
from engine.core.setups import SavedSetup
from engine.session.file import has_writer
from workbench.ui.setup.key import SetupKey
from workbench.ui.support.settings import data_folder

SUFFIX = ".ckw"
FILTER = f"Sessions (*{SUFFIX})"
EXAMPLE = ASSETS / "sessions" / f"h100-a8w8-triton{SUFFIX}"


def folder() -> Path:
    return data_folder() / "sessions"


class SessionFiles:
    """Chooses the session file: one for each op or workload and each device, so that none replaces another."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self._key: SetupKey | None = None  # of the results in `path`
        self._earlier: dict[SetupKey, Path] = {}
        self._numbers: dict[SetupKey, int] = {}  # of the setup that was shown, where its file has several
        self._recalls: list[Path] = []  # that the engine has not answered yet
        self.recalled = False  # `path` was reopened because its setup was selected again, and not by the user

    def holds(self, key: SetupKey) -> bool:
        return self._key == key

    def may_hold(self, key: SetupKey) -> bool:
        """Whether the file has this setup's results, or none yet."""
        return self._key in (None, key)

    def to_open(self, path: Path, setup: int | None = None) -> UseSession:
        """The file is locked only by the first edit or sweep, so until then another program may write it."""
        writable = os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)
        if not path.is_file():
            raise UserError(f"{path}: there is no such file")
        if has_writer(path) or (writable and not path.resolve().is_relative_to(ASSETS)):
            return UseSession(path, setup=setup, read_only=True)
        return UseSession(new_file(path.stem), path, setup)

    def to_sweep(self, key: SetupKey, anew: bool = False) -> UseSession | None:
        """The file to switch to before sweeping this setup; None if the current one will do."""
        if self.path and self.may_hold(key) and not anew:
            return None
        name = f"{key.op or key.name[:60]}-{key.target.name or key.target.gfx}" if key.target else key.op
        earlier = None if anew else self._earlier.get(key)
        return UseSession(earlier or new_file(re.sub(r"[^\w.]+", "-", f"{name}-{key.device}")))

    def to_recall(self, key: SetupKey) -> UseSession | None:
        """The file to switch back to, if this setup has earlier results in another one."""
        if self.may_hold(key) or key not in self._earlier:
            return None
        self.path, self._key = self._earlier[key], key
        self._recalls.append(self.path)
        return UseSession(self.path, setup=self._numbers.get(key), read_only=True)

    def used(self, path: Path, replay: bool) -> None:
        self.path = path
        self.recalled = path in self._recalls
        if self.recalled:
            self._recalls.remove(path)
            self._key = next((key for key, own in self._earlier.items() if own == path), None)
        elif replay:
            self._key = None
        elif self._key:
            self._earlier[self._key] = path

    def shows(self, saved: SavedSetup) -> None:
        if self._key:
            self._numbers[self._key] = saved.number

    def started(self, key: SetupKey) -> None:
        self._key = key
        self._numbers.pop(key, None)
        if self.path:
            self._earlier[key] = self.path


def latest(recent: list[Path]) -> Path | None:
    """The first of these files that is a session, and is still there."""
    return next((path for path in recent if path.suffix == SUFFIX and path.is_file()), None)


def new_file(name: str) -> Path:
    try:
        folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder()}: a session cannot be saved there: {error.strerror or error}") from error
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    paths = (folder() / f"{stem}{f'-{number}' if number > 1 else ''}{SUFFIX}" for number in count(1))
    return next(path for path in paths if not path.exists())
