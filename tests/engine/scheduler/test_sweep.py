"""The engine with real workers, compiler and emulator."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from engine.compiler import kit
from engine.compiler.toolchain import stock_toolchain
from engine.core import commands, events
from engine.core.model import Candidate, Status
from engine.core.paths import cache_dir
from tests.support.sweeps import EMULATED, OTHER, SMALL, is_running, serve, wait_for


def statuses(board, problem):
    return {candidate.instance.kernel_id: result.status for candidate, result in board.results(problem).items()}


@pytest.mark.slow  # test_faults.py resumes a session too
def test_a_session_resumes_without_repeating_anything(tmp_path):
    use = commands.UseSession(tmp_path / "s.ckw")
    serve(use, commands.Sweep((SMALL,), EMULATED))
    engine, heard = serve(use, commands.Sweep((SMALL, OTHER), EMULATED))
    assert statuses(engine.board, SMALL) == statuses(engine.board, OTHER) == {34: Status.OK, 78: Status.OK}
    assert [event for event in heard if isinstance(event, events.Progress)][-1].candidates == 2


def test_a_winner_is_checked_at_the_m_that_its_row_also_serves():
    problem = SMALL.resized(M=16)
    engine, _ = serve(commands.Sweep((problem,), replace(EMULATED, instances=(78,))))
    row = engine.board.row(problem)
    assert [(check.case.problem.shape[0], check.status) for check in row.result.checks] == [(15, Status.OK)]
    assert (row.blocker, row.result.source) == ("", "estimated")


def test_a_split_k_row_needs_no_bias():
    problem = SMALL.resized(K=1024)
    options = replace(EMULATED, instances=(78,), err_ratio=0.25)
    rows = []

    def split(board):
        return commands.Edit((events.Edited(problem, Candidate(board.row(problem).candidate.instance, 1), False),))

    def without_bias(board):
        rows.append(board.row(problem))
        return commands.Sweep((problem,), replace(options, bias=False))

    rows.append(serve(commands.Sweep((problem,), options), split, without_bias)[0].board.row(problem))
    assert {(row.candidate.split_k, row.result.status) for row in rows} == {(1, Status.OK)}
    assert "with a bias" in rows[0].blocker
    assert not rows[1].blocker


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_compiler_outlives_the_application(tmp_path, monkeypatch, how):
    hang = f"echo $$ > {tmp_path}/new$$; mv {tmp_path}/new$$ {tmp_path}/pid; exec sleep 600"
    script = tmp_path / "clang++"
    script.write_text(
        f'#!/bin/sh\ncase "$*" in *composable_kernel*) {hang};; esac\nexec {stock_toolchain().clang} "$@"'
    )
    script.chmod(0o755)
    (tmp_path / "kit").symlink_to(kit.AITER.ensure().parent)
    (tmp_path / "estimators").symlink_to(cache_dir() / "estimators")
    monkeypatch.setenv("CK_WORKBENCH_CLANG", str(script))
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path))
    with subprocess.Popen(
        [sys.executable, "-m", "workbench", "sweep", "--device", "emulator", "--instances", "34"]
    ) as run:
        wait_for(lambda: (tmp_path / "pid").exists() or run.poll() is not None)
        assert run.poll() is None
        os.kill(run.pid, how)
    assert run.returncode == (1 if how == signal.SIGINT else -how)
    wait_for(lambda: not is_running(int((tmp_path / "pid").read_text())), 30)
