"""`--version`, and what the program loads as it starts."""

import os
import subprocess
import sys

import pytest

from engine.core.paths import ROOT
from engine.core.version import VERSION
from workbench.cli.main import main

START = """
import importlib, pkgutil, sys
import workbench.cli.commands as commands
from workbench.cli.main import main
for each in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{commands.__name__}.{each.name}")
from PySide6.QtCore import QTimer
from workbench.ui.window import Window
start = Window.start
Window.start = lambda window, *opened: (start(window, *opened), QTimer.singleShot(0, window.close))
assert main([]) == 0
print(*{name.partition(".")[0] for name in sys.modules})
"""


def test_it_names_the_aiter_and_ck_in_use(tree, capsys, tmp_path):
    assert main(["--version", "--aiter", str(tree.root)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"CK Workbench {VERSION}",
        f"AITER 0.1.7.post2.dev18 (in {tree.root})",
        f"Composable Kernel 1.2.0 (in {tree.ck})",
    ]
    (tmp_path / "aiter/ops").mkdir(parents=True)
    assert main(["--aiter", str(tmp_path), "--version"]) == 0
    assert "Composable Kernel not found" in capsys.readouterr().out
    assert main(["--version", "--ck", str(tmp_path)]) == 2


def test_it_fetches_nothing(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr("engine.compiler.aiter_tree._INSTALLED", None)
    assert main(["--version"]) == 0
    assert "AITER 0.1.7.post2.dev18 (the kit's, to be fetched" in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_neither_the_commands_nor_the_window_start_with_pandas(tmp_path):
    variables = {"XDG_DATA_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path), "QT_QPA_PLATFORM": "offscreen"}
    loaded = subprocess.check_output([sys.executable, "-c", START], cwd=ROOT, env=os.environ | variables, text=True)
    assert "pyqtgraph" in loaded.split() and not {"pandas", "torch"} & {*loaded.split()}
