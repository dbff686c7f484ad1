"""Which file the results go to. Each op and device gets its own, so one device's results never bury another's."""

import os
import time
from itertools import count
from pathlib import Path

import platformdirs

from engine.commands import UseSession
from engine.errors import UserError
from engine.paths import APP, ASSETS
from workbench.ui.setup.key import Place

SUFFIX = ".ckw"
FILTER = f"Sessions (*{SUFFIX})"
EXAMPLE = ASSETS / "sessions" / f"h100-a8w8-triton{SUFFIX}"


def folder() -> Path:
    return Path(platformdirs.user_data_dir(APP)) / "sessions"


class Sessions:
    def __init__(self) -> None:
        self.path: Path | None = None
        self._place: Place | None = None  # of the results in `path`
        self._earlier: dict[Place, Path] = {}
        self._recalls: list[Path] = []  # that the engine has not answered yet
        self.recalled = False  # `path` came back with its place, and was not opened by the user

    def to_open(self, path: Path) -> UseSession:
        writable = os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)
        if not path.is_file():
            raise UserError(f"{path}: there is no such file")
        if writable and not path.resolve().is_relative_to(ASSETS):
            return UseSession(path)
        return UseSession(new_file(path.stem), copy_of=path)

    def to_sweep(self, place: Place, anew: bool = False) -> UseSession | None:
        """The file to change to before sweeping here, if the one in use will not do."""
        if self.path and self._place in (None, place) and not anew:
            return None
        name = f"{place.op}-{place.target.name or place.target.gfx}" if place.target else place.op
        earlier = None if anew else self._earlier.get(place)
        return UseSession(earlier or new_file(f"{name}-{place.device}".replace(" ", "-")))

    def to_recall(self, place: Place) -> UseSession | None:
        """The file to go back to, if this place has had results that are not in the one in use."""
        if self._place in (None, place) or place not in self._earlier:
            return None
        self.path, self._place = self._earlier[place], place
        self._recalls.append(self.path)
        return UseSession(self.path)

    def used(self, path: Path, replay: bool) -> None:
        self.path = path
        self.recalled = path in self._recalls
        if self.recalled:
            self._recalls.remove(path)
            self._place = next((place for place, own in self._earlier.items() if own == path), None)
        elif replay:
            self._place = None
        elif self._place:
            self._earlier[self._place] = path

    def started(self, place: Place) -> None:
        self._place = place
        if self.path:
            self._earlier[place] = self.path


def new_file(name: str) -> Path:
    try:
        folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder()}: a session cannot be saved there: {error.strerror or error}") from error
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    paths = (folder() / f"{stem}{f'-{number}' if number > 1 else ''}{SUFFIX}" for number in count(1))
    return next(path for path in paths if not path.exists())
