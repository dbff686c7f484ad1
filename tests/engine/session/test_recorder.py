"""The session file while an engine works on it."""

import sqlite3
import subprocess
import sys
from dataclasses import replace

import pytest

from engine.core import commands, events
from engine.session.file import is_session
from engine.session.recorder import differences
from engine.session.store import read_board
from tests.support.scripted import Machine, no_waiting_and_no_history, sweep  # noqa: F401
from tests.support.sweeps import said, shapes
from tests.support.table_boards import board_of

HOLD = "import sys, pathlib, engine.session.store as s; held = s.Session(pathlib.Path(sys.argv[1])); print(); input()"


def holder(path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-uc", HOLD, path], text=True, **pipes)


def test_what_differs_between_setups_is_named_with_the_right_verb():
    old = replace(board_of({}).setup, versions={"compiler": "19", "CK headers": "a"})
    new = replace(old, versions={"compiler": "22", "CK headers": "b"})
    assert (
        differences(old, new) == "the compiler has changed from 19 to 22, and the CK headers have changed from a to b"
    )


@pytest.mark.parametrize("moved", [False, True])
def test_a_full_disk_is_told_of_once_and_loses_nothing_when_there_is_room_again(tmp_path, monkeypatch, moved):
    opened, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *to, **how: opened.append(connect(*to, **how)) or opened[-1])
    machine, path = Machine(0), tmp_path / "s.ckw"
    machine.do(commands.UseSession(path))
    database = opened[-1]
    database.execute("PRAGMA max_page_count = 20")
    machine.do(sweep(shapes(30)))
    for _ in range(3):
        machine.do(None)
    assert said(machine.heard, events.Failed).count("disk is full") == 1
    if moved:
        machine.do(commands.SaveSessionAs(path := tmp_path / "other.ckw"))
    else:
        database.execute("PRAGMA max_page_count = 10000")
    machine.do(sweep(shapes(30)))
    machine.engine.close()
    saved = read_board(path)
    assert machine.blockers(shapes(30)) == {""}
    assert [saved.results(each) for each in shapes(30)] == [machine.engine.board.results(each) for each in shapes(30)]


def test_a_look_at_the_open_session_does_not_let_another_process_in(tmp_path):
    machine = Machine(0)
    machine.do(commands.UseSession(tmp_path / "s.ckw"))
    assert is_session(tmp_path / "s.ckw")
    assert "another process has this session open" in holder(tmp_path / "s.ckw").communicate("\n")[1]


def test_a_session_is_not_saved_over_one_that_another_process_has_open(tmp_path):
    machine = Machine(0)
    with holder(tmp_path / "s.ckw") as other:
        other.stdout.readline()
        machine.do(commands.SaveSessionAs(tmp_path / "s.ckw"))
        other.communicate("\n")
    assert "another process has this session open" in said(machine.heard, events.Failed)
    machine.do(commands.SaveSessionAs(tmp_path / "s.ckw"))
    assert machine.heard[-1] == events.SessionUsed(tmp_path / "s.ckw", replay=False)
