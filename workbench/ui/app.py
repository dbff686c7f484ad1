"""The window's entry point, which loads Qt or explains why it cannot."""

import os
import signal
import sys
from pathlib import Path

from engine.core.commands import Options
from engine.core.errors import UserError

_HEADLESS = "to tune without the window, run: ck-workbench sweep -i SHAPES.csv -o TUNED.csv"


def run(
    file: Path | None, options: Options, dtype: str | None, recall_op: bool = False, setup: int | None = None
) -> int:
    """With `recall_op`, the window opens with the op that was chosen last."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise UserError(f"there is no display; {_HEADLESS}")
    try:
        from workbench.ui.qt_application import make_application
        from workbench.ui.window import Window
    except ImportError as error:
        raise UserError(f"Qt cannot be loaded ({error}); {_HEADLESS}") from error
    from engine.scheduler.engine import Engine

    application = make_application(_HEADLESS)
    window = Window(Engine, options, dtype, recall_op)
    signal.signal(signal.SIGINT, lambda *_: window.close())
    signal.signal(signal.SIGTERM, lambda *_: window.close())
    window.start(file, setup)
    return application.exec()
