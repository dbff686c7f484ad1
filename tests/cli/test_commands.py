import csv
import signal
import subprocess
import sys

import pytest

from engine.compiler.toolchain import stock_toolchain
from engine.core.model import Instance
from engine.search.filters import named_instances
from tests.support import simulated
from workbench.cli.arguments import parse
from workbench.cli.main import main

EMULATOR = ["--device", "emulator", "--gpu", "MI300X"]


@pytest.fixture(autouse=True)
def in_a_folder_with_shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.csv").write_text("M,N,K\n1,136,4096\n")


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_the_main_job_with_one_shape_that_nothing_supports(tmp_path, capsys):
    (tmp_path / "s.csv").write_text("M,N,K\n1,136,4096\n5,136,100\n")
    sweep = ["sweep", "-i", "s.csv", *EMULATOR, "--instances", "78,34", "-o", "t.csv", "-o2", "all.csv"]
    assert main(sweep) == 1
    assert not (tmp_path / "t.csv").exists()
    assert main([*sweep, "--allow-estimates"]) == 1
    assert "5×136×100 int8: no row: no instance supports it: K is not a multiple of 16" in capsys.readouterr().err
    table = (tmp_path / "t.csv").read_text()
    assert table.startswith("gfx,cu_num,M,N,K,q_dtype_w,kernelId,splitK,us,kernelName,tflops,bw,errRatio\n")
    assert [(row["M"], row["us"], row["errRatio"]) for row in rows(table)] == [("1", "", "0.0")]
    every = [(row["M"], row["status"], row["source"]) for row in rows((tmp_path / "all.csv").read_text())]
    assert every == [("1", "ok", "estimated")] * 2 + [("5", "unsupported", "estimated")] * 2


def test_both_dtypes_of_a_shape_get_one_kernel(tmp_path, capsys):
    (tmp_path / "s.csv").write_text("M,N,K,q_dtype_w\n1,136,1024,int8\n1,136,1024,fp8\n")
    sweep = ["sweep", "-i", "s.csv", *EMULATOR, "--instances", "78", "-o", "t.csv"]
    assert main([*sweep, "--allow-estimates", "--fewest-kernels"]) == 0
    written = [(row["q_dtype_w"], row["kernelId"]) for row in rows((tmp_path / "t.csv").read_text())]
    assert written == [("torch.int8", "78")]  # the kit's AITER fails on a second row for the shape
    assert "both dtypes share one" in capsys.readouterr().err


def test_the_summary_counts_the_wrong_candidates(tmp_path, capsys):
    (shapes := tmp_path / "shapes.csv").write_text("M,N,K\n16,64,4096\n")
    every, words = tmp_path / "all.csv", ["--instances", "34", "-k", "--no-bias", "--errRatio", "0.001"]
    assert main(["sweep", "-i", str(shapes), "--device", "emulator", "-o2", str(every), *words]) == 0
    statuses = [row["status"] for row in csv.DictReader(every.read_text().splitlines())]
    assert f"Of {len(statuses)} candidates: {statuses.count('wrong')} wrong." in capsys.readouterr().err


def test_ctrl_c_holds_while_the_session_is_being_opened(monkeypatch, capsys):
    monkeypatch.setattr("engine.session.store.require_format", lambda *_: signal.raise_signal(signal.SIGINT) or 1)
    assert main(["sweep", "-i", "s.csv", *EMULATOR, "--instances", "78", "--session", "s.ckw"]) == 1
    assert not capsys.readouterr().out


def test_rank_prints_the_best_first(capsys):
    assert main(["--gpu", "mi355x", "rank", "-i", "s.csv", "--top", "5"]) == 0
    times = [float(row["estimated_us"]) for row in rows(capsys.readouterr().out)]
    assert len(times) == 5
    assert times == sorted(times)


def test_shapes_prints_aiters_untuned_csv(capsys):
    assert main(["shapes", "s.csv", "--dtype", "fp8", "--arch", "gfx950"]) == 0
    assert capsys.readouterr().out == "M,N,K,q_dtype_w\n1,136,4096,torch.float8_e4m3fn\n"


@pytest.mark.parametrize(
    ("shapes", "more", "words"),
    [
        ("M,N\n1,2\n", [], "K"),
        ("M,N,K\n1,2,16\n0,2,16\n", [], "3"),
        ("M,N,K\n-1,2,16\n", [], "-1"),
        ("M,N,K,q_dtype_w\n1,2,16,int4\n", [], "int4"),
        (None, ["--gpu", "MI999"], "unknown GPU"),
        (None, ["--gpu", "H100"], "does not run on"),
        (None, ["--op", "nope"], "unknown op"),
        (None, ["--op", "a8w8-triton", "--gpu", "H100"], "only AMD's code"),
        (None, ["--instances", "999"], "unknown instance 999"),
        (None, ["-o", "absent/t.csv"], "does not exist"),
        (None, ["-o2", "s.csv"], "the same file"),
        (None, ["--session", "."], "folder"),
        (None, ["--aiter", "."], "not an AITER tree"),
        (None, ["--ck", "."], "not a Composable Kernel tree"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(tmp_path, capsys, tree, shapes, more, words):
    if shapes:
        (tmp_path / "s.csv").write_text(shapes)
    stock_toolchain()  # or its fetching would be told of
    assert main(["sweep", "-i", "s.csv", "--device", "emulator", *more]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\n") == 1
    assert words in err
    assert not shapes or "s.csv" in err


def test_another_ops_table_is_not_renewed_as_the_default_ops(tmp_path, capsys):
    (tmp_path / "a8w8_blockscale_tuned_gemm.csv").write_text("M,N,K\n1,128,128\n")
    assert main(["sweep", "--all", "-i", "a8w8_blockscale_tuned_gemm.csv"]) == 2
    assert "--op a8w8-blockscale" in capsys.readouterr().err


def test_each_back_ends_instances_can_be_named():
    every = tuple(Instance({"libtype": kind, "n": n}, n, "") for kind, n in [("ck", 5), ("cktile", 5), ("cktile", 6)])
    assert named_instances(every, parse(["sweep", "--instances", "5,t5,6"]).instances) == every


def test_no_compiler(monkeypatch, capsys, tree):
    monkeypatch.setenv("CK_WORKBENCH_CLANG", "/absent/clang++")
    assert main(["sweep", "-i", "s.csv", *EMULATOR]) == 2
    assert capsys.readouterr().err.startswith("ck-workbench: no compiler: /absent/clang++")
    assert main(["doctor"]) == 1


@pytest.mark.slow
def test_the_self_test_runs_a_kernel_of_every_op(capsys):
    assert main(["doctor", "--selftest"]) == 0
    assert "is right in" in capsys.readouterr().out


def test_a_command_loads_neither_qt_nor_torch():
    script = "import sys; from workbench.cli.main import main; main(sys.argv[1:]); "
    script += "print({'torch', 'PySide6'} & {*sys.modules})"
    words = ["sweep", "-i", "s.csv", *EMULATOR, "--instances", "78"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    assert done.stdout.endswith(",ok,estimated,,,every output\nset()\n")


def test_a_sweep_of_bf16_says_where_torch_wins(tmp_path, monkeypatch, capsys):
    for name, value in simulated.environment(tmp_path / "gpus", ["MI300X"]).items():
        monkeypatch.setenv(name, value)
    assert main(["sweep", "--op", "bf16", "-i", "s.csv", "--gpu", "MI300X", "--instances", "100"]) == 0
    printed = capsys.readouterr()
    assert [(row["libtype"], row["us"], row["reason"]) for row in rows(printed.out)] == [("torch", "109.0", "")]
    assert "torch wins 1 of 1 problem: 1×136×4096 bf16." in printed.err
