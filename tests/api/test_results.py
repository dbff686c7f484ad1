"""Reading sessions, and comparing and checking what was read."""

import shutil
import sqlite3
import time
from contextlib import closing

import pandas as pd
import pytest

from engine.core.model import Problem
from engine.core.paths import ASSETS, ROOT
from engine.export.listings import write_all_results
from engine.ops.a8w8.instances import read_instances
from engine.session.store import read_board, read_boards
from tests.support.made_up import write_session
from tests.support.table_files import row, table
from workbench import api

MEASURED = ASSETS / "sessions/h100-a8w8-triton.ckw"


@pytest.fixture(scope="module")
def measured():
    return api.read_session(MEASURED)


def test_a_session_has_the_rows_of_its_list_of_every_result(measured, tmp_path):
    board = read_board(MEASURED)
    write_all_results(board, board.plans, tmp_path / "all.csv")
    listed = pd.read_csv("all.csv").query("status == 'ok' and kernelId.notna()").astype({"kernelId": int})
    both = listed.merge(measured, on=["M", "N", "K", "kernelId"], suffixes=("", "_api"), validate="1:1")
    assert len(both) == len(listed) > 1000 and len(measured) == len(pd.read_csv("all.csv"))
    for name in ("us", "tflops", "bw", "spread_us"):
        assert list(both[f"{name}_api"]) == pytest.approx(list(both[name]), abs=0.006)
    assert list(both.kernelName) == list(both.kernelName_api) and set(measured.source) == {"measured"}
    assert list(measured[measured.chosen].instance) == [str(board.row(each).candidate) for each in board.plans]
    assert measured[measured.status != "ok"].us.isna().all()
    assert measured.dropna(subset="us").groupby(["M", "N", "K"]).us.is_monotonic_increasing.all()


@pytest.mark.parametrize("path", sorted((ROOT / "tests/data").glob("*.ckw")), ids=lambda path: path.stem)
def test_a_session_of_every_format_is_read_whole_and_compares_as_its_file(path):
    frame, boards = api.read_session(path), read_boards(path)
    counts = {op: sum(len(board.results(each)) for each in board.plans) for op, board in boards.items()}
    assert frame.op.value_counts().to_dict() == {op: count for op, count in counts.items() if count}
    assert set(frame.source) <= {"measured", "estimated"}
    files, frames = api.compare(path, path), api.compare(frame, frame)
    pd.testing.assert_frame_equal(frames, files[files.op.isin(frame.op)], check_like=True)


def test_frames_get_the_verdicts_of_their_files_even_after_a_trip_through_csv(measured, tmp_path):
    shutil.copyfile(MEASURED, "later.ckw")
    with closing(sqlite3.connect("later.ckw")) as db, db:
        for name in ("us", "rank_us"):
            db.execute(f"UPDATE results SET {name} = {name} * (0.97 + problem % 13 * 0.005)")
    files, later = api.compare(MEASURED, "later.ckw"), api.read_session("later.ckw")
    assert set(files.verdict) == {"faster", "slower", "undecided"} and files.M.dtype == int
    pd.testing.assert_frame_equal(api.compare(measured, later), files)
    later.to_csv("later.csv")
    assert list(api.compare(MEASURED, pd.read_csv("later.csv")).verdict) == list(files.verdict)


def test_without_its_chosen_row_a_problem_counts_with_its_fastest_sound_one(measured):
    others = measured[~measured.chosen]
    fastest = others[others.fault == ""].groupby(["M", "N", "K"], sort=False).us.min()
    assert list(api.compare(measured, others).b_us) == list(fastest)


def test_an_estimate_is_marked_and_decides_nothing(measured):
    guessed = api.compare(measured, measured.assign(us=measured.us * 2, source="estimated"))
    assert set(guessed.verdict) == {"undecided"} and set(guessed.b_source) == {"estimated"}
    assert guessed.speedup.isna().all()


def test_every_op_is_compared_and_one_that_is_missing_is_undecided(measured):
    other = measured.assign(op="a8w8-blockscale-triton")
    both = pd.concat([measured, other])
    verdicts = api.compare(both, pd.concat([measured, other.assign(us=other.us * 2)])).groupby("op").verdict.unique()
    assert verdicts.map(list).to_dict() == {"a8w8-triton": ["undecided"], "a8w8-blockscale-triton": ["slower"]}
    assert set(api.compare(both, measured).reason) == {"within noise", "B has no row"}
    assert set(api.compare(both, both, op="a8w8-triton").op) == {"a8w8-triton"}


def test_a_table_is_checked_and_compared_alike_as_a_file_and_as_a_frame(tmp_path, tree):
    name = read_instances(tree)[34].name
    path = table(tmp_path / "t.csv", row(1, name=name), row(16, error=0.5, name=name), row(32, kernel=35, name=name))
    frame = pd.read_csv(path).astype({"M": float, "kernelId": float}).rename(columns=str.lower).set_axis([*"abc"])
    of_file, of_frame = api.check(path), api.check(frame)
    assert list(of_file.line) == [3, 4] and list(of_frame.row) == ["b", "c"]
    pd.testing.assert_frame_equal(of_frame.drop(columns="row"), of_file.drop(columns="file"))
    assert list(api.check(frame.head(1))) == list(of_frame) and api.check(frame.head(1)).empty
    assert list(api.compare(path, frame.assign(us=[25, 50, 99])).verdict) == ["faster", "undecided", "slower"]


def test_the_winners_of_results_are_checked_against_the_aiter_in_use(tmp_path, tree, measured):
    write_session(
        tmp_path / "s.ckw", [Problem.of("int8", M=m, N=1280, K=8192) for m in (1, 16)], 8, read_instances(tree)
    )
    results = api.read_session("s.ckw")
    assert api.check(results).empty
    stale = api.check(results.assign(kernelId=results.kernelId + 1))
    assert list(stale.rule) == ["stale-id"] * 2 and list(stale.row) == list(results.index[results.chosen])
    with pytest.raises(api.Error, match="export their session"):
        api.check(measured)
    with pytest.raises(api.Error, match="has no results of bf16 to check"):
        api.check(results, op="bf16")


@pytest.mark.slow
def test_a_hundred_thousand_results_load_in_about_a_second(tmp_path):
    write_session(tmp_path / "s.ckw", [Problem.of("int8", M=1 + at, N=1280, K=8192) for at in range(1250)], 80)
    began = time.process_time()
    results = api.read_session("s.ckw")
    assert time.process_time() - began < 2  # twice the aim, for a slow or busy machine
    assert (len(results), results.chosen.sum()) == (100_000, 1250)
