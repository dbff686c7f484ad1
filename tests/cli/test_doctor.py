import getpass
import platform
import re
from pathlib import Path

import pytest

from engine.compiler.toolchain import BuildError
from engine.core.commands import Options
from engine.core.paths import cache_dir
from engine.core.targets import find_target
from engine.devices import detect
from engine.ops import load_op
from engine.ops.ck.op import CkOp
from tests.support import simulated
from tests.support.kernels import MI355X
from workbench.cli.commands.doctor import REPORT
from workbench.cli.findings import anonymous
from workbench.cli.main import main
from workbench.cli.selftest import choose_test


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_one_op_is_taken_through_and_the_report_is_fit_to_publish(tree, capsys, monkeypatch):
    monkeypatch.setattr(detect, "find_gpus", tuple)
    assert main(["doctor", "--selftest", "--op", "a8w8"]) == 0
    shown, report = capsys.readouterr().out, REPORT.read_text()
    assert "builds, loads and is right in" in report and "is an estimate" in report and "wmma" not in report
    assert str(cache_dir()) in shown and str(cache_dir()) not in report


def test_a_failed_build_is_a_problem_and_is_reported(tree, monkeypatch):
    def fail(*_):
        raise BuildError("clang++: '/srv/secret/cmath' file not found")

    monkeypatch.setattr(CkOp, "builder", fail)
    assert main(["doctor", "--selftest", "--op", "wmma", "--report", "mine.txt"]) == 1
    assert "build failed: clang++: '<path>' file not found" in Path("mine.txt").read_text()


@pytest.mark.parametrize("words", [["--report", "absent/r.txt"], ["--dtype", "fp8"], ["--op", "a8w8", "--dtype", "x"]])
def test_bad_options_are_refused_before_any_work(capsys, words):
    assert main(["doctor", "--selftest", *words]) == 2
    assert not capsys.readouterr().out and not REPORT.exists()


def simulate(folder, monkeypatch, **faults):
    for name, value in simulated.environment(folder, ["MI308X"], **faults).items():
        monkeypatch.setenv(name, value)
    card = find_target("MI308X", None, None)
    monkeypatch.setattr(detect, "find_gpus", lambda: (card,))
    monkeypatch.setattr("workbench.cli.commands.doctor._rocm", lambda _: None)
    monkeypatch.setattr("workbench.cli.selftest._build", lambda *_: "")
    return card


@pytest.mark.parametrize(("how", "words"), [("wrong", ": wrong"), ("dies", "crashed|keeps failing")])
def test_what_goes_wrong_on_a_gpu_is_in_the_report(tree, tmp_path, monkeypatch, how, words):
    simulate(tmp_path, monkeypatch, breaks=[0, 0, how])
    assert main(["doctor", "--selftest", "--op", "a8w8"]) == 1
    assert re.search(f"PROBLEM a8w8 .*({words})", REPORT.read_text())


def test_on_a_gpu_the_time_stands_beside_amds_for_that_card(tree, tmp_path, monkeypatch):
    card = simulate(tmp_path, monkeypatch)
    test = choose_test(tree, Options(device="gpu", target=card), None)
    ((problem, us),) = test.published.items()
    row = next(line for line in (tree.configs / "a8w8_tuned_gemm.csv").read_text().splitlines() if f",{us}," in line)
    assert row.startswith(",".join(map(str, (80, *problem.shape))))
    assert main(["doctor", "--selftest", "--op", "a8w8"]) == 0
    made_up = 10 + test.kernels[problem].instance.kernel_id
    assert f"{made_up / us:.2f} times the {us:.1f} µs in AMD's table" in REPORT.read_text()


@pytest.mark.parametrize("device", ["gpu", "emulator"])
def test_a_layer_is_tested_with_both_stages(tree, device):
    test = choose_test(tree, Options("moe-2stage", device, MI355X), None)
    assert len(test.kernels) == 2 and len(set(map(load_op("moe-2stage").coupling_key, test.kernels.values()))) == 1
    assert len(test.published) == (2 if device == "gpu" else 0)


def test_nothing_private_is_left(monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ada Byron")
    monkeypatch.setenv("ROCM_PATH", "/srv/team x/rocm")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(platform, "node", lambda: "node7.corp.example")
    said = {
        "/data/my aiter/csrc/a.cu:3": "<aiter>/csrc/a.cu:3",
        "/srv/team x/rocm/bin": "<ROCM_PATH>/bin",
        "in '/home/Ada Byron/plans/x.h' and -I/mnt/plans": "in '<path>' and -I<path>",
        "/opt/rocm-6.4.1/lib/llvm/bin/clang++ and /opt/rocm-mine": "/opt/rocm-6.4.1/lib/llvm/bin/clang++ and <path>",
        "ada@node7.corp.example, GPU 0 (node7), 5 GB/s, adapt": "<user>@<host>, GPU 0 (<host>), 5 GB/s, adapt",
    }
    assert {text: anonymous(text, {"aiter": Path("/data/my aiter")}) for text in said} == said
