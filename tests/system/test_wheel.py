"""The package as a user gets it: installed by one `pip install` into a clean environment, outside the checkout."""

import csv
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from engine.core.paths import ROOT
from engine.core.version import VERSION

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("installed")]

# The command's own entry point, with a timer that clicks Sweep and closes the window at the first verified row.
CLICK = """
import sys
from PySide6.QtCore import QTimer
from workbench.cli import main as cli
from workbench.ui.window import Window

start = Window.start
def driven(window, *opened):
    def look():
        board = window.results.model.board
        if board and any(not board.row(problem).blocker for problem in board.plans):
            print(window.windowTitle(), "verified", cli.__file__)
            window.close()
        elif not board and window.sweep_button.isEnabled():
            window.sweep_button.click()
    start(window, *opened)
    QTimer(window, interval=500, timeout=look).start()
Window.start = driven
sys.exit(cli.main(["shapes.csv"]))
"""
LOAD = """
from workbench import api
results = api.read_session("run.ckw")
print(*results[results.chosen][["instance", "source"]].iloc[0], api.__file__)
"""
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "workbench", "engine", "csrc", "assets")
TORCH = importlib.metadata.version("torch").partition("+")[0]


def run(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, **how)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


class Installed:
    """A new virtual environment, with a folder to work in."""

    def __init__(self, folder, source):
        run(sys.executable, "-m", "venv", folder / "venv")
        self.folder, self.source = folder, source
        (self.packages,) = folder.glob("venv/lib/*/site-packages")

    def run(self, program, *words):
        homes = {name: str(self.folder / "home") for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME")}
        variables = {**os.environ, **homes, "QT_QPA_PLATFORM": "offscreen", "PYTHONPATH": ""}
        return run(self.folder / "venv/bin" / program, *words, cwd=self.folder, env=variables)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is now, committed."""
    folder = tmp_path_factory.mktemp("repository")
    git = (
        "git",
        f"--git-dir={folder}/.git",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=T",
        "-c",
        "user.email=t@t.invalid",
    )
    run("git", "init", folder)
    run(*git, "add", *SOURCES, cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "-m", "The checkout", cwd=ROOT)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, tmp_path_factory):
    folder, source = tmp_path_factory.mktemp(request.param), f"git+{repository.as_uri()}"
    if request.param == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT)
        (source,) = folder.glob("*.whl")
    (folder / "constraints.txt").write_text(f"torch=={TORCH}")  # the latest may be a build of several GB
    (folder / "shapes.csv").write_text("M,N,K\n1,136,4096\n")
    environment = Installed(folder, source)
    environment.run("pip", "install", "--no-compile", "--constraint", "constraints.txt", source)
    yield environment
    shutil.rmtree(folder)


def test_it_sweeps_exports_reports_and_loads_into_pandas(installed):
    assert installed.run("ck-workbench", "--version").startswith(f"CK Workbench {VERSION}\n")
    sweep = ("sweep", "-i", "shapes.csv", "--device", "emulator", "--instances", "78", "--session", "run.ckw")
    rows = installed.run("ck-workbench", *sweep, "-o", "tuned.csv", "--allow-estimates", "--force")
    assert [row["status"] for row in csv.DictReader(rows.splitlines())] == ["ok"]
    assert [row["kernelId"] for row in csv.DictReader((installed.folder / "tuned.csv").read_text().split())] == ["78"]
    installed.run("ck-workbench", "report", "run.ckw", "-o", "report.html")
    assert "4096" in (installed.folder / "report.html").read_text(encoding="utf-8")
    assert installed.run("python", "-c", LOAD).startswith(f"78 estimated {installed.packages}")
    assert (installed.packages / "workbench/py.typed").exists()


def test_its_window_sweeps(installed):
    if not isinstance(installed.source, Path):
        pytest.skip("pip makes the same wheel of a git URL")
    said = installed.run("python", "-c", CLICK)
    assert "CK Workbench" in said and f"verified {installed.packages}" in said


def test_a_torch_that_is_there_is_untouched(installed):
    """It is labelled as an old build for ROCm, which no index has, and which any pin would have pip replace."""
    installed.run("pip", "uninstall", "--yes", "ck-workbench")
    (metadata,) = installed.packages.glob("torch-*.dist-info/METADATA")
    metadata.write_bytes(re.sub(rb"(?m)^Version: .*", b"Version: 2.0.1+rocm5.4", metadata.read_bytes(), count=1))
    metadata.parent.rename(installed.packages / "torch-2.0.1+rocm5.4.dist-info")
    files = [installed.packages / "torch/__init__.py", *installed.packages.glob("torch-*/*")]
    before = [path.stat().st_ctime_ns for path in files]
    said = installed.run("pip", "install", "--no-compile", "--upgrade", installed.source)
    assert said.endswith(f"Successfully installed ck-workbench-{VERSION}\n")
    assert [path.stat().st_ctime_ns for path in files] == before
