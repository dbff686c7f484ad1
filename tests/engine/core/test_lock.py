from types import SimpleNamespace

import pytest

from engine.core import files
from engine.core.errors import UserError


def test_where_folders_cannot_be_locked_writers_still_take_turns(tmp_path, monkeypatch):
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(files, "LOCK_TIMEOUT_S", 0.05)
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    with files.locked(tmp_path), pytest.raises(UserError, match="holds its lock"), files.locked(tmp_path):
        pass
