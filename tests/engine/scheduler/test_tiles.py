"""`--tile` and CK's wide search through the command line and real workers, on a simulated GPU."""

import os
import subprocess

import pytest

from engine.export.instance_patch import apply_command
from engine.ops import load_op
from engine.ops.ck.tiles.library import library_designs
from engine.session.store import read_board
from tests.support import simulated
from tests.support.table_boards import export, rows_of
from tests.support.tiles import OPS, gemm, run_step
from workbench.cli.main import main

OPTIMUM = {"MPerBLOCK": 48, "NPerBLOCK": 32, "KPerBLOCK": 256}  # which no list has
PROBLEM = gemm(1280, m=48)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command on `PROBLEM`, in a folder of its own."""
    for name, value in simulated.environment(tmp_path / "cache", ["MI300X"], optimum=OPTIMUM).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shapes.csv").write_text("M,N,K\n48,1280,4096\n")
    return lambda line: main([*line.split(), "--dtype", "fp8"])


def test_a_tile_is_raced_against_the_list_and_exported_from_the_session(run, tmp_path, capsys):
    assert run("sweep -i shapes.csv --tile 48x32x256,v1 --tile 96x96x128,v3 --top 3 --session s.ckw") == 0
    board = read_board(tmp_path / "s.ckw")
    new = [each.instance.is_new for each in board.results(PROBLEM)]
    assert sum(new) == 3 and len(new) >= 6

    done = export(board, tmp_path / "tuned.csv")
    assert done.written == (PROBLEM,) and [each.name for each in done.files] == ["tuned.csv", "tuned.csv.patch"]
    (row,) = rows_of(tmp_path / "tuned.csv")
    assert row["kernelId"] == "86" and "x48x32x256_" in row["kernelName"]
    capsys.readouterr()
    assert run("sweep -i shapes.csv -o tuned.csv") == 0  # the row counts as tuned
    assert "verified 0/0" in capsys.readouterr().err and rows_of(tmp_path / "tuned.csv") == [row]


@pytest.mark.parametrize("name", [OPS[0], *(pytest.param(each, marks=pytest.mark.slow) for each in OPS[1:])])
def test_a_wide_search_goes_from_the_list_to_a_tile_that_no_list_has(run, tree, tmp_path, name):
    assert run(f"sweep --op {name} -i shapes.csv --space wide --session s.ckw -o tuned.csv") == 0
    board, rules = read_board(tmp_path / "s.ckw"), load_op(name).tile_rules
    assert OPTIMUM.items() <= board.row(PROBLEM).candidate.instance.params.items()
    assert (tmp_path / "tuned.csv.patch").is_file() and board.plans[PROBLEM].search == "ended"
    tried = {each.instance for each in board.results(PROBLEM)}
    assert tried >= {each for each in board.started.instances if each.backend == "ck" and each.kernel_id == 8}
    new = {rules.design(each) for each in tried if each.is_new}
    assert len(new) <= 60 and (name != "a8w8" or new & {*library_designs(rules, tree.ck)})


@pytest.mark.slow
def test_a_bundle_has_the_patch_and_sets_its_table_only_once_that_is_applied(run, tree, tmp_path):
    assert run("tune shapes.csv --op a8w8 --tile 48x32x256,v1 --top 2 -o bundle") == 0
    source = "csrc/ck_gemm_a8w8/gemm_a8w8_common.py"
    sources = tmp_path / "site/aiter_meta"
    (sources / source).parent.mkdir(parents=True)
    (sources / source).write_bytes((tree.csrc.parent / source).read_bytes())
    (tmp_path / "site/aiter/ops/triton/configs").mkdir(parents=True)

    def variable():
        command = ["bash", "-c", '. bundle/env.sh; printf %s "$AITER_CONFIG_GEMM_A8W8"']
        return subprocess.run(command, env={**os.environ, "AITER_DIR": "site"}, capture_output=True, text=True)

    assert not variable().stdout and "lacks the instances" in variable().stderr
    assert run_step(f"cd bundle; {apply_command('a8w8_tuned_gemm.csv.patch')}", sources) == 0
    assert variable().stdout == str(tmp_path / "bundle/a8w8_tuned_gemm.csv")


def test_rank_lists_only_the_tiles_instances(run, capsys):
    assert run("rank -i shapes.csv --tile 48x64x256 --top 3") == 0
    rows = capsys.readouterr().out.splitlines()[1:]
    assert len(rows) == 3 and all("_256x48x64x256_" in each for each in rows)


@pytest.mark.parametrize("command", ["rank -i", "sweep -i", "tune -o bundle --op a8w8"])
def test_an_invalid_tile_is_refused_before_any_work(run, tmp_path, capsys, command):
    assert run(f"{command} shapes.csv --tile 48x64x100") == 2
    assert "K must be a power of two" in capsys.readouterr().err and not (tmp_path / "cache/building").exists()
