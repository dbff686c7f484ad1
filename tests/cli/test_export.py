"""`export` and `report`, on a machine with no GPU, no compiler, no kit and no network."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from engine.core.events import Edited, Planned, Recorded, Started
from engine.core.model import Check, Result, Setup, Status
from engine.core.paths import ROOT
from engine.core.workload import Entry
from engine.ops import NAMES, load_op
from engine.ops.a8w8.instances import read_instances
from engine.session.leaderboard import Leaderboard
from engine.session.store import Session, read_board
from engine.shapes.read import read_shapes
from engine.tables.format import JsonFormat
from tests.support import bf16_sweeps, tiles
from tests.support.bundles import bundle, recorded
from tests.support.made_up import write_session
from tests.support.pages import Page
from tests.support.table_boards import board_of, export, gemm, rows_of
from workbench.cli.main import main

MEASURED = str(ROOT / "assets/sessions/h100-a8w8-triton.ckw")
WITHOUT_TORCH = (
    "import sys; sys.modules.update(dict.fromkeys(['torch', 'triton', 'flydsl', 'PySide6']));"
    "from workbench.cli.main import main; sys.exit(main())"
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def instances(tree):
    return read_instances(tree)


@pytest.fixture
def workload(tree, instances, tmp_path):
    """Of two ops, in w.ckw. Its recorder is returned."""
    aiter, ours = bf16_sweeps.with_triton_rows(tree, tmp_path / "aiter"), bf16_sweeps.gemm(16)
    for file in ("configs/a8w8_tuned_gemm.csv", "ops/gemm_op_a8w8.py"):
        shutil.copyfile(tree.package / file, aiter.package / file)
    entries = Entry("a8w8", (gemm(1, n=512),), "o_proj", 2), Entry("bf16", (ours,), "lm_head", 1)
    recorder = recorded(
        aiter, entries, board_of({gemm(1, n=512): {34: 10.0}}, instances), bf16_sweeps.swept(aiter, [ours])
    )
    recorder.save_copy(Path("w.ckw"))
    return recorder


def save(*boards, path="s.ckw"):
    with closing(Session(Path(path))) as session:
        for board in boards:
            results = (each for problem in board.plans for each in board.results(problem).values())
            for record in (board.started, Planned(tuple(board.plans.values())), Recorded(tuple(results))):
                session.append(record)
        session.commit()


def sweep_of_examples(op, tree):
    """On the op's first example, each of the best few estimates was measured at its estimate, and passed."""
    target = op.default_target
    catalog, problems = op.catalog(tree, target), read_shapes([op.example_shapes], op, None, target).problems
    setup = Setup(op.name, target, "gpu", catalog.table_layout, op.err_ratio, {})
    board = Leaderboard(Started(setup, True, {}, catalog.table_dialect, tuple(catalog.instances)))
    board.apply(Planned(tuple(catalog.plans(op.table.parts(problems[0]), op.split_k_by_default))))
    for problem, plan in board.plans.items():
        for estimate in [each for each in plan.estimates if not each.unsupported][:16]:
            result = Result(problem, estimate.candidate, Status.OK, "measured", estimate.us, 0.0, 0.0)
            checks = tuple(Check(case, Status.OK) for case in board.unchecked(result))
            board.apply(Recorded((replace(result, checks=checks),)))
    return board


def files_in(folder):
    return {each.relative_to(folder): each.read_bytes() for each in Path(folder).rglob("*") if each.is_file()}


@pytest.mark.slow
def test_a_measured_session_is_exported_and_reported_with_no_torch_and_no_qt(tmp_path):
    environment = {**os.environ, "CK_WORKBENCH_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
    for words in (["export", MEASURED, "-o", "configs", "-o2", "all.csv"], ["report", MEASURED, "-o", "r.html"]):
        subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *words], env=environment, check=True, capture_output=True)
    config = json.loads(Path("configs/sm_90-GEMM-A8W8-N=6144-K=4096.json").read_text())["M_LEQ_16"]
    assert [config[f"BLOCK_SIZE_{size}"] for size in "MNK"] == [64, 64, 256]
    assert len(rows_of(Path("all.csv"))) == 1732 and not (tmp_path / "cache").exists()
    page = Page(Path("r.html"))
    assert page.is_inert and "1.24×measured speed-up13faster0level7slower" in page.text
    assert page.tables["winners"][1][2:] == ["faster", "18.52 µs", "11.66 µs", "1.59×"]
    assert "H100 80GB HBM3" in page.text and "triton 3.6.0" in page.text and len(page.all("svg", "plot")) == 26


@pytest.mark.parametrize("kind", ["a8w8", "bf16", "a patch"])
def test_it_writes_what_the_sweep_would_have(kind, tree, instances, tmp_path, go_bare):
    if kind == "bf16":
        board = bf16_sweeps.swept(bf16_sweeps.with_triton_rows(tree, tmp_path / "aiter"), [bf16_sweeps.gemm(16)])
    elif kind == "a patch":
        board = tiles.board_of("a8w8", tree, {tiles.gemm(512): tiles.FIRST})
    else:
        board = board_of({gemm(1, n=512): {34: 10.0, 78: 12.0}, gemm(16, n=512): {34: 14.0, 78: 12.0}}, instances)
    for folder in ("swept", "saved"):
        Path(folder).mkdir()
    assert len(export(board, Path("swept/t.csv")).files) == (1 if kind == "a8w8" else 2)
    save(board)
    before = Path("s.ckw").read_bytes()
    go_bare()
    assert main(["export", "s.ckw", "-o", "saved/t.csv"]) == 0
    assert files_in("saved") == files_in("swept") and Path("s.ckw").read_bytes() == before


def test_the_policy_and_its_options_hold(instances, go_bare, capsys):
    save(board_of({gemm(1, n=512): {34: 10.0}}, instances, raced=False))
    save(board_of({gemm(1, n=512): {34: 10.0}}, instances, device="emulator"), path="e.ckw")
    go_bare()
    assert main(["export", "s.ckw", "-o", "t.csv"]) == 1 and "has not been timed" in capsys.readouterr().err
    assert main(["export", "s.ckw", "-o", "t.csv", "--force", "--dry-run"]) == 0
    assert main(["export", "e.ckw", "-o", "t.csv"]) == 1 and not Path("t.csv").exists()
    assert main(["export", "e.ckw", "-o", "t.csv", "--allow-estimates"]) == 0
    assert [(row["kernelId"], row["us"]) for row in rows_of(Path("t.csv"))] == [("34", "")]


def test_edits_are_exported_even_while_the_session_is_being_written(instances, capsys):
    problems = [gemm(m, n=512) for m in (1, 16, 32)]
    save(board := board_of({each: {34: 10.0, 78: 12.0} for each in problems}, instances))
    with closing(Session(Path("s.ckw"))) as session:
        session.append(Edited(problems[0], board.contenders(problems[0])[1].candidate, False))
        session.append(Edited(problems[1], None, True))
        session.commit()
        assert main(["export", "s.ckw"]) == 0
    winners = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [(row["M"], row["kernelId"]) for row in winners] == [("1", "78"), ("32", "34")]


def test_fewest_kernels_changes_the_table_and_not_the_session(instances, capsys):
    write_session(Path("s.ckw"), [gemm(16 * at) for at in range(1, 7)], 8, instances[:8])
    kernels = []
    for words in (["--fewest-kernels"], []):
        assert main(["export", "s.ckw", *words]) == 0
        kernels.append(len({row["kernelId"] for row in csv.DictReader(capsys.readouterr().out.splitlines())}))
    assert kernels[0] < kernels[1]


def test_a_models_files_are_written_with_the_text_for_their_pull_request(instances, capsys):
    save(board_of({gemm(1, n=528): {34: 10.0}}, instances))
    assert main(["export", "s.ckw", "--model", "mine"]) == 0
    assert "| 1 | 528 | 8192 | int8 |" in capsys.readouterr().out
    assert [row["kernelId"] for row in rows_of(Path("model_configs/a8w8_tuned_gemm_mine.csv"))] == ["34"]


def test_measurements_come_first_and_setup_chooses_another(instances, capsys):
    save(*(board_of({gemm(1, n=512): {34: 10.0}}, instances, device=each) for each in ("gpu", "emulator")))
    for words, source in (([], "measured"), (["--setup", "2"], "estimated")):
        assert main(["export", "s.ckw", *words]) == main(["report", "s.ckw", "-o", "r.html", *words]) == 0
        assert f",ok,{source}," in capsys.readouterr().out
        assert ("Nothing here was timed" in Page(Path("r.html")).text) == bool(words)


def test_a_workload_gives_the_bundle_and_the_report_that_tune_gave(workload, go_bare, capsys):
    bundle(workload, Path("tuned"))
    go_bare()
    assert main(["export", "w.ckw"]) == 0 and capsys.readouterr().out.count(",written,") == 2
    assert main(["export", "w.ckw", "-o", "out"]) == main(["report", "w.ckw", "-o", "r.html"]) == 0
    ours, theirs = (
        {name: content for name, content in files_in(each).items() if name.stem not in ("report", "session")}
        for each in ("out", "tuned")
    )
    assert ours == theirs and {"a8w8_tuned_gemm.csv", "bf16_tuned_gemm.csv", "env.sh"} < set(map(str, ours))
    alone, bundled = Page(Path("r.html")), Page(Path("tuned/report.html"))
    assert alone.tables == bundled.tables and len(alone.tables["winners"]) == 2
    assert "ck-workbench export SESSION -o DIR" in alone.text and "SESSION" not in bundled.text
    assert main(["export", "w.ckw", "--op", "a8w8", "-o", "t.csv", "-o2", "all.csv"]) == 0
    assert [row["kernelId"] for row in rows_of(Path("t.csv"))] == ["34"]
    assert main(["report", "w.ckw", "--op", "bf16", "-o", "r.html"]) == 0
    assert "bf16: 1 problem" in Page(Path("r.html")).text


def test_a_bundle_with_other_results_is_kept(workload):
    for session in ("w.ckw", "w.ckw", "out/session.ckw"):
        assert main(["export", session, "-o", "out"]) == 0
    assert not Path("out.bak").exists()
    workload.record(
        Recorded(
            tuple(replace(each, gpu="1") for each in workload.board_of("a8w8").results(gemm(1, n=512)).values()), "a8w8"
        )
    )
    workload.save_copy(Path("other.ckw"))
    assert main(["export", "other.ckw", "-o", "out"]) == 0
    assert files_in("out.bak").keys() == files_in("out").keys()


REFUSED = {
    "export w.ckw -o t.csv": "holds a workload, whose bundle is a folder",
    "export w.ckw -o2 all.csv": "choose one with --op",
    "export w.ckw -o out -o2 all.csv": "-o2 is for one op",
    "export w.ckw -o aiter": "is not a bundle",
    "export w.ckw --op wmma": "no results of wmma",
    "export w.ckw --op a8w8 -o w.ckw": "name the same file",
    "export w.ckw --op a8w8 -o t.csv -o2 notes.txt": "is not a list of results",
    "export w.ckw --op a8w8 -o notes.txt": "notes.txt",
    "export w.ckw --aiter aiter": "--aiter is for --compare and --model",
    "export w.ckw --compare": "give -o",
    "export w.ckw --setup 9": "there is no setup 9",
    "export notes.txt": "notes.txt",
    "export absent.ckw": "absent.ckw",
    "report empty.ckw -o r.html": "has no results",
    "report w.ckw -o w.ckw": "is not a report",
    "report w.ckw -o notes.txt": "is not a report",
    "report w.ckw -o aiter": "it is a folder",
    "report w.ckw -o absent/r.html": "does not exist",
}


def test_bad_input_is_refused_with_nothing_changed(workload, capsys):
    Path("notes.txt").write_text("<!doctype html><p>My notes on CK Workbench\n")
    Session(Path("empty.ckw")).close()
    before = files_in(".")
    for words, said in REFUSED.items():
        assert main(words.split()) == 2 and said in capsys.readouterr().err, words
    assert files_in(".") == before


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_sessions_of_every_format(number, go_bare):
    session = ROOT / f"tests/data/format-{number}.ckw"
    go_bare()
    table = "configs" if number == 1 else "t.csv"
    assert main(["export", str(session), "-o", table, "--force", "--allow-estimates"]) == 0
    assert main(["report", str(session), "-o", "r.html"]) == 0
    assert Path(table).exists() and len(Page(Path("r.html")).tables["winners"]) == len(read_board(session).plans)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_every_op(name, tree, tmp_path, go_bare):
    op = load_op(name)
    save(sweep_of_examples(op, bf16_sweeps.with_triton_rows(tree, tmp_path / "aiter") if name == "bf16" else tree))
    go_bare()
    table = Path("configs" if isinstance(op.table, JsonFormat) else "t.csv")
    assert main(["export", "s.ckw", "-o", str(table), "-o2", "all.csv", "--force"]) == 0
    assert main(["report", "s.ckw", "-o", "r.html"]) == 0
    assert (files_in(table) if table.is_dir() else rows_of(table)) and rows_of(Path("all.csv"))
    ((*_, winner, _),) = Page(Path("r.html")).tables["winners"]
    assert re.fullmatch(r"[\d.]+ [µm]s", winner)
