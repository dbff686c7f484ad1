from types import SimpleNamespace

import pytest

from engine.core import lock
from engine.core.errors import UserError


def test_where_folders_cannot_be_locked_writers_still_take_turns(tmp_path, monkeypatch):
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(lock, "TIMEOUT_S", 0.05)
    monkeypatch.setattr(lock, "sys", SimpleNamespace(platform="win32"))
    with lock.locked(tmp_path), pytest.raises(UserError, match="holds its lock"), lock.locked(tmp_path):
        pass
