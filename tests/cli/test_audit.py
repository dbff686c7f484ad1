import csv
import re

import pytest

from tests.support import models
from tests.support.traces import Trace
from workbench.cli.main import main


@pytest.fixture(autouse=True)
def in_a_folder(tree, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("workbench.cli.commands.audit.amd_gpu_here", lambda: None)


def test_the_csv_has_a_row_for_each_problem_and_a_moe_layer_is_one(tmp_path, capsys):
    trace = Trace()
    with trace.module("Up"):
        trace.linear(8, 512, 128, 10)
        trace.linear(8, 512, 128, 20)
    trace.write(tmp_path / "t.json")
    (tmp_path / "m.csv").write_text("token,model_dim,inter_dim,expert,topk,q_dtype_w\n4,1024,512,8,2,bf16\n")
    assert main(["audit", "t.json", "m.csv", "--csv"]) == 1
    header, gemm, moe = csv.reader(capsys.readouterr().out.splitlines())
    assert ",".join(header) == "op,layer,sizes,dtype,calls,state,kernel,us,share"
    assert gemm[:8] == ["bf16", "Up", "M=8 N=512 K=128", "bf16", "2", "untuned", "torch", "15.0"]
    assert moe[:6] == ["moe-2stage", "", "token=4 model_dim=1024 inter_dim=512 expert=8 topk=2", "bf16", "", "untuned"]
    assert float(gemm[8]) == pytest.approx(30 / (30 + float(moe[7])), abs=1e-5)


def test_the_exit_status(tmp_path, capsys):
    (tmp_path / "s.txt").write_text("32 1280 8192\n20 1280 8192\n")
    assert main(["audit", "s.txt", "--op", "a8w8", "--gpu", "MI355X"]) == 0
    assert "1 tuned, 1 padded" in capsys.readouterr().out
    assert main(["audit", "s.txt", "--op", "a8w8", "--gpu", "MI300A"]) == 1
    assert "2 untuned (M=20, 32)" in capsys.readouterr().out
    for words, cure in ((["--op", "a8w8"], "--gpu"), (["--gpu", "MI355X"], "--op")):
        assert main(["audit", "s.txt", *words]) == 2
        assert f"pass {cure}" in capsys.readouterr().err


def test_many_problems_are_summed_up_by_layer(tmp_path, capsys):
    (tmp_path / "s.txt").write_text("".join(f"{m} {128 * n} 100\n" for m in range(1, 5) for n in range(1, 41)))
    audit = ["audit", "s.txt", "--op", "a8w8", "--gpu", "MI300X"]
    assert main(audit) == 1
    short = capsys.readouterr().out
    assert len(short.splitlines()) < 45 and "and 10 more with" in short and "(and 159 like it)" in short
    assert "160 problems: 160 broken (100% of the time)." in short and "100% estimated" in short
    main([*audit, "-v"])
    assert capsys.readouterr().out.count("a8w8_rowwise_") == 160


def test_a_models_layer_has_the_calls_of_one_step_and_its_keys_share_them(tmp_path, capsys):
    models.save(tmp_path, models.quantised(models.DEEPSEEK_V3, models.BLOCKS))
    audit = ["audit", "config.json", "--tp", "8", "--gpu", "MI300X"]
    main(audit)
    assert re.search(r"^experts +moe-2stage +fp8-block +58 ", capsys.readouterr().out, re.MULTILINE)
    main([*audit, "--csv"])
    timed = (row for row in csv.DictReader(capsys.readouterr().out.splitlines()) if "=8192 " in row["sizes"])
    per_call = {row["layer"]: float(row["share"]) / float(row["us"]) / int(row["calls"]) for row in timed}
    assert per_call["experts"] == pytest.approx(per_call["o_proj"] / 2, rel=0.01)
