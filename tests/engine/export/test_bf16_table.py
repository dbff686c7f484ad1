"""Exports of bf16: a row goes out with its config, and neither slows any call."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from engine.core.errors import UserError
from engine.core.events import Edited
from engine.core.model import Status, Target
from engine.export import report
from engine.export.bf16_reach import read_for_sweep
from engine.export.merge import MergeOptions, merge_files
from engine.ops.bf16.spec import OP
from engine.search.speedup import over_aiter
from engine.tables.triton_dialect import CONFIGS
from engine.workflows.check import check_file, would_run
from engine.workflows.compare import compare
from engine.workflows.retune import RETUNE, start_from
from engine.workflows.timings import board_timings, read_timing_sets, row_timing
from tests.support.bf16_sweeps import MI300X, gemm, swept, times, with_triton_rows
from tests.support.table_boards import export, rows_of

FILE = "MI300X-GEMM-A16W16-N=4096-K=1024.json"
FASTEST = "bf16_triton_16x16x64_w4_s2"


@pytest.fixture(scope="module")
def original(tree, tmp_path_factory):
    return with_triton_rows(tree, tmp_path_factory.mktemp("aiter"))


@pytest.fixture
def aiter(original, tmp_path):
    """A tree whose tables and configs a test may change."""
    shutil.copytree(original.root, tmp_path / "tree", symlinks=True, copy_function=_link_code)
    return replace(original, root=tmp_path / "tree")


def _link_code(source, copy):
    return (os.link if source.endswith(".py") else shutil.copyfile)(source, copy)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuned.csv"


def ship(aiter, m, libtype, us=50.0, bias=False, cu_num=304):
    cells = (m, 4096, 1024, bias, "torch.bfloat16", "torch.bfloat16", False, cu_num, libtype, 0, 0, us, "auto", 0, 1, 1)
    with (aiter.configs / "bf16_tuned_gemm.csv").open("a") as table:
        print(*cells, sep=",", file=table)


def routes(path):
    return {int(row["M"]): row["libtype"] for row in rows_of(path)} if path.exists() else {}


def tuned_buckets(path):
    file = path.with_name("tuned-triton") / FILE
    buckets = json.loads(file.read_text()) if file.exists() else {}
    return [key for key, config in buckets.items() if config["BLOCK_SIZE_M"] == config["BLOCK_SIZE_N"] == 16]


def reason(done):
    ((_, why),) = (*done.missing, *done.kept)
    return why


def test_a_row_and_its_config_go_out_together_and_work_once_both_are_installed(aiter, path):
    problem = gemm(64, "bf16-bias")
    done = export(swept(aiter, [problem]), path)
    (row,) = rows_of(path)
    assert [row[name] for name in ("bias", "libtype", "us", "kernelName")] == ["True", "triton", "10.0", FASTEST]
    assert tuned_buckets(path) == ["M_LEQ_64"] and [file.name for file in done.files] == [path.name, FILE]
    assert "first copy" in done.notes[0] and not done.findings

    deployed, options = path.with_name("deployed.csv"), MergeOptions(aiter=aiter.root, over_shipped=True)
    assert [each.rule for each in check_file(path, aiter).findings] == ["missing-config"]
    assert f"install the {FILE}" in merge_files([path], deployed, options).left_out[0]
    shutil.copy(done.files[1], aiter.root / CONFIGS / "gemm")
    assert not check_file(path, aiter).findings and merge_files([path], deployed, options).added == 1
    runs = would_run(OP, deployed, aiter, [problem, gemm(50, "bf16-bias"), gemm(64)], MI300X)
    assert [run.launch.name for run in runs] == [FASTEST, FASTEST, "F.linear"]


def test_a_table_inside_aiter_puts_its_configs_there(aiter):
    path = aiter.configs / "bf16_tuned_gemm.csv"
    done = export(swept(aiter, [gemm(64)], table=path), path)
    assert done.files == (path, aiter.root / CONFIGS / "gemm" / FILE) and not check_file(path, aiter).findings


@pytest.mark.parametrize("torch", [5.0, 10.05])
def test_where_torch_wins_or_ties_nothing_is_written_and_all_say_so(original, path, torch):
    board = swept(original, [gemm(64)], times(torch=torch))
    done = export(board, path)
    assert (routes(path), tuned_buckets(path)) == ({}, [])
    assert reason(done) == "no Triton config beats torch, which AITER runs already"
    assert f"at {torch:.2f} µs against 10.00" in done.notes[0]
    assert over_aiter(board, gemm(64)).ratio == 1 and row_timing(board, gemm(64)).kernel == "torch"


@pytest.mark.parametrize(("libtype", "us", "written"), [("triton", 1, True), ("asm", 50, True), ("asm", 5.2, False)])
def test_a_torch_row_is_written_where_it_is_a_gain(aiter, path, libtype, us, written):
    """A shipped Triton row is raced, whatever its time. Another back end's must be beaten by a margin."""
    ship(aiter, 64, libtype, us)
    done = export(swept(aiter, [gemm(64)], times(torch=5.0)), path)
    assert (routes(path), tuned_buckets(path)) == ({64: "torch"} if written else {}, [])
    assert written or "too close to tell" in reason(done)


def test_a_config_stays_out_when_its_row_does(aiter, path):
    ship(aiter, 64, "asm", 4.0)
    assert "on record at 4.00" in reason(export(swept(aiter, [gemm(64)]), path)) and not tuned_buckets(path)


def test_aiters_own_config_gets_a_row_if_it_is_the_best(original, path):
    done = export(swept(original, [gemm(64)], times(aiters=5.0)), path)
    assert done.files == (path,) and rows_of(path)[0]["us"] == "5.0" and not check_file(path, original).findings


def test_aiters_own_config_gets_none_if_it_is_wrong_at_a_size_that_the_row_serves(original, path):
    export(swept(original, [gemm(64)], times(ours=25.0, aiters=lambda m: Status.WRONG if m == 63 else 5.0)), path)
    assert not routes(path)


@pytest.mark.parametrize("ours", [10.0, 50.0])
def test_aiters_own_config_gets_none_if_it_is_slower_than_torch_there(original, path, ours):
    done = export(swept(original, [gemm(64)], times(ours, aiters=lambda m: 5.0 if m > 33 else 25.0)), path)
    assert "would also serve 33×4096×1024" in reason(done) and not routes(path)


def test_a_row_that_is_slower_than_torch_at_a_size_that_it_captures_stays_out(original, path):
    done = export(swept(original, [gemm(64)], times(torch=lambda m: 20.0 if m == 64 else 5.0)), path)
    assert "would also serve 33×4096×1024" in reason(done) and (routes(path), tuned_buckets(path)) == ({}, [])


@pytest.mark.parametrize(("at_the_top", "written"), [(10.0, True), (40.0, False)])
def test_a_config_is_timed_at_the_top_of_its_bucket(original, path, at_the_top, written):
    export(swept(original, [gemm(40)], times(ours=lambda m: at_the_top if m == 64 else 10.0)), path)
    assert (routes(path), tuned_buckets(path)) == (({40: "triton"}, ["M_LEQ_64"]) if written else ({}, []))


def test_a_session_is_compared_with_a_table_bias_by_bias(aiter):
    for bias, libtype, us in ((False, "asm", 40.0), (True, "triton", 5.0)):
        ship(aiter, 64, libtype, us, bias)
    board = swept(aiter, [gemm(64), gemm(64, "bf16-bias")])
    pairs = compare(
        *read_timing_sets(aiter.configs / "bf16_tuned_gemm.csv", board_timings(board, "ours")), MI300X
    ).pairs
    assert [(each.a.kernel, each.a.us, each.b.us) for each in pairs] == [("asm", 40, 10), ("triton", 5, 10)]


def test_a_row_brings_a_config_for_each_bucket_that_it_serves(original, path):
    export(swept(original, [gemm(16)]), path)
    assert (routes(path), tuned_buckets(path)) == ({16: "triton"}, ["M_LEQ_4", "M_LEQ_8", "M_LEQ_16"])


def test_a_row_is_judged_with_the_config_of_each_bucket_that_it_serves(original, path):
    def slow_at_4(us):
        return lambda m: 99.0 if m <= 4 else us

    done = export(swept(original, [gemm(4), gemm(16)], times(slow_at_4(10.0), slow_at_4(30.0))), path)
    assert "would also serve 1×4096×1024" in dict(done.kept)[gemm(16)]
    assert (routes(path), tuned_buckets(path)) == ({}, [])


def test_a_bucket_that_somebody_tuned_must_be_swept(aiter, path):
    default = json.loads((aiter.root / CONFIGS / "gemm/MI300X-GEMM-A16W16.json").read_text())
    tuned = {**default["any"], "BLOCK_SIZE_M": 32, "GROUP_SIZE_M": 7}
    (aiter.root / CONFIGS / "gemm" / FILE).write_text(json.dumps({**default, "M_LEQ_4": tuned}))
    assert "Sweep 4×4096×1024 bf16 too" in reason(export(swept(aiter, [gemm(16)]), path))
    assert len(export(swept(aiter, [gemm(4), gemm(16)]), path).written) == 2


def test_a_torch_row_shields_its_size_from_a_triton_row(original, path):
    done = export(swept(original, [gemm(40), gemm(64)], times(torch=lambda m: 5.0 if m == 40 else 20.0)), path)
    assert routes(path) == {40: "torch", 64: "triton"} and any("from being padded" in each for each in done.notes)


def test_the_skinny_default_is_unknown_until_forced(original, path):
    board = swept(original, [gemm(4, n=256)])
    assert "skinny's wv_splitk_small_fp16_bf16, which has not been timed" in reason(export(board, path))
    assert not path.with_name("tuned-triton").exists()
    assert len(export(board, path, force=True).files) == 2


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(("ours", "cause"), [(10.0, ""), (25.0, "took 15.00"), (Status.WRONG, "beats torch")])
def test_a_new_config_must_not_hurt_a_shipped_row_that_relies_on_its_bucket(aiter, path, bias, ours, cause):
    ship(aiter, 48, "triton", bias=bias)
    time = times(ours=lambda m: ours if m == 48 else 10.0, aiters=lambda m: 15.0 if m == 48 else 30.0)
    done = export(swept(aiter, [gemm(64)], time), path)
    assert (routes(path), tuned_buckets(path)) == (({}, []) if cause else ({64: "triton"}, ["M_LEQ_64"]))
    assert not cause or cause in reason(done)


def test_a_row_that_the_sweep_did_not_know_of_holds_the_bucket_back(aiter, path):
    board, before = swept(aiter, [gemm(64)]), aiter.configs / "bf16_tuned_gemm.csv"
    ship(aiter, 48, "triton", bias=True)
    shutil.copy(before, path)
    assert "not timed at 48×4096×1024 bf16-bias. Sweep that too" in reason(export(board, path))


def test_a_bucket_serves_the_rows_of_every_card_of_its_arch(aiter, path):
    ship(aiter, 64, "triton", cu_num=80)
    assert "on a GPU of 80 CUs" in reason(export(swept(aiter, [gemm(64)]), path)) and not tuned_buckets(path)


def test_the_users_other_rows_in_a_bucket_take_its_new_config_and_time(original, path):
    export(swept(original, [gemm(48)], times(aiters=15.0, ours=18.0)), path)
    assert [row["us"] for row in rows_of(path)] == ["15.0"]
    done = export(swept(original, [gemm(64)], times(ours=lambda m: m / 8, aiters=15.0), table=path), path)
    assert [(row["kernelName"], row["us"]) for row in rows_of(path)] == [(FASTEST, "6.0"), (FASTEST, "8.0")]
    assert not done.findings


def test_a_second_sweep_changes_nothing_unless_the_configs_were_lost(original, path):
    def tuned():
        incumbents, _ = read_for_sweep(path, board.setup, board.dialect, board.started.instances, [gemm(64)])
        return incumbents[gemm(64)].tuned

    export(board := swept(original, [gemm(64)]), path)
    assert tuned() and not export(swept(original, [gemm(64)], table=path), path).files
    shutil.rmtree(path.with_name("tuned-triton"))
    assert not tuned()
    export(swept(original, [gemm(64)], table=path), path)
    assert tuned()


def test_a_table_is_tuned_again_with_a_copy_of_its_configs(original, path):
    export(swept(original, [gemm(64)]), path)
    start_from(OP, path, again := path.with_name("again.csv"))
    board = swept(original, [gemm(64)], times(ours=12.0), table=again)
    done = export(board, again, refresh=RETUNE.refresh)
    assert done.files == (again,) and [(row["kernelName"], row["us"]) for row in rows_of(again)] == [(FASTEST, "12.0")]


def test_a_choice_by_hand_goes_out_although_torch_wins(original, path):
    board = swept(original, [gemm(64)], times(torch=5.0))
    board.apply(Edited(gemm(64), board.row(gemm(64)).candidate, False))
    export(board, path)
    assert (routes(path), tuned_buckets(path)) == ({64: "triton"}, ["M_LEQ_64"])


def test_an_estimate_needs_both_options_and_never_displaces_a_measurement(aiter, path):
    board = swept(aiter, [gemm(64)], device="emulator")
    assert "only an estimate" in reason(export(board, path, force=True))
    assert not export(board, path, True).files
    export(board, path, True, force=True)
    assert [row["us"] for row in rows_of(path)] == [""] and len(tuned_buckets(path)) == 1

    ship(aiter, 48, "triton", bias=True)
    done = export(swept(aiter, [gemm(64)], device="emulator"), path.with_name("other.csv"), True, force=True)
    assert "an estimate never displaces" in reason(done) and not done.files


def test_a_preview_writes_nothing_and_a_failed_write_takes_the_configs_back(original, path, monkeypatch):
    board, write = swept(original, [gemm(64)]), report.write_with_backup
    assert len(export(board, path, preview=True).files) == 2 and not list(path.parent.iterdir())

    def full(file, content):
        if file == path:
            raise UserError("the disk is full")
        return write(file, content)

    monkeypatch.setattr(report, "write_with_backup", full)
    with pytest.raises(UserError, match="disk is full"):
        export(board, path)
    assert not list(path.parent.rglob("*.*"))


def test_an_aiter_that_cannot_run_a_triton_row_is_refused(tree, original, path):
    with pytest.raises(UserError, match=r"has no back end triton.*0\.1\.8 or later"):
        swept(tree, [gemm(64)], table=path)
    assert "has no back end triton" in reason(export(swept(tree, [gemm(64)]), path, force=True))
    radeon = swept(original, [gemm(64)], target=Target("gfx1201", 64))
    assert "its Triton kernel raises on this GPU" in reason(export(radeon, path, force=True)) and not path.exists()


def test_a_gpu_that_aiter_has_no_configs_for_gets_rows_and_whole_files(original, path):
    done = export(swept(original, [gemm(16), gemm(512)], target=Target("sm_90", 132, "H100")), path)
    assert routes(path) == {16: "triton", 512: "triton"} and "any" in json.loads(done.files[1].read_text())
