"""Exports of Triton configs: what is held back, and where files go."""

import json
from dataclasses import replace

import pytest

from engine.core.commands import ExportOptions
from engine.core.errors import UserError
from engine.core.events import Edited, Planned, Recorded, Started
from engine.core.model import (
    Candidate,
    Case,
    Check,
    Estimate,
    Incumbent,
    Instance,
    Plan,
    Problem,
    Setup,
    Status,
    Target,
)
from engine.core.paths import ROOT
from engine.export.triton_json import export_config
from engine.ops import load_op
from engine.session.leaderboard import Leaderboard
from engine.session.store import read_board
from engine.tables.triton_config import check_config, config_incumbents
from engine.tables.triton_dialect import A8W8_FAMILY, TritonDialect, dialect_in
from tests.support.triton_trees import record

OP = load_op("a8w8-triton")
MI300X, H100 = Target("gfx942", 304, "MI300X"), Target("sm_90", 132, "H100")
TILES = [{"BLOCK_SIZE_M": size, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128} for size in (16, 32, 128, 8, 256)]
INSTANCES = [Instance(tile, index, f"config {index}") for index, tile in enumerate(TILES[:3])]
SMALL, MEDIUM, LARGE, DECODE, PREFILL = ({**tile, "NUM_KSPLIT": 1, "cache_modifier": None} for tile in TILES)
DEFAULT, NAME = "gfx942-GEMM-A8W8.json", "gfx942-GEMM-A8W8-N=1280-K=8192.json"
SHIPPED = {"M_LEQ_8": DECODE, "any": PREFILL}
BOUNDS = (1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
BUCKETS = TritonDialect(
    "gemm", DEFAULT, "gfx942-GEMM-A8W8", BOUNDS, ("NUM_KSPLIT", "cache_modifier"), {DEFAULT: SHIPPED}
)
SHARED_GPU = "timed while another process was using the GPU"


def gemm(m, dtype="int8", n=1280, k=8192):
    return Problem.of(dtype, M=m, N=n, K=k)


def board(timings, dialect=BUCKETS, target=MI300X, device="gpu"):
    """`timings` maps each problem to {id or "aiter": outcome}."""
    swept = Leaderboard(Started(Setup(OP.name, target, device, str(dialect), 0.05, {}), bias=False))
    estimates = tuple(Estimate(Candidate(instance), 1.0) for instance in INSTANCES)
    for problem, outcomes in timings.items():
        known = isinstance(dialect, TritonDialect)
        baseline = dialect.candidate_of(dialect.shipped_config(problem), INSTANCES) if known else None
        swept.apply(Planned((Plan(problem, estimates, baseline),)))
        for key, outcome in outcomes.items():
            record(swept, problem, baseline if key == "aiter" else Candidate(INSTANCES[key]), outcome)
    return swept


def export(swept, path, **export_options):
    return export_config(swept, list(swept.plans), path, False, ExportOptions(**export_options))


def read(path):
    return json.loads(path.read_text())


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.json"))


def test_buckets_that_were_not_swept_keep_what_aiter_ran(tmp_path):
    swept = board({gemm(64): {0: 9.0, 1: 5.0, "aiter": 7.0}, gemm(9000, n=64): {2: 1.0, "aiter": 2.0}})
    done = export(swept, tmp_path / "configs")
    assert done.written == (gemm(64), gemm(9000, n=64))
    assert list(read(tmp_path / "configs" / NAME).items()) == [
        *[("M_LEQ_8", DECODE), ("M_LEQ_32", PREFILL), ("M_LEQ_64", MEDIUM), ("any", PREFILL)]
    ]
    narrow = read(tmp_path / "configs/gfx942-GEMM-A8W8-N=64-K=8192.json")
    assert narrow == {"M_LEQ_8": DECODE, "M_LEQ_8192": PREFILL, "any": LARGE}
    again = export(swept, tmp_path / "configs")
    assert (again.files, len(again.kept)) == ((), 2)


def test_a_shipped_file_for_the_shape_is_what_is_kept(tmp_path):
    dialect = replace(BUCKETS, shipped={DEFAULT: SHIPPED, NAME: {"M_LEQ_128": LARGE, "any": DECODE}})
    swept = board({gemm(16): {0: 1.0, "aiter": 2.0}}, dialect)
    export(swept, tmp_path)
    assert read(tmp_path / NAME) == {"M_LEQ_8": LARGE, "M_LEQ_16": SMALL, "M_LEQ_128": LARGE, "any": DECODE}
    assert f"AITER reads {NAME} for it" in dict(export(swept, tmp_path / "default.json", force=True).missing)[gemm(16)]


@pytest.mark.parametrize(
    ("timings", "fate", "words"),
    [
        ({64: {0: 5.0, "aiter": 4.0}}, "kept", "took 4.00 µs against 5.00"),
        ({64: {0: 5.0, "aiter": 5.01}}, "kept", "nothing in this sweep beats M_LEQ_64"),
        ({40: {0: 5.0, "aiter": 4.0}, 64: {0: 1.0, "aiter": 9.0}}, "kept", "at 40×1280×8192 int8 AITER runs"),
        ({64: {0: 5.0}}, "missing", "has not been timed. Sweep again"),
        ({64: {0: 5.0, "aiter": Status.BUILD_FAILED}}, "missing", "has not been timed. Time both"),
        ({40: {0: 1.0, "aiter": 9.0}}, "missing", "also serves 64×1280×8192 int8. Sweep that too"),
        ({64: {0: (1.0, SHARED_GPU), "aiter": 9.0}}, "missing", "Sweep again on an idle GPU"),
        ({64: {0: 1.0, "aiter": (9.0, SHARED_GPU)}}, "missing", "Sweep again on an idle GPU"),
    ],
)
@pytest.mark.parametrize("override", ["force", "by hand"])
def test_a_config_that_is_not_known_to_gain_is_held_back(tmp_path, timings, fate, words, override):
    swept = board({gemm(m): outcomes for m, outcomes in timings.items()})
    reasons = dict(getattr(export(swept, tmp_path), fate))
    assert list(reasons) == list(swept.plans)
    assert all(words in reason for reason in reasons.values())
    assert not files_in(tmp_path)
    if override == "by hand":
        swept.apply(Edited(next(iter(swept.plans)), Candidate(INSTANCES[0]), False))
    done = export(swept, tmp_path, force=override == "force")
    assert read(tmp_path / NAME)["M_LEQ_64"] == SMALL
    assert "not known to be faster: M_LEQ_64" in done.notes[0]


def test_a_bucket_takes_the_best_config_that_is_nowhere_slower(tmp_path):
    export(board({gemm(40): {0: 11.0, 1: 10.0, "aiter": 10.0}, gemm(64): {0: 2.0, 1: 8.0, "aiter": 10.0}}), tmp_path)
    assert read(tmp_path / NAME)["M_LEQ_64"] == MEDIUM


def time_at_ends(swept, problem, key, times):
    """Add timed checks, as a wide sweep does. `times` maps each M to a time, or to a failing status."""
    result = swept.results(problem)[swept.plans[problem].baseline if key == "aiter" else Candidate(INSTANCES[key])]
    outcomes = {m: (us, "it failed") if isinstance(us, Status) else (Status.OK, "", us) for m, us in times.items()}
    checks = (Check(Case(problem.resized(M=m)), *outcome) for m, outcome in outcomes.items())
    swept.apply(Recorded((replace(result, checks=(*result.checks, *checks)),)))


@pytest.mark.parametrize(
    ("ours", "aiters", "words"),
    [
        ({33: 1.0, 64: 9.1}, {33: 9.0, 64: 9.0}, ""),
        ({33: 1.0, 64: 2.0}, {33: 9.0, 64: Status.WRONG}, ""),
        ({33: 1.0, 64: 2.0, 65: 99.0}, {33: 9.0, 64: 9.0, 65: 9.0}, ""),  # another bucket's
        ({33: 1.0, 64: 10.0}, {33: 9.0, 64: 9.0}, "at 64×1280×8192 int8 AITER runs"),
        ({33: 10.0, 64: 1.0}, {33: 9.0, 64: 9.0}, "took 9.00 µs against 10.00"),
        ({33: 1.0, 64: 2.0}, {33: 9.0}, "also serves 64×1280×8192 int8. Sweep that too"),
        ({33: 1.0}, {33: 9.0, 64: 9.0}, "also serves 64×1280×8192 int8. Sweep that too"),
        ({33: Status.WRONG, 64: 2.0}, {33: 9.0, 64: 9.0}, "wrong"),
    ],
)
def test_times_at_the_ends_of_a_bucket_decide_it(tmp_path, ours, aiters, words):
    swept = board({gemm(40): {0: 1.0, "aiter": 9.0}})
    time_at_ends(swept, gemm(40), 0, ours)
    time_at_ends(swept, gemm(40), "aiter", aiters)
    done = export(swept, tmp_path)
    assert files_in(tmp_path) == ([] if words else [NAME])
    assert words in dict(done.kept + done.missing).get(gemm(40), "")


def test_a_config_that_is_known_at_the_ends_beats_a_faster_one_that_is_not(tmp_path):
    swept = board({gemm(40): {0: 1.0, 1: 2.0, "aiter": 9.0}})
    for key in (1, "aiter"):
        time_at_ends(swept, gemm(40), key, {33: 3.0, 64: 3.0})
    export(swept, tmp_path)
    assert read(tmp_path / NAME)["M_LEQ_64"] == MEDIUM


def test_the_config_that_the_row_shows_is_the_one_written(tmp_path):
    swept = board({gemm(64): {0: 5.0, 1: 5.04, "aiter": 9.0}})
    incumbent = Candidate(INSTANCES[1])  # of the table that the sweep was given, which holds the row in a near tie
    swept.apply(Planned((replace(swept.plans[gemm(64)], incumbent=incumbent),)))
    assert swept.row(gemm(64)).candidate == incumbent
    export(swept, tmp_path)
    assert read(tmp_path / NAME)["M_LEQ_64"] == MEDIUM


def test_a_shipped_config_that_is_wrong_is_replaced(tmp_path):
    assert export(board({gemm(64): {0: 5.0, "aiter": Status.WRONG}}), tmp_path).written == (gemm(64),)


def test_a_problem_that_is_left_out_still_counts(tmp_path):
    for outcome, force in ((20.0, False), (Status.WRONG, True)):
        swept = board({gemm(40): {0: outcome, "aiter": 9.0}, gemm(64): {0: 1.0, "aiter": 9.0}})
        swept.apply(Edited(gemm(40), None, True))
        done = export(swept, tmp_path, force=force)
        assert "at 40×1280×8192" in dict(done.kept + done.missing)[gemm(64)]
    assert not files_in(tmp_path)


def test_a_file_that_serves_every_shape_needs_an_override(tmp_path):
    one_config = TritonDialect("gemm", "MI300X-GEMM-A8W8.json", shipped={"MI300X-GEMM-A8W8.json": {"any": TILES[4]}})
    timings = {gemm(1): {0: 1.0, 1: 1.2, "aiter": 40.0}, gemm(999, n=64): {0: 30.0, 1: 12.0, "aiter": 40.0}}
    swept = board(timings, one_config)
    assert all("for every N and K" in reason for _, reason in export(swept, tmp_path).missing)
    assert not files_in(tmp_path)
    export(swept, tmp_path, force=True)
    assert read(tmp_path / "MI300X-GEMM-A8W8.json") == {"any": TILES[1]}
    done = export(board({gemm(64): {0: 1.0, "aiter": 2.0}}), tmp_path / "mine.json")
    assert "Export to a folder" in dict(done.missing)[gemm(64)]


def test_a_file_that_is_named_for_a_shape_takes_only_that_shape(tmp_path):
    done = export(board({each: {0: 1.0, "aiter": 2.0} for each in (gemm(64), gemm(64, n=64))}), tmp_path / NAME)
    assert done.written == (gemm(64),)
    assert "is for another N and K" in dict(done.missing)[gemm(64, n=64)]


def test_the_users_own_file_is_what_must_be_beaten(tmp_path):
    before = {"_by": "me", "M_LEQ_16": LARGE, "M_GEQ_1024": MEDIUM, "any": DECODE}
    (tmp_path / NAME).write_text(json.dumps(before))
    assert (
        "AITER runs a8w8_triton_128x64x128" in export(board({gemm(16): {0: 1.0, "aiter": 2.0}}), tmp_path).missing[0][1]
    )
    done = export(board({gemm(2048): {0: 1.0, 1: 2.0}}), tmp_path)
    assert "without changing M=513 too" in dict(done.missing)[gemm(2048)]
    assert "also serves 1023×" in dict(export(board({gemm(1024): {0: 1.0, 1: 2.0}}), tmp_path).missing)[gemm(1024)]
    assert read(tmp_path / NAME) == before
    export(board({gemm(16): {0: 1.0, 2: 2.0}}), tmp_path)
    assert read(tmp_path / NAME) == {**before, "M_LEQ_8": LARGE, "M_LEQ_16": SMALL}


def test_a_file_that_left_sizes_uncovered_gets_aiters_config_for_them(tmp_path):
    (tmp_path / NAME).write_text(json.dumps({"M_LEQ_1": LARGE}))
    export(board({gemm(1): {0: 1.0, 2: 2.0}}), tmp_path)
    assert read(tmp_path / NAME) == {"M_LEQ_1": SMALL, "any": PREFILL}


def test_a_choice_by_hand_must_hold_for_its_whole_bucket(tmp_path):
    swept = board({gemm(20): {0: 1.0, 1: 2.0, 2: 3.0}, gemm(32): {0: 1.0, 1: 2.0, 2: Status.WRONG}})
    swept.apply(Edited(gemm(20), Candidate(INSTANCES[2]), False))
    assert "2 at 32×1280×8192 int8" in dict(export(swept, tmp_path).missing)[gemm(20)]
    swept.apply(Edited(gemm(20), Candidate(INSTANCES[1]), False))
    swept.apply(Edited(gemm(32), Candidate(INSTANCES[0]), False))
    assert "different ones were chosen" in dict(export(swept, tmp_path).missing)[gemm(20)]
    assert not files_in(tmp_path)
    swept.apply(Edited(gemm(32), None, False))
    export(swept, tmp_path)
    assert read(tmp_path / NAME)["M_LEQ_32"] == MEDIUM


def test_a_second_sweep_does_not_churn(tmp_path):
    export(board({gemm(32): {0: 10.5, 1: 10.0, "aiter": 20.0}}), tmp_path)
    second = board({gemm(32): {0: 10.0, 1: 10.05, "aiter": 20.0}})
    assert config_incumbents(tmp_path, second.setup, A8W8_FAMILY, INSTANCES, [gemm(32), gemm(16), gemm(32, n=64)]) == {
        gemm(32): Incumbent(Candidate(INSTANCES[1]), tuned=True),
        gemm(16): Incumbent(TritonDialect("", "").candidate_of(PREFILL), tuned=False),  # only a copy of AITER's
    }
    assert export(second, tmp_path).files == ()
    faster = board({gemm(32): {0: 9.0, 1: 10.0}})
    assert export(faster, tmp_path, min_gain_pct=20).files == ()
    assert export(faster, tmp_path).written == (gemm(32),)


def test_a_preview_creates_nothing(tmp_path):
    nested = replace(BUCKETS, folder="gfx942/triton/gemm/gemm_a8w8")
    assert export(board({gemm(1): {0: 1.0, "aiter": 2.0}}, nested), tmp_path / "configs", preview=True).written
    assert not list(tmp_path.iterdir())


def test_an_estimate_is_not_exported_by_default(tmp_path):
    assert export(board({gemm(1): {0: 1.0, "aiter": 2.0}}, device="emulator"), tmp_path).missing
    assert not files_in(tmp_path)


def test_older_sessions_still_export(tmp_path):
    example = read_board(ROOT / "tests/data/format-1.ckw")
    assert export(example, tmp_path / "example").written == tuple(example.plans)
    export(board({gemm(200): {2: 5.0}, gemm(2): {0: 2.0}}, "buckets", H100), tmp_path)
    assert read(tmp_path / "sm_90-GEMM-A8W8-N=1280-K=8192.json") == {"M_LEQ_4": SMALL, "M_LEQ_256": LARGE, "any": LARGE}
    on_amd = board({gemm(1): {0: 1.0}}, "any")
    assert "does not record what AITER runs" in dict(export(on_amd, tmp_path).missing)[gemm(1)]
    export(on_amd, tmp_path, force=True)
    assert read(tmp_path / "MI300X-GEMM-A8W8.json") == {"any": TILES[0]}


@pytest.mark.parametrize("dialect", ["M,N,K", "[]", "{}", str(replace(BUCKETS, folder="../elsewhere"))])
def test_a_damaged_dialect_is_refused(tmp_path, dialect):
    with pytest.raises(UserError, match="the session is damaged"):
        export(board({gemm(1): {0: 1.0}}, dialect), tmp_path)


@pytest.mark.parametrize("content", ["{", "[]", '{"name": "package"}', '{"any": 3}'])
def test_another_kind_of_file_is_refused_before_anything_is_written(tmp_path, content):
    (tmp_path / NAME).write_text(content)
    with pytest.raises(UserError, match="not a Triton config"):
        check_config(tmp_path / NAME)
    with pytest.raises(UserError, match="not a Triton config"):
        export(board({each: {0: 1.0, "aiter": 2.0} for each in (gemm(1, n=64), gemm(1))}), tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize(("name", "cause"), [("a/b", "does not exist"), ("tuned.csv", "name a .json file")])
def test_paths_that_cannot_take_configs(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        check_config(tmp_path / name)


def test_one_check_at_an_unaligned_size_serves_a_whole_bucket(tmp_path):
    swept = board({gemm(48): {0: 1.0, 1: 1.1, "aiter": 9.0}, gemm(64): {0: 3.0, 1: 2.0, "aiter": 9.0}})
    for problem, loser in ((gemm(48), 1), (gemm(64), 0)):  # a sweep checks only each problem's own winner
        swept.apply(Recorded((replace(swept.results(problem)[Candidate(INSTANCES[loser])], checks=()),)))
    assert len(export(swept, tmp_path).written) == 2
    assert read(tmp_path / NAME)["M_LEQ_64"] == MEDIUM


def test_a_gpu_that_no_aiter_reads_configs_for_gets_a_file_for_each_shape(tree, tmp_path):
    timings = {gemm(64): {0: 1.0}, gemm(2048, n=4096): {2: 1.0}}
    assert len(export(board(timings, dialect_in(tree, "sm_90", A8W8_FAMILY), H100), tmp_path).written) == 2
    assert len(files_in(tmp_path)) == 2
