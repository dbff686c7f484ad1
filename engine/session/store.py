"""The session file: one SQLite database, to which records are only ever added. See docs/internals/sessions.md."""

from __future__ import annotations

import json
import math
import re
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from engine.core.dialect import Dialect
from engine.core.errors import UserError
from engine.core.events import Edited, OpFailed, OpRecord, Planned, Record, Recorded, Started, WorkloadAudited
from engine.core.model import Candidate, Instance, Plan, Problem, Result, Setup, Target
from engine.core.setups import SavedSetup
from engine.core.trust import PROFILER, TIMER
from engine.ops import NAMES
from engine.ops.validation import require_valid
from engine.session.boards import Boards
from engine.session.file import held_here, write_copy
from engine.session.leaderboard import Leaderboard
from engine.session.rows import RESULT_COLUMNS, RowReader
from engine.session.schema import FORMAT, MIGRATIONS, SCHEMA, TABLES, require_format, user_errors
from engine.session.setups import audit_for, numbered, saved_setups, to_show
from engine.session.snapshot import Snapshot
from engine.session.workload_json import audit_from, audit_text

_REPLAYED_AT_ONCE = 256


def list_setups(path: Path) -> list[SavedSetup]:
    """Every setup of the session: those with measurements first, and then the latest first."""
    with closing(Session(copy_of=path)) as session:
        return session.saved_setups()


def read_board(path: Path, setup: int | None = None) -> Leaderboard:
    """The leaderboard of the setup with this number, or of the first that `list_setups` gives."""
    with closing(Session(copy_of=path)) as session:
        if not (saved := session.saved_setups()):
            raise UserError(f"{path}: the session has no results")
        return session.board_of(saved[0] if setup is None else numbered(saved, setup, path))


def read_boards(path: Path, setup: int | None = None) -> Boards:
    """Each op's results, measured ones first, with the workload. `latest` is the board that `read_board` gives."""
    with closing(Session(copy_of=path)) as session:
        return session.boards(setup)


class Session:
    """A session file that is open for writing, and locked until `close`; or, with no path, a session in memory.

    `copy_of` is only read, with no lock, so another program may be writing it.
    """

    def __init__(self, path: Path | None = None, copy_of: Path | None = None) -> None:
        self.path, self._name = path, path or copy_of
        self._snapshot = Snapshot(copy_of) if copy_of else None
        if path and self._snapshot:
            with closing(self._snapshot.db) as source, user_errors(copy_of):
                require_format(source, copy_of)
                write_copy(source, path)
            self._snapshot = None
        fresh = not copy_of and (path is None or not path.exists() or path.stat().st_size == 0)
        with user_errors(self._name):
            self._db = self._snapshot.db if self._snapshot else sqlite3.connect(path or ":memory:", timeout=0)
            try:
                if path:
                    self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
                if fresh:
                    self._db.executescript(SCHEMA)
                found = require_format(self._db, self._name)
                self._forget_ids()
                self._read_valid_ids()
                if steps := MIGRATIONS[found - 1 :]:
                    self._db.executescript(f"BEGIN; {''.join(steps)} PRAGMA user_version = {FORMAT}; COMMIT;")
                # The run that each op's records are added to, and under "" that of records which name no op.
                self._runs = {each.setup.op: each.run for each in sorted(self.saved_setups(), key=lambda e: e.run)}
                self._runs[""] = max(self._runs.values(), default=0)
            except BaseException:
                self._db.close()
                raise
        self._committed_runs = dict(self._runs)
        self._replayed: dict[str, int] = {}  # the last row of each table that `replay` or `news` has given
        self._chosen: int | None = None
        self._workload = 0
        self._locked = {path.resolve()} if path else set()
        held_here.update(self._locked)

    def close(self) -> None:
        self._db.close()
        held_here.difference_update(self._locked)

    def save_as(self, path: Path) -> None:
        with user_errors(path):
            write_copy(self._db, path)

    def go_on_from(self, other: Session) -> None:
        """Show the setups that another opening of this session did, and take what it has given as given."""
        self._runs, self._committed_runs = dict(other._runs), dict(other._runs)
        self._replayed, self._chosen, self._workload = other._replayed, other._chosen, other._workload

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """The rows of a SELECT on the tables of today's format."""
        with user_errors(self._name):
            return self._db.execute(sql, values).fetchall()

    def saved_setups(self) -> list[SavedSetup]:
        with user_errors(self._name):
            return saved_setups(self._db, self.setups)

    def append(self, record: Record) -> None:
        """Add a record. It is on disk after the next `commit`."""
        with user_errors(self.path):
            if isinstance(record, Started):
                setup = self._setup_id(record.setup)
                dialect = record.dialect and _json(asdict(record.dialect))
                instances = _json([self._candidate_id(Candidate(each)) for each in record.instances])
                run = self._insert("runs", setup, record.began, record.bias, _json(record.settings), dialect, instances)
                self._runs[record.setup.op] = self._runs[""] = run
            elif isinstance(record, WorkloadAudited):
                shipped = zlib.compress(_json(record.shipped).encode(), 1)
                self._insert("workloads", audit_text(record), None if shipped == self._last_shipped() else shipped)
            elif isinstance(record, OpFailed):
                (workload,) = self._db.execute("SELECT max(id) FROM workloads").fetchone()
                self._insert("failures", workload, self._last_run(record.op), record.op, record.message)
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
        with user_errors(self.path):
            self._db.commit()
        self._committed_runs = dict(self._runs)

    def roll_back(self) -> None:
        """Forget all since the last commit, with the ids that it was given."""
        with user_errors(self.path):
            self._db.rollback()
            self._forget_ids()
            self._read_valid_ids()
        self._runs = dict(self._committed_runs)

    def replay(self, setup: int | None = None) -> Iterator[Record]:
        """The workload, the records of the setups that `to_show` picks, and the failures that still stand.

        Edits go to those setups from then on.
        """
        if setup is not None:
            numbered(self.saved_setups(), setup, self._name)
        self._chosen, self._replayed, self._workload, self._runs = setup, {}, 0, {}
        return self.news()

    def catch_up(self) -> bool:
        """Take in what the writer has added to the file that this is a copy of. Returns whether there was anything."""
        if not (self._snapshot and self._snapshot.catch_up()):
            return False
        with user_errors(self._name):
            self._read_valid_ids()
        return True

    def news(self) -> Iterator[Record]:
        """What `replay` would now give, less what has been given already."""
        saved, after, runs = self.saved_setups(), self._replayed, self._runs
        shown = to_show(saved, self._chosen)
        shown = [each for each in shown if each.setup.op in NAMES or each is shown[0]]
        self._replayed = {table: self.query(f"SELECT max(id) FROM {table}")[0][0] or 0 for table in TABLES}
        self._runs = {each.setup.op: each.run for each in shown} | {"": shown[0].run if shown else 0}
        self._committed_runs, setup_of = dict(self._runs), dict(self.query("SELECT id, setup FROM runs"))
        with user_errors(self._name):
            workload = audit_for(self._db, shown[0] if shown else None, self._chosen is not None)
            if workload and workload != self._workload:
                ((text,),) = self.query("SELECT audit FROM workloads WHERE id = ?", [workload])
                yield audit_from(text, json.loads(zlib.decompress(self._last_shipped(workload))))
        self._workload = workload
        for each in reversed(shown):
            earlier = runs.get(each.setup.op)
            if earlier != each.run:
                yield self.start_of(each.run)
            yield from self.records(each.setup, after if setup_of.get(earlier) == each.number else {})
        query = "SELECT after_run, op, message FROM failures WHERE workload = ? AND id > ?"
        with user_errors(self._name):
            for run, op, why in self.query(query, [workload, after.get("failures", 0)]):
                if self._runs.get(op, 0) <= run:
                    yield OpFailed(str(op), str(why))

    def boards(self, setup: int | None = None) -> Boards:
        """What `replay` gives, in memory."""
        boards = Boards()
        for record in self.replay(setup):
            boards.apply(record)
        return boards

    def board_of(self, saved: SavedSetup) -> Leaderboard:
        board = Leaderboard(self.start_of(saved.run))
        for record in self.records(saved.setup):
            board.apply(record)
        return board

    def last_start(self, op: str = "") -> Started | None:
        """The start of the sweep that this op's records are added to, or those which name no op."""
        return self.start_of(run) if (run := self._runs.get(op)) else None

    def start_of(self, run: int) -> Started:
        with user_errors(self._name):
            (row,) = self.query(
                "SELECT setup, bias, settings, dialect, instances, started FROM runs WHERE id = ?", [run]
            )
            setups = {number: setup for setup, number in self.setups.items()}
            candidates = {number: key[0] for key, number in self._candidates.items()}
            instances = tuple(candidates[number].instance for number in json.loads(row[4]))
            dialect = row[3] and _dialect(row[3])
            return Started(setups[row[0]], bool(row[1]), json.loads(row[2]), dialect, instances, str(row[5]))

    def records(self, setup: Setup, after: Mapping[str, int] | None = None) -> Iterator[OpRecord]:
        """All that was recorded under this setup, in whichever run; with `after`, beyond that row of each table."""
        problems = {number: problem for problem, number in self._problems.items()}
        candidates = {number: key[0] for key, number in self._candidates.items()}
        reader = RowReader(problems, candidates)

        def batches(table: str, columns: str = "*") -> Iterator[list[Any]]:
            query = f"SELECT {columns} FROM {table} WHERE run IN (SELECT id FROM runs WHERE setup = ?) AND id > ?"
            cursor = self._db.execute(f"{query} ORDER BY id", [self.setups.get(setup), (after or {}).get(table, 0)])
            while rows := cursor.fetchmany(_REPLAYED_AT_ONCE):
                yield rows

        with user_errors(self._name):
            for rows in batches("plans"):
                yield Planned(tuple(map(reader.plan, rows)), setup.op)
            for rows in batches("results", RESULT_COLUMNS):
                yield Recorded(reader.results(rows), setup.op)
            for rows in batches("edits"):
                for _, _, problem, candidate, left_out in rows:
                    yield Edited(problems[problem], candidates.get(candidate), bool(left_out), setup.op)

    def _forget_ids(self) -> None:
        self.setups: dict[Setup, int] = {}
        self._problems: dict[Problem, int] = {}
        self._candidates: dict[tuple[Candidate, int | None, str], int] = {}

    def _read_valid_ids(self) -> None:
        """Read and check the setups, problems and candidates that are not known yet."""

        def rows(table: str, known: Mapping[Any, int]) -> Iterable[Any]:
            return self._db.execute(f"SELECT * FROM {table} WHERE id > ?", [max(known.values(), default=-1)])

        self.setups |= {
            Setup(op, Target(gfx, cu_num, gpu), device, layout, err_ratio, _versions(versions)): number
            for number, op, gfx, cu_num, gpu, device, layout, err_ratio, versions in rows("setups", self.setups)
        }
        problems = {
            Problem.of(dtype, **json.loads(sizes)): number for number, sizes, dtype in rows("problems", self._problems)
        }
        candidates = {
            (Candidate(Instance(json.loads(params), kernel_id, name), **json.loads(choices)), kernel_id, name): number
            for number, params, kernel_id, name, choices in rows("candidates", self._candidates)
        }
        settings = (json.loads(text) for (text,) in self._db.execute("SELECT settings FROM runs"))
        require_valid(self.setups, problems, (key[0] for key in candidates), settings)
        self._problems |= problems
        self._candidates |= candidates

    def _last_run(self, op: str) -> int:
        query = "SELECT max(runs.id) FROM runs JOIN setups ON setup = setups.id WHERE op = ?"
        return self.query(query, [op])[0][0] or 0

    def _last_shipped(self, workload: float = math.inf) -> bytes:
        query = "SELECT shipped FROM workloads WHERE shipped IS NOT NULL AND id <= ? ORDER BY id DESC"
        return next((shipped for (shipped,) in self._db.execute(query, [workload])), b"")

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
