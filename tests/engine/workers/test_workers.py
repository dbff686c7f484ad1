"""A worker, its hub, and what passes between them and the engine."""

import io
import os
import queue
import resource
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from engine.compiler.toolchain import BuildError
from engine.core.commands import FindGpu, Options
from engine.core.errors import UserError
from engine.core.events import GpuFound
from engine.core.location import Location
from engine.core.model import Candidate, Case, Problem, Status, Target
from engine.workers import artefacts as artefact_files
from engine.workers import jobs
from engine.workers.capacity import local_capacity
from engine.workers.protocol import decode, encode
from engine.workers.service import OpContext
from engine.workers.transport import hub, launch
from engine.workers.transport.local import LocalLink
from engine.workers.worker import Worker
from tests.support.kernels import MI300X


def test_time_in_which_the_engine_was_suspended_is_not_a_workers_silence(monkeypatch):
    clock, heard = SimpleNamespace(now=0), []
    monkeypatch.setattr("engine.workers.worker.time", SimpleNamespace(monotonic=lambda: clock.now))
    mute = SimpleNamespace(send=lambda line: None, kill=lambda: None)
    worker = Worker(SimpleNamespace(responsive=True, open=lambda *_: mute), "builder-0", print)
    worker.start(FindGpu(), heard.append, 10)
    for clock.now in (3600, 3601):
        worker.check_timeout()
    assert not heard
    for clock.now in range(3602, 3612):
        worker.check_timeout()
    assert heard == [jobs.Died(Status.TIMEOUT, "no answer within 10 s")]


def test_a_large_machine_starts_no_more_workers_than_it_may_open_files_for(tmp_path, monkeypatch):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/meminfo").write_text(f"MemAvailable: {2 << 30} kB\n")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(384))
    monkeypatch.setattr("os.sysconf", {"SC_OPEN_MAX": 1024}.get)
    assert local_capacity(tmp_path).builders == 206


def test_a_worker_dumps_no_core():
    replies = queue.SimpleQueue()
    with closing(LocalLink()) as link:
        child = link.open("query-0", replies.put)
        child.send(encode(jobs.WarmUp("a8w8")))
        assert decode(replies.get(timeout=120)) == jobs.Done()
        assert resource.prlimit(child.process.pid, resource.RLIMIT_CORE) == (0, 0)


def test_a_hub_that_is_told_to_end_leaves_nothing_behind(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(launch.command(Location()), env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as run:
        run.stdin.write(launch.opening(Location()) + b"open 1 builder-0\njob 1 " + encode(jobs.WarmUp("a8w8")))
        run.stdin.flush()
        assert run.stdout.readline().startswith(hub.GREETING)
        assert run.stdout.readline() == b"1 " + encode(jobs.Done())
        (folder,) = tmp_path.iterdir()
        (worker,) = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        assert f"TMPDIR={folder}" in Path(f"/proc/{worker}/environ").read_text().split("\0")
        run.terminate()
        assert (run.wait(), run.stderr.read()) == (1, b"it was told to end\n")
    assert not list(tmp_path.iterdir())


def test_a_hub_that_cannot_start_a_worker_says_why_and_goes_on():
    def refuse(*_):
        raise UserError("too many")

    given = []
    requests = iter([b"open 1 builder-0\n", b"job 1 {}\n", b"kill 1\n", b"ping 0\n", b""])
    hub.relay(SimpleNamespace(open=refuse), requests.__next__, given.append)
    assert given == [b"1 " + encode(jobs.SetupError("too many", by_link=True)), b"0 \n"]


def test_nothing_that_a_worker_says_leads_out_of_a_folder(tmp_path, monkeypatch):
    odd = Target("../gfx942", 304, "MI300A/X")
    assert decode(encode(GpuFound(odd, (odd, MI300X)))).gpus == (Target("..-gfx942", 304, "MI300A-X"), MI300X)
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "cache"))
    zipfile.ZipFile(zipped := io.BytesIO(), "w").close()
    artefact_files.unpack({"../../out": zipped.getvalue()})
    assert not list(tmp_path.iterdir())


def test_a_specialisation_that_does_not_compile_fails_no_other(tree):
    def compile_(calls):
        if any("MNKPadding" in instance for instance, _ in calls):
            raise BuildError("static assertion failed")
        return ["0123"] * len(calls)

    context = OpContext(Options(), "emulator", MI300X, print)
    context.builder.compiler = lambda *_: SimpleNamespace(build=compile_)
    candidate = Candidate(context.op.instances(tree, MI300X)[78])
    calls = [(Case(Problem.of("int8", M=m, N=1024, K=4096)), candidate) for m in (256, 255, 512)]
    with patch("engine.workers.service.note_built"):
        outcomes = context.build(calls)
    assert [outcomes[call][0] for call in calls] == [Status.OK, Status.BUILD_FAILED, Status.OK]


def test_no_part_of_a_host_can_be_taken_for_an_option():
    launch.require_plain(Location("ssh://first-last@my-server:22"))
    with pytest.raises(UserError, match="is not a host"):
        launch.require_plain(Location("me@-V"))
