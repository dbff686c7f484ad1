import gc
import threading

import pytest
from PySide6.QtCore import QEvent

from engine.core.commands import Options
from tests.support.window_driver import Driver, ScriptedEngine
from workbench.ui.window import Window


def pytest_itemcollected(item):
    """Any Qt warning fails a test, but for the offscreen platform's own, about having no window manager."""
    item.add_marker(pytest.mark.qt_log_ignore("^This plugin does not support ", extend=True))


@pytest.fixture(scope="session")
def qapp_args():
    return ["tests", "-platform", "offscreen"]


@pytest.fixture
def launch(qapp, qtbot, tmp_path, monkeypatch):
    """Opens windows that keep their sessions under tmp_path, and checks that closing them leaves no thread behind."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    before, windows = set(threading.enumerate()), []

    def open_window(make_engine=ScriptedEngine, file=None, dtype=None, recall_op=False, **options):
        engines = []
        window = Window(
            lambda emit: engines.append(make_engine(emit)) or engines[0], Options(**options), dtype, recall_op
        )
        windows.append(window)
        window.resize(1366, 768)
        window.start(file)
        driver = Driver(qtbot, window, engines[0])
        driver.settle()
        return driver

    gc.disable()  # as the application does: a collection on the engine's thread could destroy a widget
    gc.freeze()  # so that the collection below looks only at what the test made
    yield open_window
    for window in windows:
        window.close()
        assert not window.engine.isRunning()
        window.deleteLater()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.enable()
    gc.collect()
    gc.unfreeze()
    started = set(threading.enumerate()) - before
    assert not [thread.name for thread in started if not isinstance(thread, threading._DummyThread)]


@pytest.fixture
def ui(launch):
    """A window on a machine with no GPU, whose engine is played by the test."""
    driver = launch()
    driver.find_gpu(None)
    return driver
