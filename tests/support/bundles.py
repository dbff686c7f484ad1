"""Bundles of made-up sweeps, with no worker."""

import subprocess
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.bundle.writing import export_bundle
from engine.compiler.aiter_tree import AiterTree
from engine.core.commands import ExportBundle, ExportOptions, Options
from engine.core.events import Bundled, Planned, Recorded
from engine.core.workload import Entry, Workload
from engine.session.leaderboard import Leaderboard
from engine.session.recorder import Recorder
from engine.workers.auditing import audit_here


def recorded(tree: AiterTree, entries: Iterable[Entry], *boards: Leaderboard, name: str = "made up") -> Recorder:
    """A recorder that holds these entries' audit and these boards' results."""
    setup, recorder = boards[0].setup, Recorder(lambda _: None)
    options = Options(device=setup.device, target=setup.target, aiter=tree.root)
    recorder.record(audit_here(Workload(tuple(entries), name), options, [setup.target], lambda _: None))
    for board in boards:
        recorder.start(replace(board.started, settings={**board.started.settings, "aiter": tree.version}))
        recorder.record(Planned(tuple(board.plans.values())))
        recorder.record(Recorded(tuple(each for problem in board.plans for each in board.results(problem).values())))
    return recorder


def bundle(recorder: Recorder, path: Path, allow_estimates: bool = False, **export_options: Any) -> Bundled:
    return export_bundle(ExportBundle(path, allow_estimates, ExportOptions(**export_options)), recorder)


def sourced(
    folder: Path, aiter: Path | str = "", shell: str = "bash", cwd: Path | str = "/"
) -> tuple[int, dict[str, str], str]:
    """The status of sourcing the bundle's env.sh, the AITER_CONFIG_ variables that it exports, and what it says."""
    script = 'set -u; . "$1/env.sh"; ended=$?; env; exit $ended'
    done = _run([shell, "-c", script, shell, folder], aiter, cwd)
    variables = dict(line.split("=", 1) for line in done.stdout.splitlines() if line.startswith("AITER_CONFIG_"))
    return done.returncode, variables, done.stderr


def configs_script(folder: Path, action: str, aiter: Path | str) -> subprocess.CompletedProcess[str]:
    return _run(["sh", folder / "triton-configs.sh", action], aiter, "/")


def _run(command: list[str | Path], aiter: Path | str, cwd: Path | str) -> subprocess.CompletedProcess[str]:
    environment = {"PATH": "/usr/bin:/bin", "AITER_DIR": str(aiter)}
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
