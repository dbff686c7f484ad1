"""Sweeps in which FlyDSL's kernels compete with CK's, on a toy tree."""

import pytest

from engine.core import commands, events
from engine.core.commands import Options
from engine.core.model import Problem, Status
from engine.ops import load_op
from engine.workflows.check import would_run
from engine.workflows.retune import tuned_problems
from tests.support import toy_flydsl
from tests.support.sweeps import MI300X, said, serve
from tests.support.table_boards import export, rows_of
from workbench.cli.main import main

OP = load_op("a8w8-bpreshuffle")
SHIPPED, UNTUNED = Problem.of("fp8", M=16, N=64, K=256), Problem.of("fp8", M=1, N=128, K=1024)


@pytest.fixture(autouse=True)
def kits_ck(tree, monkeypatch):
    """CK's builds are cached by their paths, so a toy tree is pointed at the kit's own."""
    monkeypatch.setenv("AITER_META_DIR", str(tree.csrc.parent))


def options(tree, **more):
    return Options(OP.name, "emulator", MI300X, tree.root, **more)


def statuses(board, problem):
    return {each.instance.label: result.status for each, result in board.results(problem).items()}


def test_a_shipped_row_is_a_baseline_by_its_name_whatever_its_id(toy_tree):
    shipped, padded, large = OP.catalog(toy_tree, MI300X).plans([SHIPPED.resized(M=m) for m in (16, 9, 600)], False)
    assert (str(shipped.baseline), str(padded.baseline), shipped.rival) == ("f0", "f0", None)
    assert {each.candidate.instance.backend for each in shipped.estimates} == {"ck", "flydsl"}
    assert {each.candidate.instance.backend for each in large.estimates} == {"ck"}  # by the pipeline's `fits`


def test_flydsl_rows_are_retuned_only_with_an_aiter_that_has_the_kernels(tree, toy_tree, tmp_path):
    table = tmp_path / "tuned.csv"
    text = (toy_tree.configs / OP.table.file_name).read_text()
    table.write_text(f"{text}304,1,128,1024,torch.float8_e4m3fnuz,ck,9,0,4.5,,1,1,0\n")
    assert tuned_problems(OP, table, MI300X, options=options(toy_tree)) == (SHIPPED, UNTUNED)
    assert tuned_problems(OP, table, MI300X, options=options(tree)) == (UNTUNED,)


@pytest.mark.slow
def test_both_back_ends_compete_and_a_flydsl_row_is_exported(toy_tree, tmp_path):
    engine, _ = serve(commands.Sweep((UNTUNED,), options(toy_tree, instances=(9, "f0", "f2", "f6"), top=0)))
    expected = {"9": Status.OK, "f0": Status.OK, "f2": Status.WRONG, "f6": Status.BUILD_FAILED}
    assert statuses(engine.board, UNTUNED) == expected
    assert {"FlyDSL", "FlyDSL kernels", "CK headers"} <= engine.board.setup.versions.keys()

    engine, _ = serve(commands.Sweep((UNTUNED,), options(toy_tree, instances=("f0", "f2"), top=0)))
    done = export(engine.board, path := tmp_path / "tuned.csv", allow_estimates=True, force=True)
    (row,) = rows_of(path)
    assert (row["libtype"], row["kernelId"], row["splitK"]) == ("flydsl", "0", "0")
    assert any("need FlyDSL" in note for note in done.notes)
    (run,) = would_run(OP, path, toy_tree, [UNTUNED], MI300X, [])
    assert run.kernel == "kernel f0"


@pytest.mark.slow
def test_the_command_line_takes_a_flydsl_id(toy_tree, tmp_path, capsys):
    (shapes := tmp_path / "shapes.csv").write_text("M,N,K\n16,64,256\n")
    where = ["--op", OP.name, "--aiter", str(toy_tree.root), "--gpu", "MI300X", "--device", "emulator"]
    assert main(["sweep", "-i", str(shapes), *where, "--instances", "f1"]) == 0
    assert ",flydsl,1,0," in capsys.readouterr().out


@pytest.mark.slow
def test_a_named_instance_that_aiters_tuner_skips_leaves_a_row_that_says_so(toy_tree):
    large = UNTUNED.resized(M=600)
    engine, heard = serve(commands.Sweep((large, UNTUNED), options(toy_tree, instances=("f0",))))
    assert f"AITER's tuner would not try f0 for {large}." in said(heard)
    assert engine.board.row(large).blocker == "no instance supports it: AITER's tuner would not try f0 here"
    assert statuses(engine.board, UNTUNED) == {"f0": Status.OK}


@pytest.mark.slow
def test_with_no_flydsl_to_be_had_the_rest_is_swept(tree, tmp_path, monkeypatch):
    lacking = toy_flydsl.toy_tree(tree, tmp_path)
    (tmp_path / "requirements.txt").write_text("pandas\nflydsl==0.0.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    engine, heard = serve(commands.Sweep((UNTUNED,), options(lacking, instances=(9, "f0"), top=0)))
    assert "FlyDSL's candidates are left out: cannot fetch FlyDSL 0.0.0" in said(heard)
    assert statuses(engine.board, UNTUNED) == {"9": Status.OK} and "FlyDSL" not in engine.board.setup.versions


def test_the_forecast_counts_a_build_for_each_layer_and_not_for_each_m(toy_tree):
    def builds(problems):
        _, heard = serve(commands.EstimateCost(tuple(problems), options(toy_tree, instances=("f1",))))
        return next(each for each in heard if isinstance(each, events.Forecast)).builds

    assert builds(UNTUNED.resized(M=m, K=992) for m in range(1, 129)) == 1
    assert builds(UNTUNED.resized(N=16 * n, K=992) for n in range(1, 129)) == 128
