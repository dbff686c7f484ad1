import pytest
from PySide6.QtGui import QDesktopServices


@pytest.fixture
def opened(monkeypatch):
    """What the desktop is asked to open."""
    paths = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: not paths.append(url.toLocalFile()))
    return paths
