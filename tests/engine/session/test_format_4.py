"""A session that the first release of format 4 wrote: a sweep on a simulated MI300X, resumed with one more instance."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from engine.core.errors import UserError
from engine.core.paths import ROOT
from engine.session.store import Session, read_board


def copy(number, folder):
    return Path(shutil.copy(ROOT / f"tests/data/format-{number}.ckw", folder))


def test_it_opens_with_the_time_at_which_each_candidate_was_found(tmp_path):
    board = read_board(copy(4, tmp_path))
    (problem,) = board.plans
    found = {str(candidate): (result.us, result.found_s) for candidate, result in board.results(problem).items()}
    assert found == {"34": (44.0, 1.276), "30": (40.0, 1.276), "3": (13.0, 2.343)}


@pytest.mark.parametrize("number", [2, 3])
def test_an_older_session_is_upgraded_with_no_times_made_up(tmp_path, number):
    path = copy(number, tmp_path)
    Session(path).close()
    board = read_board(path)
    assert {result.found_s for problem in board.plans for result in board.results(problem).values()} == {None}


@pytest.mark.parametrize("value", [-1, float("inf"), "soon"])
def test_a_time_that_no_sweep_could_record_is_refused(tmp_path, value):
    path = copy(4, tmp_path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE results SET found_s = ?", [value])
    with pytest.raises(UserError, match="damaged"):
        read_board(path)
