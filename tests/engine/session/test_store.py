import shutil
import sqlite3
from array import array
from contextlib import closing

import pytest

from engine.core.errors import UserError
from engine.core.events import Edited, Planned, Recorded, Started
from engine.core.model import (
    Candidate,
    Case,
    Check,
    Estimate,
    Instance,
    OtherBackendRow,
    Plan,
    Problem,
    Result,
    Setup,
    Status,
    Target,
)
from engine.core.paths import ROOT
from engine.session.file import is_session
from engine.session.store import Session, read_board
from engine.workers.protocol import decode, encode

FORMAT_1 = ROOT / "tests/data/format-1.ckw"
SETUP = Setup("conv", Target("gfx942", 304, "MI300X"), "gpu", "ours", 0.05, {"compiler": "clang 22"})
PROBLEM = Problem.of("fp8-bf8", G=2, N=4, K=32, C=16, Y=3, X=3)
CANDIDATE = Candidate(Instance({"cluster": [4, 64, 1], "pipeline": "v3"}, 7, "it's; a 'name'"), 2)
CHECK = Check(Case(PROBLEM.resized(N=3), bias=True), Status.WRONG, "off")
RESULT = Result(
    PROBLEM,
    CANDIDATE,
    Status.OK,
    "measured",
    9.5,
    0.1,
    0.0,
    "",
    "all",
    "k",
    (CHECK,),
    array("f", [9, 10]),
    9.7,
    "0.\n90",
)
RECORDS = [
    Planned(
        (
            Plan(
                PROBLEM,
                (Estimate(CANDIDATE, 8.0, 8.5, "no"),),
                CANDIDATE,
                None,
                "far",
                OtherBackendRow("asm", "_ZN", 7.5),
                12,
            ),
        )
    ),
    Recorded((RESULT,)),
    Edited(PROBLEM, CANDIDATE, True),
]


@pytest.fixture
def saved(tmp_path):
    with closing(Session(tmp_path / "s.ckw")) as session:
        for record in [Started(SETUP, False, {"top": 4}), *RECORDS]:
            session.append(record)
        session.commit()
    return tmp_path / "s.ckw"


def test_any_ops_records_come_back_whole(saved):
    assert is_session(saved)
    assert [path.name for path in saved.parent.iterdir()] == ["s.ckw"]
    with closing(Session(saved)) as session:
        assert session.last_start() == Started(SETUP, False, {"top": 4})
        records = list(session.records(SETUP))
    assert records == RECORDS
    assert (records[2].candidate.instance.kernel_id, records[2].candidate.instance.name) == (7, "it's; a 'name'")


def test_results_of_another_compiler_are_not_replayed(saved):
    with closing(Session(saved)) as session:
        assert not list(session.records(Setup("conv", SETUP.target, "gpu", "ours", 0.05, {"compiler": "clang 23"})))


def test_a_result_survives_the_wire():
    assert decode(encode(RESULT)) == RESULT


def test_a_second_user_is_told(saved):
    with closing(Session(saved)), pytest.raises(UserError, match="another process"):
        Session(saved)


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE theirs (x)")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (newer, "newer"),
        (foreign, "not a CK Workbench session"),
        (lambda path: path.write_text("M,N,K\n1,2,3\n" * 20), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "malformed|damaged"),
    ],
)
def test_what_cannot_be_used_is_refused_untouched(saved, spoil, words):
    spoil(saved)
    before = saved.read_bytes()
    with pytest.raises(UserError, match=words):
        Session(saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_session_of_format_1_opens_whole(tmp_path, upgraded):
    shutil.copy(FORMAT_1, tmp_path / "s.ckw")
    if upgraded:
        with closing(Session(tmp_path / "s.ckw")) as session:
            assert list(session.records(session.last_start().setup))
    board = read_board(tmp_path / "s.ckw")
    assert ((tmp_path / "s.ckw").read_bytes() != FORMAT_1.read_bytes()) == upgraded
    assert (board.setup.op, board.setup.target.gfx, board.setup.source) == ("a8w8-triton", "sm_90", "measured")
    assert [len(board.results(problem)) for problem in board.plans] == [105] * 20
    row = board.row(Problem.of("int8", M=32, N=1280, K=8192))
    assert (row.candidate.instance.name, row.blocker) == ("a8w8_triton_16x32x256_w4_s5", "")
    assert row.result.us == pytest.approx(9.16, abs=0.05)
    assert [check.case.problem.shape for check in row.result.checks] == [(31, 1280, 8192)]
