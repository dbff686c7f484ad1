"""The window's settings, which last from one launch to the next."""

from pathlib import Path
from typing import Any

import platformdirs
from PySide6.QtCore import QByteArray, QSettings

from engine.core.paths import APP

_MOST_FILES = 10


def data_folder() -> Path:
    return Path(platformdirs.user_data_dir(APP))


class Settings:
    """The settings file, written when the window closes. A missing or damaged value reads as empty."""

    def __init__(self) -> None:
        self._settings = QSettings(str(data_folder() / "window.ini"), QSettings.Format.IniFormat)
        self._new: dict[str, Any] = {}

    def text(self, key: str) -> str:
        value = self._value(key)
        return value if isinstance(value, str) else ""

    def state(self, key: str) -> QByteArray:
        value = self._value(key)
        return value if isinstance(value, QByteArray) else QByteArray()

    def keep(self, key: str, value: str | QByteArray) -> None:
        self._new[key] = value

    def files(self) -> list[Path]:
        """The recently opened files, latest first."""
        return [Path(name) for name in self.text("files").splitlines()]

    def note_file(self, path: Path) -> None:
        self.put_first("files", str(path.absolute()), _MOST_FILES)

    def save(self) -> None:
        for key, value in self._new.items():
            self._settings.setValue(key, value)
        self._settings.sync()

    def _value(self, key: str) -> object:
        return self._new[key] if key in self._new else self._settings.value(key)

    def put_first(self, key: str, line: str, most: int) -> None:
        """Move a line to the top of a most-recently-used list."""
        self.keep(key, "\n".join(list(dict.fromkeys([line, *self.text(key).splitlines()]))[:most]))
