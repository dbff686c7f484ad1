"""The session file: one SQLite database, to which records are only ever added. See docs/internals/sessions.md."""

from __future__ import annotations

import json
import math
import re
import shutil
import sqlite3
import struct
import tempfile
import zlib
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, astuple
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from engine.core import model
from engine.core.dialect import Dialect
from engine.core.errors import UserError
from engine.core.events import Edited, OpFailed, OpRecord, Planned, Record, Recorded, Started, WorkloadAudited
from engine.core.files import replacing, require_replaceable
from engine.core.model import Candidate, Case, Check, Instance, Plan, Problem, Result, Setup, Status, Target
from engine.core.trust import PROFILER, TIMER
from engine.ops import NAMES
from engine.ops.validation import require_valid
from engine.session.boards import Boards
from engine.session.leaderboard import Leaderboard
from engine.session.workload_json import audit_from, audit_text

FORMAT = 4
_APPLICATION = b"CKWB"
_REPLAYED_AT_ONCE = 256
_open_files: set[Path] = set()

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {int.from_bytes(_APPLICATION, "big")};
PRAGMA user_version = 1;
CREATE TABLE setups (id INTEGER PRIMARY KEY, op TEXT NOT NULL, gfx TEXT NOT NULL, cu_num INTEGER NOT NULL,
    gpu TEXT NOT NULL, device TEXT NOT NULL, dialect TEXT NOT NULL, err_ratio REAL NOT NULL, versions TEXT NOT NULL);
CREATE TABLE runs (id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, started TEXT NOT NULL,
    bias INTEGER NOT NULL, settings TEXT NOT NULL);
CREATE TABLE problems (id INTEGER PRIMARY KEY, sizes TEXT NOT NULL, dtype TEXT NOT NULL);
CREATE TABLE candidates (id INTEGER PRIMARY KEY, params TEXT NOT NULL, kernel_id INTEGER, name TEXT NOT NULL,
    choices TEXT NOT NULL);
CREATE TABLE plans (id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs,
    problem INTEGER NOT NULL REFERENCES problems, baseline INTEGER REFERENCES candidates,
    incumbent INTEGER REFERENCES candidates, caveat TEXT NOT NULL, estimates TEXT NOT NULL);
CREATE TABLE results (id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs,
    problem INTEGER NOT NULL REFERENCES problems, candidate INTEGER NOT NULL REFERENCES candidates,
    status TEXT NOT NULL, source TEXT NOT NULL, us REAL, spread_us REAL, err_ratio REAL, reason TEXT NOT NULL,
    verified TEXT NOT NULL, artefact TEXT NOT NULL, checks TEXT NOT NULL, samples BLOB NOT NULL, rank_us REAL);
CREATE TABLE edits (id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs,
    problem INTEGER NOT NULL REFERENCES problems, candidate INTEGER REFERENCES candidates, left_out INTEGER NOT NULL);
COMMIT;
"""
# From each format to the next. A new file is made in the first, and goes through them all.
_MIGRATIONS = (
    """ALTER TABLE plans ADD COLUMN rival TEXT;
    ALTER TABLE plans ADD COLUMN calls INTEGER;
    ALTER TABLE results ADD COLUMN error_map TEXT NOT NULL DEFAULT '';
    ALTER TABLE results ADD COLUMN gpu TEXT NOT NULL DEFAULT '';""",
    """ALTER TABLE runs ADD COLUMN dialect TEXT;
    ALTER TABLE runs ADD COLUMN instances TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE plans ADD COLUMN shipped TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE plans ADD COLUMN displaced TEXT NOT NULL DEFAULT '[]';""",
    """ALTER TABLE results ADD COLUMN found_s REAL;
    ALTER TABLE plans ADD COLUMN search TEXT NOT NULL DEFAULT 'none';
    CREATE TABLE workloads (id INTEGER PRIMARY KEY, audit TEXT NOT NULL, shipped BLOB);
    CREATE TABLE failures (id INTEGER PRIMARY KEY, workload INTEGER NOT NULL REFERENCES workloads,
        after_run INTEGER NOT NULL, op TEXT NOT NULL, message TEXT NOT NULL);""",
)


def is_session(path: Path) -> bool:
    """Whether this is one of our SQLite files, by the application id in its header."""
    if path.resolve() in _open_files:  # closing any handle on a file would drop this process's lock on it
        return True
    try:
        with path.open("rb") as file:
            return file.read(72)[68:] == _APPLICATION
    except OSError:
        return False


def require_unused(path: Path) -> None:
    """Refuse to replace a session that is open, since its process would go on writing to a file that is gone."""
    if is_session(path):
        with _user_errors(path), closing(sqlite3.connect(path, timeout=0)) as old:
            old.execute("BEGIN EXCLUSIVE")


def read_board(path: Path) -> Leaderboard:
    """The leaderboard of the session's last setup. The file is only read."""
    with closing(Session(copy_of=path)) as session:
        started = session.last_start()
        if started is None:
            raise UserError(f"{path}: the session has no results")
        board = Leaderboard(started)
        for record in session.records(started.setup):
            board.apply(record)
        return board


def read_boards(path: Path) -> Boards:
    """All that the session holds for each op, with its workload. The file is only read."""
    boards = Boards()
    with closing(Session(copy_of=path)) as session:
        for record in session.replay():
            boards.apply(record)
    return boards


class Session:
    """An open session file, or one in memory if it has no path. The file is locked until `close`."""

    def __init__(self, path: Path | None = None, copy_of: Path | None = None) -> None:
        self.path = path
        if path and copy_of:
            with _reading(copy_of) as source:
                _copy(source, path)
        fresh = not copy_of and (path is None or not path.exists() or path.stat().st_size == 0)
        with _user_errors(path or copy_of):
            self._db = sqlite3.connect(path or ":memory:", timeout=0)
            try:
                if copy_of and not path:
                    with _reading(copy_of) as source:
                        source.backup(self._db)
                self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
                if fresh:
                    self._db.executescript(_SCHEMA)
                found = _require_format(self._db, path)
                self._read_ids()
                settings = (json.loads(text) for (text,) in self._db.execute("SELECT settings FROM runs"))
                require_valid(self.setups, self._problems, (key[0] for key in self._candidates), settings)
                if steps := _MIGRATIONS[found - 1 :]:
                    self._db.executescript(f"BEGIN; {''.join(steps)} PRAGMA user_version = {FORMAT}; COMMIT;")
            except BaseException:
                self._db.close()
                raise
        self._locked = {path.resolve()} if path else set()
        _open_files.update(self._locked)

    def close(self) -> None:
        self._db.close()
        _open_files.difference_update(self._locked)

    def save_as(self, path: Path) -> None:
        with _user_errors(path):
            _copy(self._db, path)

    def append(self, record: Record) -> None:
        """Add a record. It is on disk after the next `commit`."""
        with _user_errors(self.path):
            if isinstance(record, Started):
                now = datetime.now(timezone.utc).isoformat(timespec="seconds")
                setup = self._setup_id(record.setup)
                dialect = record.dialect and _json(asdict(record.dialect))
                instances = _json([self._candidate_id(Candidate(each)) for each in record.instances])
                run = self._insert("runs", setup, now, record.bias, _json(record.settings), dialect, instances)
                self._runs[record.setup.op] = self._runs[""] = run
            elif isinstance(record, WorkloadAudited):
                shipped = zlib.compress(_json(record.shipped).encode(), 1)
                self._insert("workloads", audit_text(record), None if shipped == self._last_shipped() else shipped)
            elif isinstance(record, OpFailed):
                (workload,) = self._db.execute("SELECT max(id) FROM workloads").fetchone()
                self._insert("failures", workload, self._runs.get(record.op, 0), record.op, record.message)
            elif isinstance(record, Planned):
                for plan in record.plans:
                    self._add_plan(self._runs[record.op], plan)
            elif isinstance(record, Recorded):
                for result in record.results:
                    self._add_result(self._runs[record.op], result)
            else:
                row = self._problem_id(record.problem), self._candidate_id(record.candidate), record.left_out
                self._insert("edits", self._runs[record.op], *row)

    def commit(self) -> None:
        with _user_errors(self.path):
            self._db.commit()

    def roll_back(self) -> None:
        """Forget all since the last commit, with the ids that it was given."""
        with _user_errors(self.path):
            self._db.rollback()
            self._read_ids()

    def replay(self) -> Iterator[Record]:
        """The workload, each op's records under its latest setup, and the failures that still stand."""
        with _user_errors(self.path):
            number, text = self._db.execute("SELECT max(id), audit FROM workloads").fetchone()
            audit = text and audit_from(text, json.loads(zlib.decompress(self._last_shipped())))
            failures = self._db.execute("SELECT after_run, op, message FROM failures WHERE workload = ?", [number])
            failed = [OpFailed(str(op), str(why)) for run, op, why in failures if run == self._runs.get(op, 0)]
        if audit:
            yield audit
        for op in sorted(filter(None, self._runs), key=self._runs.__getitem__):
            if (op in NAMES or self._runs[op] == self._runs[""]) and (started := self.last_start(op)):
                yield started
                yield from self.records(started.setup)
        yield from failed

    def last_start(self, op: str = "") -> Started | None:
        """The start of this op's last sweep, or of the last of all."""
        with _user_errors(self.path):
            query = "SELECT setup, bias, settings, dialect, instances FROM runs WHERE id = ?"
            if not (row := self._db.execute(query, [self._runs.get(op)]).fetchone()):
                return None
            setups = {number: setup for setup, number in self.setups.items()}
            candidates = {number: key[0] for key, number in self._candidates.items()}
            instances = tuple(candidates[number].instance for number in json.loads(row[4]))
            return Started(setups[row[0]], bool(row[1]), json.loads(row[2]), row[3] and _dialect(row[3]), instances)

    def records(self, setup: Setup) -> Iterator[OpRecord]:
        """All that was recorded under this setup, in whichever run."""
        problems = {number: problem for problem, number in self._problems.items()}
        candidates = {number: key[0] for key, number in self._candidates.items()}

        def batches(table: str) -> Iterator[list[Any]]:
            query = f"SELECT * FROM {table} WHERE run IN (SELECT id FROM runs WHERE setup = ?) ORDER BY id"
            cursor = self._db.execute(query, [self.setups.get(setup)])
            while rows := cursor.fetchmany(_REPLAYED_AT_ONCE):
                yield [row[2:] for row in rows]

        def table_row(problem: int, choice: list[Any], *rest: Any) -> model.TableRow:
            return model.TableRow(problems[problem], model.KernelChoice(*choice), *rest)

        def plan(problem: int, baseline: int, incumbent: int, caveat: str, estimates: str, *more: Any) -> Plan:
            listed = tuple(model.Estimate(candidates[number], *rest) for number, *rest in json.loads(estimates))
            named = candidates.get(baseline), candidates.get(incumbent)
            rival, calls, shipped, displaced, search = more
            rows = tuple(table_row(*row) for row in json.loads(shipped))
            others = tuple(model.Displaced(problems[at], candidates[number]) for at, number in json.loads(displaced))
            rival = rival and model.OtherBackendRow(*json.loads(rival))
            return Plan(problems[problem], listed, *named, caveat, rival, calls, rows, others, search)

        def result(problem: int, candidate: int, status: str, *rest: Any) -> Result:
            plain, (checks, samples), more, found_s = rest[:7], rest[7:9], rest[9:-1], rest[-1]
            if not (found_s is None or 0 <= found_s < math.inf):
                raise ValueError(f"{found_s} is no time at which a result was found")
            made = [Check(Case(problems[at], bias), Status(end), *why) for at, bias, end, *why in json.loads(checks)]
            times = array("f", struct.unpack(f"<{len(samples) // 4}f", samples))
            fields: tuple[Any, ...] = (*plain, tuple(made), times, *more, found_s)
            return Result(problems[problem], candidates[candidate], Status(status), *fields)

        with _user_errors(self.path):
            for rows in batches("plans"):
                yield Planned(tuple(plan(*row) for row in rows), setup.op)
            for rows in batches("results"):
                yield Recorded(tuple(result(*row) for row in rows), setup.op)
            for rows in batches("edits"):
                for problem, candidate, left_out in rows:
                    yield Edited(problems[problem], candidates.get(candidate), bool(left_out), setup.op)

    def _read_ids(self) -> None:
        def rows(table: str) -> Iterable[Any]:
            return self._db.execute(f"SELECT * FROM {table}")

        self.setups: dict[Setup, int] = {
            Setup(op, Target(gfx, cu_num, gpu), device, layout, err_ratio, _versions(versions)): number
            for number, op, gfx, cu_num, gpu, device, layout, err_ratio, versions in rows("setups")
        }
        self._problems: dict[Problem, int] = {
            Problem.of(dtype, **json.loads(sizes)): number for number, sizes, dtype in rows("problems")
        }
        self._candidates: dict[tuple[Candidate, int | None, str], int] = {
            (Candidate(Instance(json.loads(params), kernel_id, name), **json.loads(choices)), kernel_id, name): number
            for number, params, kernel_id, name, choices in rows("candidates")
        }
        last_runs = self._db.execute("SELECT op, max(runs.id) FROM runs JOIN setups ON setup = setups.id GROUP BY op")
        self._runs: dict[str, int] = dict(last_runs.fetchall())  # each op's last, and under "" the last of all
        self._runs[""] = self._db.execute("SELECT max(id) FROM runs").fetchone()[0]

    def _last_shipped(self) -> bytes:
        query = "SELECT shipped FROM workloads WHERE shipped IS NOT NULL ORDER BY id DESC"
        return next((shipped for (shipped,) in self._db.execute(query)), b"")

    def _insert(self, table: str, *values: object) -> int:
        return self._db.execute(f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})", values).lastrowid or 0

    def _setup_id(self, setup: Setup) -> int:
        if setup not in self.setups:
            row = setup.op, *astuple(setup.target), setup.device, setup.table_layout, setup.err_ratio
            self.setups[setup] = self._insert("setups", *row, _json(setup.versions))
        return self.setups[setup]

    def _add_plan(self, run: int, plan: Plan) -> None:
        estimates = [(self._candidate_id(e.candidate), e.us, e.published_us, e.unsupported) for e in plan.estimates]
        named = self._candidate_id(plan.baseline), self._candidate_id(plan.incumbent)
        displaced = [(self._problem_id(each.size), self._candidate_id(each.candidate)) for each in plan.displaced]
        shipped = [(self._problem_id(row.problem), *row[1:]) for row in plan.shipped]
        rest = plan.caveat, _json(estimates), plan.rival and _json(astuple(plan.rival)), plan.calls, _json(shipped)
        self._insert("plans", run, self._problem_id(plan.problem), *named, *rest, _json(displaced), plan.search)

    def _add_result(self, run: int, result: Result) -> None:
        checks = [(self._problem_id(c.case.problem), c.case.bias, c.status, c.reason, c.us) for c in result.checks]
        self._insert(
            "results",
            *(run, self._problem_id(result.problem), self._candidate_id(result.candidate), result.status.value),
            *(result.source, result.us, result.spread_us, result.err_ratio, result.reason, result.verified),
            *(result.artefact, _json(checks), struct.pack(f"<{len(result.samples)}f", *result.samples)),
            *(result.rank_us, result.error_map, result.gpu, result.found_s),
        )

    def _problem_id(self, problem: Problem) -> int:
        if problem not in self._problems:
            self._problems[problem] = self._insert("problems", _json(dict(problem.sizes)), problem.dtype)
        return self._problems[problem]

    def _candidate_id(self, candidate: Candidate | None) -> int | None:
        if candidate is None:
            return None
        instance = candidate.instance
        key = candidate, instance.kernel_id, instance.name  # equal candidates may differ in their labels
        if key not in self._candidates:
            row = _json(instance.params), instance.kernel_id, instance.name, _json({"split_k": candidate.split_k})
            self._candidates[key] = self._insert("candidates", *row)
        return self._candidates[key]


def _dialect(text: str) -> Dialect:
    stored: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in json.loads(text).items()}
    words = (word for name, each in stored.items() if name in ("header", "required") for word in each)
    if not all(re.fullmatch(r"\w+", word, re.ASCII) for word in words):
        raise ValueError("a column of its dialect is no word")
    return Dialect(**stored)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _versions(text: str) -> dict[str, str]:
    """A setup's versions, without the default timer, which formats 1 and 2 recorded."""
    return {name: version for name, version in json.loads(text).items() if (name, version) != (TIMER, PROFILER)}


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a session read-only. If a killed writer left a journal to roll back, that is done in a copy."""
    real = path.resolve()
    with _user_errors(path), ExitStack() as stack:
        db = stack.enter_context(closing(sqlite3.connect(f"{real.as_uri()}?mode=ro", uri=True)))
        try:
            db.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if "locked" in str(error) or not Path(f"{real}-journal").is_file():
                raise
            try:
                copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy")
                for suffix in ("-journal", ""):
                    shutil.copyfile(f"{real}{suffix}", f"{copy}{suffix}")
            except OSError as cause:
                raise UserError(f"{path}: its unfinished commit cannot be undone in a copy: {cause}") from cause
            db = stack.enter_context(closing(sqlite3.connect(copy)))
        _require_format(db, path)
        yield db


def _copy(source: sqlite3.Connection, path: Path) -> None:
    if not is_session(path):
        require_replaceable(path, "a session", rb"(?s).{68}" + _APPLICATION)
    require_unused(path)
    with replacing(path) as draft, closing(sqlite3.connect(draft)) as copy:
        source.backup(copy)


def _require_format(db: sqlite3.Connection, path: Path | None) -> int:
    def pragma(name: str) -> Any:
        return db.execute(f"PRAGMA {name}").fetchone()[0]

    if pragma("application_id") != int.from_bytes(_APPLICATION, "big"):
        raise UserError(f"{path}: not a CK Workbench session")
    if (version := pragma("user_version")) > FORMAT:
        raise UserError(f"{path}: a newer CK Workbench saved this session (format {version}); upgrade to open it")
    if version < 1 or pragma("quick_check") != "ok":
        raise UserError(f"{path}: the session is damaged")
    return int(version)


@contextmanager
def _user_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        cause = "another process has this session open" if "locked" in str(error) else f"unusable as a session: {error}"
        raise UserError(f"{path}: {cause}") from error
    except ValueError as error:
        raise UserError(f"{path}: the session is damaged: {error}") from error
    except (KeyError, TypeError, AttributeError, RecursionError, struct.error, zlib.error) as error:
        raise UserError(f"{path}: the session is damaged ({error!r})") from error
