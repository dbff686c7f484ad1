"""Reading a session while it is being written."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from engine.core import commands, events
from engine.core.errors import UserError
from engine.core.paths import ROOT
from engine.session import snapshot
from engine.session.boards import Boards
from engine.session.file import has_writer
from engine.session.store import Session, read_board, read_boards
from tests.support.made_up import add_problem, write_session
from tests.support.scripted import Machine, edit, no_waiting_and_no_history, sweep  # noqa: F401
from tests.support.sweeps import said, shapes, wait_for

CANDIDATES = 20
WRITER = f"""
import itertools, pathlib, sys
from engine.core.model import Problem
from engine.session.store import Session
from tests.support.made_up import add_problem
session = Session(pathlib.Path(sys.argv[1]))
print(flush=True)
for m in itertools.count(1):
    add_problem(session, Problem.of("int8", M=m, N=64, K=64), {CANDIDATES})
    session.commit()
    if m % 100 == 0:  # without a limit to each turn, the file would grow faster the longer it took to read
        sys.stdin.readline()
"""


def is_whole(board):
    return {len(board.results(problem)) for problem in board.plans} == {CANDIDATES}


def has_changed(path, modified):
    return path.stat().st_mtime_ns != modified


def grown(reader):
    return list(reader.news()) if reader.catch_up() else []


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.session.recorder._LOOK_EVERY_S", 0)
    write_session(tmp_path / "s.ckw", shapes(3), CANDIDATES)
    return tmp_path / "s.ckw"


@pytest.mark.slow
def test_a_writer_that_commits_without_rest_is_read_whole_and_never_notices(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", WRITER, path], cwd=ROOT, **pipes) as writer:
        try:
            writer.stdout.readline()
            followed, sizes = Boards(), []
            with closing(Session(copy_of=path)) as reader:
                records = list(reader.replay())
                for turn in range(12):
                    for record in records:
                        followed.apply(record)
                    going_on = partial(has_changed, path, path.stat().st_mtime_ns)
                    writer.stdin.write(b"\n")
                    wait_for(going_on)
                    if turn % 4 == 3:  # as by Ctrl-Z, which may well fall in a commit
                        writer.send_signal(signal.SIGSTOP)
                    board = read_board(path)
                    writer.send_signal(signal.SIGCONT)
                    assert is_whole(board) and is_whole(followed.latest) and has_writer(path)
                    sizes.append(len(board.plans))
                    records = grown(reader)
            with pytest.raises(UserError, match="another process"):
                Session(path)
            assert writer.poll() is None
        finally:
            writer.kill()
    assert sizes == sorted(sizes) and sizes[0] < len(followed.latest.plans) and not has_writer(path)
    assert is_whole(read_board(path))


@pytest.mark.parametrize("given", ["s.ckw", *(f"format-{number}.ckw" for number in (1, 2, 3, 4))])
def test_a_copy_that_a_commit_spoils_is_made_again_in_pieces(path, monkeypatch, given):
    path = path if given == path.name else shutil.copyfile(ROOT / "tests/data" / given, path)
    expected, copy_pages = read_board(path), snapshot.Snapshot._copy_pages

    def spoilt(self):
        copy_pages(self)
        self.db.executescript("DELETE FROM results")
        os.utime(path, (1, 1))

    monkeypatch.setattr(snapshot.Snapshot, "_copy_pages", spoilt)
    monkeypatch.setattr(snapshot, "_MOST_ROWS", 500)
    board = read_board(path)
    assert board.started == expected.started and board.plans == expected.plans
    assert [board.results(each) for each in board.plans] == [expected.results(each) for each in board.plans]


def test_a_reader_sees_only_what_is_committed_and_each_record_once(path):
    with closing(Session(path)) as writer, closing(Session(copy_of=path)) as reader:
        list(reader.replay())
        add_problem(writer, shapes(4)[3], CANDIDATES)
        assert not grown(reader) and len(read_board(path).plans) == 3
        writer.commit()
        assert [type(record) for record in grown(reader)] == [events.Planned, events.Recorded]
        assert not grown(reader)


def test_a_watcher_follows_a_sweep_and_takes_the_file_only_for_its_first_edit(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.session.recorder._LOOK_EVERY_S", 0)
    sweeper, watcher, path, problems = Machine(0), Machine(1), tmp_path / "s.ckw", shapes(4)
    sweeper.do(commands.UseSession(path))
    watcher.do(commands.UseSession(path, read_only=True))
    sweeper.do(sweep(problems), 0)
    while sweeper.engine.busy:
        sweeper.do(None, 7)
        watcher.do(None)
    assert [watcher.engine.board.row(each) for each in problems] == [sweeper.engine.board.row(e) for e in problems]
    for command in (edit(problems[0], left_out=True), sweep(problems), commands.Remeasure(problems)):
        watcher.do(command)
    assert said(watcher.heard, events.Refused | events.Failed).count("another program is writing s.ckw") == 3
    assert not watcher.engine.board.row(problems[0]).left_out
    sweeper.do(edit(problems[1], left_out=True))
    sweeper.engine.close()
    watcher.do(None)
    assert not watcher.heard[-1].other_writer and not has_writer(path)
    watcher.do(edit(problems[0], left_out=True))
    assert has_writer(path)
    assert [read_boards(path).latest.row(each).left_out for each in problems] == [True, True, False, False]


def test_a_watched_file_that_is_replaced_is_read_anew_and_one_that_is_gone_can_be_saved(path, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.session.recorder._RETRY_AFTER_S", 0)
    watcher = Machine(0)
    watcher.do(commands.UseSession(path, read_only=True))
    write_session(tmp_path / "new.ckw", shapes(2), 5)
    (tmp_path / "new.ckw").replace(path)
    watcher.do(None)
    assert len(watcher.engine.board.plans) == 2
    whole = path.read_bytes()
    path.write_bytes(whole[:9000])
    for _ in range(2):
        watcher.do(None)
    assert said(watcher.heard, events.Notice).count("still shown") == 1 and len(watcher.engine.board.plans) == 2
    path.unlink()
    watcher.do(None)
    assert watcher.heard[-1].gone
    watcher.do(edit(shapes(1)[0], left_out=True))
    assert "no longer there" in said(watcher.heard, events.Refused) and not path.exists()
    watcher.do(commands.SaveSessionAs(tmp_path / "kept.ckw"))
    watcher.do(edit(shapes(1)[0], left_out=True))
    assert read_board(tmp_path / "kept.ckw").row(shapes(1)[0]).left_out
