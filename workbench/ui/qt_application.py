"""The QApplication, and the settings of the interpreter that keep its event loop responsive."""

import gc
import os
import sys

from PySide6.QtCore import QMessageLogContext, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from engine.core.paths import APP
from workbench.ui.support import theme


def make_application(advice: str) -> QApplication:
    """Create it, or exit with status 2 and `advice` if the display cannot be used."""
    gc.disable()
    gc.freeze()  # or the first collection would go through every module
    sys.setswitchinterval(0.0001)  # the window waits this long each time it wants the GIL back from a busy engine
    application = _connect(advice)
    application.setApplicationName(APP)
    application.setWindowIcon(theme.icon("app"))
    collector = QTimer(application, interval=50)
    collector.timeout.connect(_collect_new_garbage)
    collector.start()
    return application


def _connect(advice: str) -> QApplication:
    """Qt aborts the process when it cannot reach the display, so the message handler is the last chance to explain."""
    said: list[str] = []

    def listen(kind: QtMsgType, context: QMessageLogContext, message: str) -> None:
        said.append(message)
        if kind == QtMsgType.QtFatalMsg:
            print(f"{APP}: the window cannot open ({' '.join(said[0].split())}); {advice}", file=sys.stderr, flush=True)
            os._exit(2)

    qInstallMessageHandler(listen)
    application = QApplication([APP])
    qInstallMessageHandler(None)
    for message in said:
        print(message, file=sys.stderr)
    return application


def _collect_new_garbage() -> None:
    """Look at each object once. A full pass over a large session would stop the window for a quarter of a second.

    Frozen objects are still freed by their reference counts, and results hold no cycles. Collecting only here also
    keeps the engine's thread from ever destroying a widget. A flood of new objects is a file being read, and is not
    looked at even once.
    """
    if (new := gc.get_count()[0]) > 2000:
        if new < 10_000:
            gc.collect()
        gc.freeze()
