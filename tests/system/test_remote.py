"""Workers elsewhere: through a real sshd on loopback, and a stand-in for docker."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from engine.core import commands, events
from engine.core.paths import cache_dir
from engine.ops import NAMES, load_op
from tests.support import simulated
from tests.support.ssh_server import serving
from tests.support.sweeps import (
    ALL_OK,
    EMULATED,
    MI300X,
    SIMULATED,
    SMALL,
    a_result,
    hung_worker,
    is_running,
    said,
    serve,
    shapes,
    statuses_of,
    sweep_until,
    wait_for,
)
from workbench.cli.main import main

REMOTE = replace(SIMULATED, host="server", python=sys.executable)
# As the real one does, it relays the streams to a process that is not its child and does not die with it.
DOCKER = """#!/bin/sh
[ "$1 $2" = "exec -i" ] || exit 125
[ "$3" = rocm ] || { echo "Error response from daemon: No such container: $3" >&2; exit 1; }
shift 3
cd /
cat | setsid "$@" | cat
"""
# What a server with nothing but torch lacks, and then what Windows does.
BARE = "import sys; sys.modules.update(dict.fromkeys(['platformdirs', 'rattler', 'pandas', 'PySide6', 'ray']))"
WINDOWS = """
import asyncio, os, signal, subprocess, sys, filelock, engine.core.files, engine.core.paths
sys.modules["fcntl"] = None
del os.sched_getaffinity, os.killpg, os.sysconf, os.getpgrp, os.O_ASYNC
sys.platform, os.environ["PATHEXT"] = "win32", ".EXE"
import workbench.ui.app
from workbench.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def tools(tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "docker").write_text(DOCKER)
    (folder / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder


@pytest.fixture
def server(tools, tmp_path):
    def start(**environment):
        return stack.enter_context(serving(tools, {"PATH": os.environ["PATH"], "TMPDIR": tmp_path, **environment}))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "own"))  # or the estimator would learn the made-up times
    return lambda count, *more, **faults: simulated.environment(tmp_path / "cache", ["MI300X"] * count, *more, **faults)


@pytest.mark.slow
def test_a_real_kernel_is_verified_in_a_container_on_a_server_that_has_only_torch(server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BARE)
    (tmp_path / "ck-workbench").symlink_to(cache_dir())
    server(PYTHONPATH=tmp_path, XDG_CACHE_HOME=tmp_path)
    options = replace(EMULATED, instances=(78,), host="server", container="rocm", python=sys.executable)
    engine, heard = serve(
        commands.Sweep((SMALL,), options), lambda board: commands.Inspect(board.row(SMALL).result.artefact)
    )
    assert statuses_of(engine.board) == {(78, "ok")}
    assert engine.board.setup.versions["machine"] == "container rocm on server"
    assert heard[-1].facts.gfx == "gfx942"
    wait_for(lambda: not list(tmp_path.glob("ck-workbench-*")))  # nothing of the worker is left there


def test_every_op_lists_its_instances_with_only_what_is_sent_along(tools, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(BARE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    there = commands.Options(device="emulator", container="rocm", python=sys.executable)
    ops = list(map(load_op, NAMES))
    asked = [commands.EstimateCost((), replace(there, op=op.name)) for op in ops]
    heard = serve(commands.FindGpu(there), *asked)[1]
    assert [(each.error, bool(each.instances)) for each in heard[1:]] == [("", True)] * len(ops)


@pytest.mark.parametrize("fault", ["cut", pytest.param("freeze", marks=pytest.mark.slow)])
def test_a_connection_that_fails_mid_sweep_loses_nothing(server, gpus, monkeypatch, fault):
    wire = server(**gpus(2, 0.1))
    if fault == "freeze":
        monkeypatch.setattr("engine.workers.transport.remote._DEAD_S", 4)
    engine, heard = sweep_until(shapes(6), REMOTE, a_result, lambda _: getattr(wire, fault)())
    assert "The connection to server was lost" in said(heard)
    assert wire.connections > 1
    assert statuses_of(engine.board) == ALL_OK
    assert [(len(engine.board.results(each)), engine.board.row(each).blocker) for each in shapes(6)] == [(3, "")] * 6


@pytest.mark.slow
def test_a_crash_there_is_a_candidates_and_another_machines_results_are_kept_apart(server, gpus, monkeypatch):
    wire = server(**gpus(1, crashes=[2]))
    for name, value in gpus(1).items():
        monkeypatch.setenv(name, value)
    steps = commands.Sweep(shapes(1), SIMULATED), commands.FindGpu(REMOTE), commands.Sweep(shapes(1), REMOTE)
    engine, heard = serve(*steps)
    assert events.GpuFound(MI300X, (MI300X,), REMOTE.location) in heard
    assert "unused, since the machine has changed from this one to" in said(heard)
    assert statuses_of(engine.board) == {(1, "ok"), (2, "crashed"), (3, "ok")}
    assert wire.connections == 1


@pytest.mark.slow
def test_stop_does_not_wait_for_a_network_that_has_gone_silent(server, gpus):
    wire, noted = server(**gpus(1, 0.1)), []

    def stop(engine):
        wire.freeze()
        noted.append(time.monotonic())
        engine.post(commands.Stop())

    heard = sweep_until(shapes(9), REMOTE, a_result, stop)[1]
    assert heard[-1] == events.Finished(stopped=True)
    assert time.monotonic() - noted[0] < 3  # Quit included, which gives the hub a moment


@pytest.mark.parametrize("location", [pytest.param("--host=server", marks=pytest.mark.slow), "--container=rocm"])
def test_no_worker_there_outlives_the_application(server, gpus, tmp_path, location):
    environment = gpus(1, spins=[2])
    if "host" in location:
        server(**environment)
    words = ["sweep", "--instances", "2", location, "--python", sys.executable]
    with subprocess.Popen([sys.executable, "-m", "workbench", *words], env=os.environ | environment) as run:
        worker = hung_worker(tmp_path / "cache")
        run.kill()
    wait_for(lambda: not is_running(worker), 20)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--host", "stranger"], "cannot use stranger: Host key verification failed"),
        (["--host", "server", "--python", "/absent/python"], "/absent/python"),
        (["--host", "server", "--python", sys.executable, "--aiter", "/absent"], "/absent: not an AITER tree"),
        (["--container", "absent"], "No such container: absent"),
        (["--host=-V"], "is not a host"),
        (["--host", "server; true"], "is not a host"),
        (["--container=--help"], "is not a container's name"),
        (["--container", "$(true)"], "is not a container's name"),
        (["--ray", "two words"], "is not a Ray cluster's address"),
        (["--python", "python3"], "only with a host"),
    ],
)
def test_a_location_that_cannot_be_used_gets_one_line(server, capsys, more, words):
    if "server" in more or "stranger" in more:
        server()
    assert main(["sweep", *more]) == 2
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("ck-workbench: ")
    assert words in last


def test_the_application_needs_no_part_of_linux_to_tune_elsewhere(tools, gpus, tmp_path):
    def run(*more):
        words = ["sweep", "-i", tmp_path / "s.csv", "--instances", "1,2", "-o", tmp_path / "t.csv", *more]
        return subprocess.run(
            [sys.executable, "-c", WINDOWS, *words], env=os.environ | gpus(1), capture_output=True, text=True
        )

    (tmp_path / "s.csv").write_text("M,N,K\n16,256,4096\n")
    (tools / "docker.EXE").symlink_to("docker")
    assert "built and run on Linux" in run().stderr
    done = run("--container", "rocm", "--python", sys.executable)
    assert done.returncode == 0, done.stderr
    assert "gfx942,304,16,256,4096,torch.int8,1,0," in (tmp_path / "t.csv").read_text()
