"""What the window remembers from one launch to the next. It is written when the window closes."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import QByteArray, QSettings

from workbench.ui import sessions
from workbench.ui.setup.location_form import Site

_MOST_FILES, _MOST_SITES = 10, 4
_BETWEEN = "\t"


class Memory:
    """A value that is missing or damaged reads as empty."""

    def __init__(self) -> None:
        self._settings = QSettings(str(sessions.folder().parent / "window.ini"), QSettings.Format.IniFormat)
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
        """Latest first."""
        return [Path(name) for name in self.text("files").splitlines()]

    def note_file(self, path: Path) -> None:
        self._put_first("files", str(path.absolute()), _MOST_FILES)

    def sites(self) -> list[Site]:
        rows = (line.split(_BETWEEN) for line in self.text("sites").splitlines())
        return [Site._make(row) for row in rows if len(row) == len(Site._fields)]

    def note_site(self, site: Site) -> None:
        self._put_first("sites", _BETWEEN.join(site), _MOST_SITES)

    def save(self) -> None:
        for key, value in self._new.items():
            self._settings.setValue(key, value)
        self._settings.sync()

    def _value(self, key: str) -> object:
        return self._new[key] if key in self._new else self._settings.value(key)

    def _put_first(self, key: str, line: str, most: int) -> None:
        self.keep(key, "\n".join(list(dict.fromkeys([line, *self.text(key).splitlines()]))[:most]))
