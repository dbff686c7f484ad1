"""Sessions that were altered, or whose writer was killed."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from engine.core import events
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Instance, Setup
from engine.core.paths import ROOT
from engine.ops import NAMES, load_op
from engine.ops.ck.op import CkOp
from engine.ops.validation import Vocabulary, require_valid
from engine.session.store import Session, read_board
from engine.shapes.read import read_shapes
from engine.tables.triton_dialect import TritonDialect
from engine.workflows.timings import read_timing_set
from tests.support.scripted import INSTANCES, PROBLEMS, Machine, edit, no_waiting_and_no_history, sweep  # noqa: F401
from workbench.cli.main import main

FORMAT_2 = ROOT / "tests/data/format-2.ckw"
TEXT = '1 _Pragma("message \\"from the file\\"")'


@pytest.fixture
def session(tmp_path):
    return Path(shutil.copy(FORMAT_2, tmp_path / "s.ckw"))


def alter(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement, values)


@pytest.mark.parametrize(
    ("table", "assignment", "value", "words"),
    [
        ("candidates", "params = json_set(params, '$.LOOP_SCHED', ?)", TEXT, "for the parameter LOOP_SCHED"),
        ("candidates", "params = json_set(params, '$.CBLOCK_SPV[1]', ?)", TEXT, "for the parameter CBLOCK_SPV"),
        ("candidates", "params = json_set(params, ?, 1)", '$."a b"', "for a parameter's name"),
        ("candidates", "params = json_set(params, '$.MPerBLOCK', ?)", "sixteen", "are not those of a8w8"),
        ("candidates", "params = json_remove(params, ?)", "$.KPerBLOCK", "are not those of a8w8"),
        ("candidates", "params = ?", "[]", "damaged"),
        ("candidates", "name = ?", "k(); int x", "for a kernel's name"),
        ("candidates", "kernel_id = ?", "../x", "for a kernel's id"),
        ("candidates", "choices = ?", '{"split_k": "1"}', "for splitK"),
        ("candidates", "choices = ?", '{"split_k": 99999999999}', "for splitK"),
        ("problems", "dtype = ?", "int8,float", "for a dtype"),
        ("problems", "dtype = ?", "float", "for a dtype"),
        ("problems", "sizes = json_set(sizes, '$.M', ?)", TEXT, "for the sizes of a8w8"),
        ("problems", "sizes = json_set(sizes, '$.M', ?)", 0, "for the sizes of a8w8"),
        ("setups", "gfx = ?", "gfx942 -include x.h", "for a GPU's arch"),
        ("setups", "gpu = ?", "/../../x", "for a GPU's name"),
        ("setups", "device = ?", "/dev", "for a device"),
        ("setups", "dialect = ?", "M,N,K\n1,2,3", "for a dialect"),
        ("runs", "settings = json_set(settings, '$.iters', ?)", "many", "for the setting iters"),
    ],
)
def test_a_session_with_an_invalid_value_is_refused_untouched(session, capsys, table, assignment, value, words):
    alter(session, f"UPDATE {table} SET {assignment} WHERE id = 1", value)
    before = session.read_bytes()
    assert main(["sweep", "--session", str(session)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    with pytest.raises(UserError, match=words):
        read_board(session)
    assert session.read_bytes() == before


@pytest.mark.parametrize("name", NAMES)
def test_every_ops_own_values_pass_and_no_other_text_does(tree, name):
    op = load_op(name)
    target = op.default_target
    instances = op.instances(tree, target) if isinstance(op, CkOp) else op.catalog(tree, target).instances
    setups = [Setup(name, target, "gpu", "", 0.05, {})]
    problems = read_shapes([op.example_shapes], op, None, target).problems
    candidates = [*map(Candidate, instances), *filter(None, map(op.vendor_baseline, problems))]
    cases = [case for each in problems for case in (Case(each), *op.production_cases(each, candidates[0], True))]
    require_valid(setups, [case.problem for case in cases], candidates, [])
    vocabulary, first = Vocabulary(op, instances), instances[0]
    for candidate in candidates[: len(instances) + 1]:
        vocabulary.require(problems[0], candidate)
    for parameter in (*first.params, "ir_override", "vendor"):
        with pytest.raises(ValueError, match="no valid value"):
            require_valid(setups, [], [Candidate(replace(first, params={**first.params, parameter: TEXT}))], [])
        with pytest.raises(UserError, match=f"no valid value for the parameter {parameter}"):
            vocabulary.require(problems[0], Candidate(replace(first, params={**first.params, parameter: "word"})))
    with pytest.raises(ValueError, match="for a dtype"):
        require_valid(setups, [replace(problems[0], dtype="Word")], [], [])


def test_a_triton_config_from_a_table_passes_though_it_is_no_instance_of_ours(tree):
    op = load_op("a8w8-triton")
    tile = {"BLOCK_SIZE_M": 8, "BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": 512}
    foreign = TritonDialect("", "").candidate_of({**tile, "cache_modifier": ".cg", "NUM_KSPLIT": 4, "kpack": None})
    require_valid([Setup(op.name, op.default_target, "gpu", "any", 0.05, {})], [], [foreign], [])
    vocabulary = Vocabulary(op, op.catalog(tree, op.default_target).instances)
    vocabulary.require(PROBLEMS[0], foreign)
    with pytest.raises(UserError, match="cache_modifier"):
        vocabulary.require(PROBLEMS[0], TritonDialect("", "").candidate_of({**tile, "cache_modifier": "word"}))


def test_an_unknown_word_in_a_choice_by_hand_is_never_built():
    machine, built = Machine(0), []
    machine.do(sweep(top=1))
    replies = machine.replies
    machine.replies = lambda job, worker: built.extend(getattr(job, "calls", ())) or replies(job, worker)
    machine.do(edit(PROBLEMS[0], Candidate(Instance({"id": "word"}, 5, "k5"))))
    (failure,) = (event for event in machine.heard if isinstance(event, events.Refused))
    assert "'word' is no valid value for the parameter id" in failure.message and not built
    machine.do(edit(PROBLEMS[0], Candidate(INSTANCES[5])))
    assert built


def test_an_older_sessions_profiler_is_the_timer_that_goes_without_saying(session):
    with closing(sqlite3.connect(session)) as db:
        versions = json.loads(db.execute("SELECT versions FROM setups WHERE id = 1").fetchone()[0])
    assert versions.pop("timer") == "profiler"
    alter(session, "UPDATE runs SET setup = 1")
    assert read_board(session).setup.versions == versions


def test_a_disturbed_time_is_no_measurement_in_a_comparison(session):
    alter(session, "DELETE FROM runs WHERE id = 2")
    alter(session, "UPDATE results SET reason = 'timed while it rained' WHERE problem = 1")
    timings = [(each.us, each.gap) for each in read_timing_set(session).timings.values()]
    assert timings == [(None, "was timed while it rained"), (40.0, ""), (86.0, "")]


# With so small a cache, SQLite writes into the file long before the commit.
KILLED = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = 1; BEGIN; DELETE FROM results;")
db.execute("UPDATE plans SET caveat = zeroblob(200000)")
os._exit(0)
"""


@pytest.fixture
def killed(session):
    subprocess.run([sys.executable, "-c", KILLED, session], check=True)
    with closing(sqlite3.connect(f"{session.as_uri()}?mode=ro", uri=True)) as db, pytest.raises(sqlite3.Error):
        db.execute("SELECT * FROM runs")
    return session


def test_a_session_killed_in_mid_commit_is_read_as_it_last_was_and_left_alone(killed, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert read_timing_set(killed).timings == read_timing_set(FORMAT_2).timings
    assert main(["compare", str(FORMAT_2), str(killed)]) == main(["compare", str(FORMAT_2), str(FORMAT_2)]) != 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    (tmp_path / "link.ckw").symlink_to(killed)
    Session(tmp_path / "copy.ckw", copy_of=tmp_path / "link.ckw").close()
    Session(killed).close()
    assert (
        read_timing_set(tmp_path / "copy.ckw").timings
        == read_timing_set(killed).timings
        == read_timing_set(FORMAT_2).timings
    )
