"""The preview, and the three jobs around an export. A board made from records stands in for each sweep."""

import ast
import functools
import runpy
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from engine.core.commands import ExportOptions
from engine.core.events import Planned
from engine.core.model import Candidate, Status
from engine.export import writers
from engine.export.report import TableChanged
from engine.ops.a8w8.instances import read_instances
from engine.ops.a8w8.spec import OP
from engine.tables.a8w8 import default_id, kernel_m, split_k_ms
from engine.workflows.check import would_run
from tests.support import stand_in_aiter
from tests.support.table_boards import MI300X, board_of, gemm, rows_of
from tests.support.table_files import built_in, command, row, table
from workbench.cli.commands import sweep
from workbench.cli.progress import Swept


@pytest.fixture(scope="module")
def instances(tree):
    return read_instances(tree)


@pytest.fixture(scope="module")
def line(instances):
    return lambda m, kernel, **cells: row(m, kernel, name=instances[kernel].name, **cells)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuned.csv"


@pytest.fixture
def swept(instances, monkeypatch, capsys):
    def run(timings, *words, device="gpu", **more):
        def headless(request, *_):
            assert set(request.problems) == set(timings)
            board = board_of(timings, instances, device=device, **more)
            board.apply(Planned(tuple(replace(p, baseline=Candidate(instances[30])) for p in board.plans.values())))
            board.setup.versions["clang"] = "22"
            return Swept(board, stopped=False)

        monkeypatch.setattr(sweep, "sweep_headless", headless)
        return command(capsys, "sweep", "--gpu", "MI300X", *words)

    return run


def export(board, path, **export_options):
    return writers.export(board, list(board.plans), path, True, ExportOptions(**export_options))


def figures(path):
    return [(int(each["M"]), int(each["kernelId"]), each["us"]) for each in rows_of(path)]


def test_a_preview_writes_nothing_and_the_export_does_as_shown(instances, line, path):
    before = table(path, line(1, 30), line(2, 34), line(3, 1, error=0.2)).read_bytes()
    board = board_of({gemm(m): {34: 9.0} for m in (1, 2, 64)}, instances)
    plan = export(board, path, preview=True)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
    replaced, added = plan.changes
    assert (replaced.before, replaced.after, added.before) == ("kernel 30, 50.00 µs", "kernel 34, 9.00 µs", "")
    assert "33 to 63" in added.captures
    assert ([*dict(plan.kept)], [(each.line, each.rule) for each in plan.findings]) == ([gemm(2)], [(4, "err-ratio")])
    done = export(board, path, shown=plan)
    assert replace(done, backups=()) == plan
    assert done.backups[0].read_bytes() == before


def test_a_table_that_changed_since_the_preview(instances, line, path):
    board = board_of({gemm(1): {34: 9.0}}, instances)
    plan = export(board, path, preview=True)
    theirs = table(path, line(1, 30)).read_bytes()
    with pytest.raises(TableChanged):
        export(board, path, shown=plan)
    assert path.read_bytes() == theirs
    table(path, line(2, 30))
    assert any("changed since the preview" in note for note in export(board, path, shown=plan).notes)
    assert figures(path) == [(2, 30, "50.0"), (1, 34, "9.0")]


def test_sorting_keeps_the_dtype_that_wins(instances, line, path):
    table(path, line(16, 30, dtype="fp8"), line(16, 23), line(1, 1, n=4096), line(99, 2, cu_num=80))
    export(board_of({gemm(2): {34: 9.0}}, instances), path, sort=True)
    assert [kernel for _, kernel, _ in figures(path)] == [2, 34, 30, 23, 1]


def test_after_an_upgrade(swept, line, path):
    table(path, line(1, 30), line(2, 30), line(3, 30), line(4, 30), line(5, 30, cu_num=80))
    timings = {
        gemm(1): {30: 60.0, 34: 70.0},
        gemm(2): {30: 60.0, 34: 58.5},
        gemm(3): {30: 60.0, 34: 58.0},
        gemm(4): {30: Status.WRONG, 34: 90.0},
    }
    before = path.read_bytes()
    assert "2 replaced, 2 given a new time" in swept(timings, "--all", "-i", path, "--dry-run")[2]
    status, _, err = swept(timings, "--all", "-i", path, device="emulator")
    assert (status, path.read_bytes()) == (1, before)
    assert "line 5 failed its check" in err
    assert swept(timings, "--all", "-i", path)[0] == 0
    assert figures(path) == [(1, 30, "60.0"), (2, 30, "60.0"), (3, 34, "58.0"), (4, 34, "90.0"), (5, 30, "50.0")]
    assert "0 problems written" in swept(timings, "--all", "-i", path)[2]
    after, copy = figures(path), path.with_name("copy.csv")
    swept(timings, "--all", "-i", path, "-o", copy, "--min_improvement_pct", "2")
    assert (figures(path), figures(copy)) == (after, [after[0], (2, 34, "58.5"), *after[2:]])


def test_a_contribution(swept, line, tmp_path):
    (tmp_path / "aiter/ops").mkdir(parents=True)
    table(tmp_path / "aiter/configs/a8w8_tuned_gemm.csv", line(1, 30), line(3, 30, dtype="fp8"))
    shapes, folder = (
        table(tmp_path / "shapes.csv", *(f"{m},1280,8192" for m in (1, 2, 3)), header="M,N,K"),
        tmp_path / "aiter/configs/model_configs",
    )
    timings = {gemm(m): {30: 20.0, 34: 10.0} for m in (1, 2, 3)}
    status, out, _ = swept(timings, "-i", shapes, "--model", "llama", "--aiter", tmp_path)
    assert status == 0
    assert figures(folder / "a8w8_tuned_gemm_llama.csv") == [(2, 34, "10.0"), (3, 30, "20.0")]
    assert "| 2 | 1280 | 8192 | int8 | 30 | 34 | 20.00 | 10.00 | 2.00× |" in out
    assert "- clang: 22" in out
    table(shapes, "4,1280,8192", header="M,N,K")
    words = "-i", shapes, "--model", "llama", "--aiter", tmp_path, "--allow-estimates"
    assert "not measured | not measured" in swept({gemm(4): {30: 2.0, 34: 1.0}}, *words, device="emulator")[1]
    assert [each["M"] for each in rows_of(folder / "a8w8_untuned_gemm_llama.csv")] == ["2", "3", "4"]
    assert len(list(folder.iterdir())) == 2  # a backup here would be merged in
    assert swept({}, "--model", "../x", "--aiter", tmp_path)[0] == 2


def test_the_trial_in_a_stand_in_for_aiter(swept, tree, path, tmp_path, cpu_card):
    """The shipped row stays beneath the table, so its shape is no slower for having no row there."""
    made, shape = stand_in_aiter, {"n": stand_in_aiter.N, "k": stand_in_aiter.K}
    folder = made.make(tree, tmp_path / "tree", made.row(4, "_ZN_us7", us=7))
    table(path, made.row(1, 30), made.row(2, 30), made.row(3, "_ZN_wrong", us=7), header=made.HEADER)
    shapes = table(tmp_path / "shapes.csv", *(f"{m},{made.N},{made.K}" for m in range(1, 5)), header="M,N,K")
    timings = {gemm(m, **shape): {kernel: 9.0} for m, kernel in enumerate((23, 34, 34, 34), 1)}
    del timings[gemm(4, **shape)][34]
    status, out, err = swept(timings, "-i", shapes, "-o", path, "--compare", "--aiter", folder, dialect=made.HEADER)
    faster, slower, wrong, shipped = (each.split(",")[-5:] for each in out.splitlines()[1:])
    assert (status, faster[:4], slower[3]) == (1, ["40.0", "33.0", "1.2121", "faster"], "slower")
    assert "B failed: " in wrong[4] and shipped[:2] == ["7.0", "7.0"]
    assert "To go back, copy" in err
    assert [kernel for _, kernel, _ in figures(path)] == [23, 34, 34]


def test_a_trial_needs_aiter_itself(swept, path):
    status, _, err = swept({}, "-o", path, "--compare")
    assert (status, "not installed" in err) == (2, True)


def test_aiters_own_lookup_and_generator_find_what_was_predicted(instances, tree, path, monkeypatch):
    timings = {gemm(1): {78: 9.0}, gemm(48): {(34, 2): 9.0}, gemm(64, "fp8"): {30: 9.0}, gemm(512): {23: 9.0}}
    export(board_of(timings, instances, dialect="cu_num,M,N,K,kernelId,splitK,us,kernelName"), path)

    built = {int(m): name for m, _, _, name in built_in(tree, path, monkeypatch)}

    # Importing AITER would start its compiler, so its lookup is lifted out. Ours stands in for its C++ padding.
    source = (tree.package / "ops/gemm_op_a8w8.py").read_text()
    (function,) = [node for node in ast.parse(source).body if getattr(node, "name", "") == "get_CKGEMM_config"]
    (path.parent / "lookup.py").write_text(ast.unparse(function))
    names = {"functools": functools, "pd": pd, "_CKGEMM_CONFIG_CACHE": None, "AITER_LOG_TUNED_CONFIG": 0}
    names |= {"get_cu_num": lambda: 304, "logger": SimpleNamespace(info=len)}
    names["get_padded_m"] = lambda m, n, _, level: split_k_ms(m, n)[level + 1]
    lookup = runpy.run_path(str(path.parent / "lookup.py"), names)["get_CKGEMM_config"]

    for run in would_run(OP, path, tree, [gemm(m) for m in range(1, 600)], MI300X):
        m, n, k = run.problem.shape
        name = built.get(m) or built.get(kernel_m(m)) or instances[default_id(m, n, k)].name
        assert (run.candidate.instance.name, run.split_k) == (
            name,
            (lookup(m, n, k, str(path)) or {}).get("splitK", 0),
        )
