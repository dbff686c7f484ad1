"""Several GPUs, and bad ones. They are simulated, in real worker processes."""

import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from engine.core import commands, events
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.targets import find_target
from engine.devices.detect import choose, find_gpus, gpu_name
from engine.estimator.history import recall
from engine.ops import load_op
from engine.scheduler.engine import Engine
from engine.workers.capacity import Capacity, local_capacity
from tests.support import simulated
from tests.support.sweeps import (
    ALL_OK,
    SIMULATED,
    a_result,
    gpus_of,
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

H100, MI300X, MI355X = (find_target(name, None, None) for name in ("H100", "MI300X", "MI355X"))


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    def set_up(gpus, *more, **faults):
        for name, value in simulated.environment(tmp_path, ["MI300X"] * gpus, *more, **faults).items():
            monkeypatch.setenv(name, value)

    return set_up


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({}, (1, 3)),
        ({"most_gpus": 1}, (1,)),
        ({"most_gpus": 8}, (1, 3)),
        ({"gpus": (3,)}, (3,)),
        ({"target": MI355X}, (2,)),
    ],
)
def test_the_gpus_of_a_sweep_are_of_one_model(options, numbers):
    choice = choose(load_op("a8w8"), Options(**options), [H100, MI300X, MI355X, MI300X])
    assert choice.gpus == numbers
    assert ("GPU 0 is H100" in choice.remark) == ("gpus" not in options)


@pytest.mark.parametrize(("gpus", "words"), [((1, 2), "different models"), ((3,), "no GPU 3"), ((0,), "does not run")])
def test_gpus_that_are_named_must_suit(gpus, words):
    with pytest.raises(UserError, match=words):
        choose(load_op("a8w8"), Options(gpus=gpus), [H100, MI300X, MI355X])


def test_cards_are_named_and_counted_as_aiter_does(monkeypatch):
    cards = [
        SimpleNamespace(
            name="AMD Instinct MI300X", gcnArchName="gfx942:sramecc+", multi_processor_count=304, uuid="a-1"
        ),
        SimpleNamespace(name="AMD Radeon RX 7900 XTX", gcnArchName="gfx1100", multi_processor_count=48, uuid="b-2"),
    ]
    cuda = SimpleNamespace(is_available=lambda: True, device_count=lambda: 2, get_device_properties=cards.__getitem__)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, version=SimpleNamespace(hip="7.0")))
    monkeypatch.setattr("engine.devices.detect.has_driver", lambda: True)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "6,3")
    assert find_gpus() == (MI300X, find_target("RX 7900 XTX", None, None))
    assert gpu_name(1) == "3 (b2)"


def test_times_taken_with_events_are_announced_and_kept_apart(simulate):
    simulate(1, timer="events")
    engine, heard = sweep_until(shapes(1), SIMULATED)
    assert "taken with events" in said(heard) and engine.board.setup.versions["timer"] == "events"
    assert statuses_of(engine.board) == ALL_OK and not learnt(engine.board)


def test_a_gpu_whose_worker_has_another_timer_is_set_aside(simulate):
    simulate(2, 0.05, blind=[0])
    engine, heard = sweep_until(shapes(2), SIMULATED)
    assert "began with timer profiler, and a worker now finds events" in said(heard)
    assert "timer" not in engine.board.setup.versions and gpus_of(engine.board) == [{"1"}] * 2


def test_times_on_a_shared_gpu_teach_nothing_and_are_all_taken_again(simulate, tmp_path):
    def swept(options):
        engine = Engine(lambda event: isinstance(event, events.Finished) and engine.post(commands.Quit()))
        engine.post(commands.UseSession(tmp_path / "s.ckw"))
        engine.post(commands.Sweep(shapes(1), options))
        engine.serve()
        return sorted(each.us for each in engine.board.results(shapes(1)[0]).values()), learnt(engine.board)

    simulate(1, shared=True)
    assert swept(SIMULATED) == ([33, 36, 39], [])
    simulate(1)
    assert swept(replace(SIMULATED, instances=(1,))) == ([11, 12, 13], [11, 12, 13])


def learnt(board):
    return sorted(us for *_, us in recall("a8w8", board.instances(board.plans), 100))


def test_every_gpu_works_and_a_problem_is_timed_on_one_even_when_it_has_to_move(simulate, tmp_path):
    simulate(3, 0.05, together=3)
    use, problems = commands.UseSession(tmp_path / "s.ckw"), shapes(6)
    before = gpus_of(serve(use, commands.Sweep(problems, SIMULATED))[0].board)
    assert sorted(map(sorted, before)) == [["0"], ["0"], ["1"], ["1"], ["2"], ["2"]]
    engine, heard = serve(use, commands.Sweep(problems, replace(SIMULATED, instances=(1, 2, 3, 4), gpus=(0, 1))))
    for was, now in zip(before, gpus_of(engine.board), strict=True):
        assert now in ([{"0"}, {"1"}] if was == {"2"} else [was])
    assert "other GPUs" in said(heard)


@pytest.mark.parametrize("how", [pytest.param("dies", marks=pytest.mark.slow), "wrong"])
def test_a_gpu_that_breaks_is_set_aside_and_no_candidate_is_blamed(simulate, how):
    simulate(2, 0.02, breaks=[1, 1, how], together=2)
    engine, heard = sweep_until(shapes(4), SIMULATED)
    assert "GPU 1 keeps failing, and is set aside" in said(heard)
    assert statuses_of(engine.board) == ALL_OK
    assert all(len(gpus) == 1 for gpus in gpus_of(engine.board))
    assert not any(engine.board.row(problem).blocker for problem in shapes(4))


def test_when_the_only_gpu_breaks_the_sweep_ends_with_what_it_has(simulate):
    simulate(1, breaks=[0, 1, "wrong"])
    engine, heard = sweep_until(shapes(2), SIMULATED)
    assert "GPU 0 keeps failing, and there is no other" in said(heard, events.Failed)
    assert {status for _, status in statuses_of(engine.board)} == {"ok"}


def test_a_fault_that_surfaces_late_is_traced_to_its_kernel_and_the_gpu_stays(simulate):
    simulate(1, late=[2])
    engine, heard = sweep_until(shapes(1), SIMULATED)
    assert statuses_of(engine.board) == {(1, "ok"), (2, "crashed"), (3, "ok")}
    assert heard[-1] == events.Finished(stopped=False)


def test_an_artefact_that_leaves_the_cache_is_built_again(simulate, tmp_path):
    simulate(1)
    engine, _ = sweep_until(shapes(3), SIMULATED, a_result, lambda _: shutil.rmtree(tmp_path / "builds"))
    assert statuses_of(engine.board) == ALL_OK
    assert (tmp_path / "builds").is_dir()


def test_the_winners_are_printed_even_if_their_files_cannot_be_written(simulate, tmp_path, monkeypatch, capsys):
    simulate(1)
    (tmp_path / "out").mkdir()
    monkeypatch.setattr("engine.scheduler.engine.remember", lambda *_: (tmp_path / "out").rmdir())
    assert main(["sweep", "--instances", "1", "-o", str(tmp_path / "out/t.csv")]) == 2
    assert ",ok,measured," in capsys.readouterr().out


def test_a_session_alone_is_enough_to_resume_it(simulate, tmp_path, capsys):
    simulate(1)
    (tmp_path / "s.csv").write_text("B,M,N,K\n2,16,256,512\n")
    session = ["sweep", "--session", str(tmp_path / "s.ckw")]
    assert main([*session, "--op", "a8w8-batched", "-i", str(tmp_path / "s.csv"), "--instances", "1"]) == 0
    first = capsys.readouterr().out
    assert main(session) == 0
    out, err = capsys.readouterr()
    assert (out, "verified 0/0" in err) == (first, True)
    assert main([*session, "-i", str(tmp_path / "s.csv")]) == 2
    assert "give --op a8w8-batched" in capsys.readouterr().err


def test_stop_ends_a_hung_kernel_within_a_second(simulate, tmp_path):
    simulate(1, spins=[2])
    noted = []

    def stop(engine):
        noted.extend([hung_worker(tmp_path), time.monotonic()])
        engine.post(commands.Stop())

    _, heard = sweep_until(
        shapes(1), SIMULATED, bool, lambda engine: threading.Thread(target=stop, args=[engine]).start()
    )
    assert time.monotonic() - noted[1] < 1
    assert heard[-1] == events.Finished(stopped=True)
    assert not is_running(noted[0])


def test_a_worker_that_hangs_with_the_gil_dies_with_the_application(simulate, tmp_path):
    simulate(1, spins=[2])
    with subprocess.Popen([sys.executable, "-m", "workbench", "sweep", "--instances", "2"]) as run:
        worker = hung_worker(tmp_path)
        run.kill()
    wait_for(lambda: not is_running(worker), 10)


@pytest.mark.parametrize(
    ("groups", "files", "capacity"),
    [
        ("0::/", {}, Capacity(64, 4)),
        ("0::/", {"memory.max": str(16 << 30), "cpu.max": "max 100000"}, Capacity(4, 4)),
        ("0::/slurm/job", {"slurm/cpu.max": "250000 100000", "slurm/job/memory.max": "max"}, Capacity(3, 3)),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": str(3 << 30)}, Capacity(1, 1)),
        (
            "2:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            Capacity(64, 4),
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "800000", "cpu/cpu.cfs_period_us": "100000"}, Capacity(8, 4)),
    ],
)
def test_compiles_are_bounded_by_a_control_groups_memory_and_cores(tmp_path, monkeypatch, groups, files, capacity):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    machine = {"proc/meminfo": f"MemTotal: 1 kB\nMemAvailable: {512 << 20} kB", "proc/self/cgroup": groups}
    for name, text in (machine | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert local_capacity(tmp_path) == capacity
