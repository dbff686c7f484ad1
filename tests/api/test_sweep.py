"""Sweeps from Python, on made-up GPUs behind real workers."""

import asyncio
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from engine.core.paths import ROOT
from tests.support.sweeps import hung_worker, wait_for
from workbench import api

SHAPES = pd.DataFrame({"M": 16, "N": [256, 512], "K": 4096})
NOTEBOOK, CI_JOB = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.DOTALL)


def children():
    return {int(pid) for each in Path("/proc/self/task").glob("*/children") for pid in each.read_text().split()}


def run(code):
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]])}
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=variables, timeout=600)


def when_it_hangs(folder, act):
    """Act on another thread, once one shape has its results and a kernel hangs on the next."""

    def wait():
        hung_worker(folder)
        wait_for(lambda: len(api.read_session("s.ckw")))
        act()

    thread = threading.Thread(target=wait)
    thread.start()
    return thread


def test_a_sweep_shows_progress_and_returns_what_its_session_has(gpu, capsys):
    gpu(crashes=[3])
    results = api.sweep(SHAPES, instances=[1, "2", 3], session="s.ckw")
    assert "a8w8 for MI300X" in (said := capsys.readouterr().err) and re.search(r"verified (\d+)/\1", said)
    ours = results[results.kernelId <= 3]
    assert list(zip(ours.N, ours.kernelId, ours.status, ours.chosen, strict=True)) == [
        (n, *rest) for n in (256, 512) for rest in ((1, "ok", True), (2, "ok", False), (3, "crashed", False))
    ]
    assert set(results.source) == {"measured"} and not results.attrs["stopped"]
    pd.testing.assert_frame_equal(api.read_session("s.ckw"), results)


@pytest.mark.slow
def test_an_interrupt_keeps_the_results_and_leaves_no_worker_and_the_session_goes_on(gpu, capsys):
    folder, before, handler = gpu(breaks=[0, 1, "hangs"]), children(), signal.getsignal(signal.SIGINT)
    thread = when_it_hangs(folder, lambda: os.kill(os.getpid(), signal.SIGINT))
    some = api.sweep(SHAPES, instances=[1, 2], session="s.ckw")
    thread.join()
    assert some.attrs["stopped"] and set(some.status) == {"ok"}
    assert children() <= before and signal.getsignal(signal.SIGINT) is handler
    pd.testing.assert_frame_equal(api.read_session("s.ckw"), some)
    gpu()
    capsys.readouterr()
    every = api.sweep(session="s.ckw", progress=False)
    assert len(every) > len(some) and list(every[every.chosen].N) == [256, 512] and not capsys.readouterr().err


@pytest.mark.slow
def test_it_runs_in_an_event_loop_and_on_a_thread_where_an_event_stops_it(gpu):
    async def job():
        gpu()
        whole, stop = api.sweep(SHAPES, instances=[1], progress=False), threading.Event()
        (folder := gpu(breaks=[0, 1, "hangs"])).joinpath("busy-0").unlink()
        thread = when_it_hangs(folder, stop.set)
        some = await asyncio.to_thread(api.sweep, SHAPES, instances=[1], session="s.ckw", stop=stop)
        thread.join()
        return whole, some

    before = children()
    whole, some = asyncio.run(job())
    assert 0 < len(some) < len(whole) and some.attrs["stopped"] and children() <= before


@pytest.mark.slow
def test_a_sweep_that_is_stopped_before_it_starts_has_the_columns_and_no_rows(gpu):
    gpu()
    (stop := threading.Event()).set()
    results = api.sweep(SHAPES, stop=stop)
    assert results.empty and results.attrs["stopped"] and results[results.chosen].M.dtype == int


@pytest.mark.slow
def test_each_op_of_a_frame_is_swept_and_an_error_carries_what_was_finished(gpu):
    shapes = SHAPES.assign(op=["a8w8", "a8w8-batched"], B=[None, 2])
    gpu()
    results = api.sweep(shapes, top=1)
    winners = results[results.chosen]
    assert list(winners.op) == ["a8w8", "a8w8-batched"] and winners.B.fillna(0).tolist() == [0, 2]
    gpu(lacks=["a8w8-batched"])
    with pytest.raises(api.Error, match="there is no compiler for it") as raised:
        api.sweep(shapes, top=1)
    assert set(raised.value.results.op) == {"a8w8"}


@pytest.mark.slow
def test_the_manuals_notebook(gpu):
    gpu()
    done = run(f"{NOTEBOOK}\nimport sys; assert not {{'PySide6', 'torch'}} & sys.modules.keys()")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("measured") == 2 and done.stdout.count("faster") + done.stdout.count("undecided") == 2
    assert api.read_session("run.ckw").chosen.sum() == 2


@pytest.mark.slow
def test_the_manuals_ci_job_fails_only_on_a_regression(gpu):
    gpu()
    api.sweep(SHAPES, session="baseline.ckw")
    assert (done := run(CI_JOB)).returncode == 0, done.stderr
    with closing(sqlite3.connect("baseline.ckw")) as db, db:
        db.execute(
            "UPDATE results SET us = us * 0.9 WHERE problem IN (SELECT id FROM problems WHERE sizes LIKE '%512%')"
        )
    done = run(CI_JOB)
    assert done.returncode == 1 and re.findall(r"(\d+) +4096 .* slower", done.stderr) == ["512"]
