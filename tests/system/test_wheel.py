"""The package as a user gets it: built, and installed outside the checkout."""

import csv
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from engine.core.paths import ROOT

pytestmark = pytest.mark.slow

# The command's own entry point, with a timer that clicks Sweep and closes the window at the first verified row.
CLICK = """
import sys
from PySide6.QtCore import QTimer
from workbench.cli import main as cli
from workbench.ui.window import Window

start = Window.start
def driven(window, file):
    def look():
        board = window.results.model.board
        if board and any(not board.row(problem).blocker for problem in board.plans):
            print(window.windowTitle(), "verified", cli.__file__)
            window.close()
        elif not board and window.sweep_button.isEnabled():
            window.sweep_button.click()
    start(window, file)
    QTimer(window, interval=500, timeout=look).start()
Window.start = driven
sys.exit(cli.main(["shapes.csv"]))
"""


def run(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, **how)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def test_the_wheel_opens_its_window_and_sweeps(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    (wheel,), programs = tmp_path.glob("*.whl"), tmp_path / "venv/bin"
    run(programs / "pip", "install", wheel)
    # torch is the user's to supply, and takes gigabytes.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "torch.pth").write_text(str(Path(importlib.util.find_spec("torch").origin).parents[1]))

    homes = {name: str(tmp_path / "home") for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME")}
    outside = {"cwd": tmp_path, "env": {**os.environ, **homes, "QT_QPA_PLATFORM": "offscreen", "PYTHONPATH": ""}}
    (tmp_path / "shapes.csv").write_text("M,N,K\n1,136,4096\n")
    rows = run(programs / "ck-workbench", "sweep", "-i", "shapes.csv", "--instances", "78", **outside)
    assert [row["status"] for row in csv.DictReader(rows.splitlines())] == ["ok"]
    said = run(programs / "python", "-c", CLICK, **outside)
    assert "CK Workbench" in said and f"verified {packages}" in said
