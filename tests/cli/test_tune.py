"""`tune` as a user runs it, on simulated GPUs."""

import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from engine.core.paths import ROOT
from engine.session.store import read_boards
from tests.support import simulated
from tests.support.bf16_sweeps import with_triton_rows
from tests.support.ssh_server import serving
from tests.support.sweeps import hung_worker
from tests.support.table_boards import rows_of
from workbench.cli.main import main

MISS = "[aiter] shape is M:16, N:{}, not found tuned config in /tmp/{}.csv, will use default config!\n"
A8W8 = MISS.format("768, K:4096, q_dtype_w:torch.int8", "a8w8_tuned_gemm")
BLOCKSCALE = MISS.format("30720, K:8192", "a8w8_blockscale_tuned_gemm")  # by far the heaviest
KIND = "dtype='torch.bfloat16' otype='torch.bfloat16' bias=False, scaleAB=False, bpreshuffle=False"
BF16 = MISS.format(f"4096, K:1024 {KIND}", "bf16_tuned_gemm")
TUNE = ["tune", "server.log", "-o", "out"]


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    def use(name, **faults):
        for variable, value in simulated.environment(tmp_path / "cache", [name], **faults).items():
            monkeypatch.setenv(variable, value)

    use("MI300X")
    monkeypatch.chdir(tmp_path)
    Path("server.log").write_text(A8W8 + BLOCKSCALE)
    return use


def summary(capsys):
    printed = capsys.readouterr()
    return {row["op"]: row for row in csv.DictReader(printed.out.splitlines())}, printed.err


def names():
    return sorted(path.name for path in Path().iterdir())


def fates(rows):
    return {op: row["fate"] for op, row in rows.items()}


def test_a_log_becomes_a_bundle_and_the_same_command_then_sweeps_nothing(tree, tmp_path, capsys):
    assert main(TUNE) == 0
    rows, said = summary(capsys)
    assert fates(rows) == {"a8w8": "written", "a8w8-blockscale": "written"} and "measured, as a geometric mean" in said
    assert said.index("a8w8-blockscale for") < said.index("a8w8 for")
    paths = tree.configs / "a8w8_tuned_gemm.csv", Path("out/a8w8_tuned_gemm.csv")
    shipped, deployed = ({(row["M"], row["N"], row["K"]) for row in rows_of(path)} for path in paths)
    assert deployed - shipped == {("16", "768", "4096")} and shipped < deployed
    work = simulated.busy_periods(tmp_path / "cache")
    assert main(TUNE) == 0
    assert summary(capsys)[0] == rows and simulated.busy_periods(tmp_path / "cache") == work
    assert names() == ["cache", "out", "server.log"]


def test_an_ops_failure_costs_only_that_op(gpu, capsys):
    gpu("MI300X", lacks=["a8w8-blockscale"])
    assert main([*TUNE, "--top", "3"]) == 1
    rows, said = summary(capsys)
    assert fates(rows) == {"a8w8": "written", "a8w8-blockscale": "failed"} and "a8w8-blockscale failed: " in said
    assert read_boards(Path("out/session.ckw")).failures == {"a8w8-blockscale": rows["a8w8-blockscale"]["detail"]}
    gpu("MI300X")
    assert main([*TUNE, "--top", "3"]) == 0 and not read_boards(Path("out/session.ckw")).failures


@pytest.mark.slow
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_job_resumes(gpu, tmp_path, capsys, end):
    gpu("MI300X", spins=[70])  # only a8w8 has so many instances
    with subprocess.Popen(
        [sys.executable, "-m", "workbench", *TUNE], env=_with_the_source(), stdout=subprocess.PIPE
    ) as job:
        hung_worker(tmp_path / "cache")
        job.send_signal(end)
        printed = job.communicate()[0].decode()
    if end == signal.SIGINT:
        assert job.returncode == 1 and printed.count(",written,") == 1 and printed.count(",held back,") == 1
        assert Path("out/a8w8_blockscale_tuned_gemm.csv").exists()
    else:
        assert not Path("out").exists()
    gpu("MI300X", lacks=["a8w8-blockscale"])  # so its row can only be the first run's
    assert main(TUNE) == 0
    assert set(fates(summary(capsys)[0]).values()) == {"written"} and not list(tmp_path.glob("*.ckw"))


def _with_the_source():
    return {**os.environ, "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{ROOT}"}


@pytest.mark.slow
def test_the_budget_ends_a_fixed_list_and_the_ops_after_it(gpu, capsys):
    gpu("MI300X", candidate_s=60)
    assert main([*TUNE, "--budget", "3"]) == 1
    rows, said = summary(capsys)
    assert set(fates(rows).values()) == {"held back"} and "The budget ran out before a8w8" in said


def test_on_another_makers_gpu_bf16_is_tuned_against_torch_and_nothing_is_fetched(gpu, tree, tmp_path, capsys):
    aiter = with_triton_rows(tree, tmp_path / "aiter")
    gpu("H200")
    (tmp_path / "cache/kit").unlink()
    Path("server.log").write_text(A8W8 + BF16)
    assert main([*TUNE, "--aiter", str(aiter.root), "--top", "2"]) == 0
    rows, said = summary(capsys)
    assert fates(rows) == {"a8w8": "unsupported", "bf16": "written"} and float(rows["bf16"]["before_us"]) == 109
    assert "on H200" in said and "nothing to deploy" in said and not (tmp_path / "cache/kit").exists()


@pytest.mark.slow
def test_an_amd_trace_is_searched_on_another_makers_gpu(gpu, today, samples, tmp_path, capsys):
    gpu("H200", optimum={"BLOCK_SIZE_M": 32})
    (tmp_path / "cache/kit").unlink()
    trace = samples / "traces/eager.json.gz"
    assert main(["tune", str(trace), "-o", "out", "--aiter", str(today.root), "--budget", "10"]) == 0
    said, report = summary(capsys)[1], Path("out/report.html").read_text()
    assert "measured, weighted by calls" in said and "Weighted by calls" in report
    assert all("is from MI300X · gfx942, but the target is H200" in each for each in (said, report))
    assert not (tmp_path / "cache/kit").exists()


@pytest.mark.slow
def test_on_a_host_the_audit_and_the_shipped_rows_are_those_there(tree, tmp_path, monkeypatch, capsys):
    aiter = with_triton_rows(tree, tmp_path / "there/aiter")
    there = simulated.environment(tmp_path / "far", ["MI308X"])
    there["PYTHONPATH"] += f":{aiter.root}"  # so it is the installed AITER there, and here the kit's is in use
    (aiter.package / "__init__.py").touch()
    with (aiter.configs / "bf16_tuned_gemm.csv").open("r+") as table:
        row = dict.fromkeys(columns := table.readline().strip().split(","), "False")
        row |= {"cu_num": 80, "M": 16, "N": 512, "K": 1024, "libtype": "torch", "solidx": 0, "splitK": 0, "us": 7.5}
        row |= {"dtype": "torch.bfloat16", "outdtype": "torch.bfloat16", "err_ratio": 0}
        table.read()
        print(*map(row.get, columns), sep=",", file=table)
    Path("server.log").write_text(BF16 + BF16.replace("N:4096", "N:512"))
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    with serving(tmp_path / "bin", {"PATH": os.environ["PATH"], "TMPDIR": tmp_path, **there}):
        assert main([*TUNE, "--top", "2", "--host", "server", "--python", sys.executable]) == 0
    printed = capsys.readouterr()
    assert [row["fate"] for row in csv.DictReader(printed.out.splitlines())] == ["written", "kept"]
    assert "on MI308X" in printed.err
    assert {"512", "4096"} <= {row["N"] for row in rows_of(Path("out/bf16_tuned_gemm.csv")) if row["cu_num"] == "80"}


@pytest.mark.parametrize(
    ("words", "environment", "why"),
    [
        (["--device", "emulator"], {}, "names no AMD GPU"),
        (["--aiter", "cache"], {}, "not an AITER tree"),
        (["--session", "out/mine.ckw"], {}, "lies in the bundle"),
        ([], {"AITER_CONFIG_GEMM_A8W8": "mine.csv"}, "AITER_CONFIG_GEMM_A8W8 is set"),
    ],
)
def test_a_refusal_leaves_nothing_behind(words, environment, why, monkeypatch, capsys):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert main([*TUNE, *words]) == 2
    assert why in capsys.readouterr().err and names() == ["cache", "server.log"]


@pytest.mark.slow
def test_the_emulator_does_not_replace_a_measured_bundle(capsys):
    assert main([*TUNE, "--top", "2"]) == 0
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert main([*TUNE, "--device", "emulator", "--gpu", "MI300X", "--allow-estimates"]) == 2
    assert "has measurements from MI300X" in capsys.readouterr().err and names() == ["cache", "out", "server.log"]
    assert before == {path: path.read_bytes() for path in before}
