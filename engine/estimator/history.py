"""The user's own measurements, kept in the cache for the estimator and the search to learn from."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from engine.core.model import SPLIT_KS, Candidate, Instance, Measurement, Problem, Result, Setup, Status, Target
from engine.core.paths import cache_dir
from engine.core.trust import by_events, is_time, was_disturbed

_SEARCHED_PROBLEMS = 200
_SCHEMA = """
CREATE TABLE IF NOT EXISTS problems (
    id INTEGER PRIMARY KEY, op TEXT, gfx TEXT, cu_num INTEGER, card TEXT, sizes TEXT, dtype TEXT, sweep INTEGER,
    UNIQUE (op, gfx, cu_num, card, sizes, dtype)
);
CREATE TABLE IF NOT EXISTS instances (id INTEGER PRIMARY KEY, params TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS times (
    problem INTEGER, instance INTEGER, split_k INTEGER, us REAL, PRIMARY KEY (problem, instance, split_k)
) WITHOUT ROWID;
"""


def remember(setup: Setup, results: Iterable[Result]) -> None:
    """Keep the measured, correct results; each replaces an older time of the same candidate.

    Times by events, and those of a shared or slowed GPU, are too long, and are left out. The history only improves
    estimates, so a cache that cannot be written is not an error, and a damaged file is started afresh.
    """
    if setup.source != "measured" or by_events(setup):
        return
    times: dict[Problem, dict[Candidate, float]] = {}
    for result in {(result.problem, result.candidate): result for result in results}.values():  # the last of each
        measured = result.source == "measured" and result.status is Status.OK and not was_disturbed(result)
        if measured and result.us and is_time(result.us) and not result.candidate.instance.vendor:
            times.setdefault(result.problem, {})[result.candidate] = result.us
    if not times:
        return
    with suppress(OSError, sqlite3.Error):
        try:
            _store(setup, times)
        except (sqlite3.DatabaseError, TypeError, UnicodeError) as error:  # TypeError: a broken index loses a row
            if isinstance(error, sqlite3.OperationalError) and "column" not in str(error):  # locked, full or read-only
                raise
            _path().unlink()
            _store(setup, times)


def _store(setup: Setup, times: Mapping[Problem, Mapping[Candidate, float]]) -> None:
    with _transaction() as db:
        (sweep,) = db.execute("SELECT coalesce(max(sweep), 0) + 1 FROM problems").fetchone()
        instances = dict.fromkeys(candidate.instance for row in times.values() for candidate in row)
        ids = {instance: _instance_id(db, instance) for instance in instances}
        for problem, row in times.items():
            problem_id = _problem_id(db, setup, problem, sweep)
            db.executemany(
                "REPLACE INTO times VALUES (?, ?, ?, ?)",
                [(problem_id, ids[candidate.instance], candidate.split_k, us) for candidate, us in row.items()],
            )


def recall(
    op: str,
    instances: Sequence[Instance],
    most_problems: int,
    is_valid: Callable[[Target, Problem], bool] = lambda *_: True,
) -> list[Measurement]:
    """The times of these instances on the op's most recently measured problems, on any target.

    Whatever is damaged, or fails `is_valid`, is passed over.
    """
    known = {_identity(instance): instance for instance in reversed(instances)}
    rows = _recent(op, most_problems, is_valid)
    return [Measurement(*at, Candidate(known[params], split), us) for at, params, split, us in rows if params in known]


def best_times(
    op: str, target: Target, count: int, is_valid: Callable[[Target, Problem], bool]
) -> dict[Problem, list[tuple[Mapping[str, Any], float | None]]]:
    """For the recent problems of this op and target, the parameters and times of the fastest instances, in order."""
    times: dict[Problem, list[tuple[float, str]]] = {}
    for (card, problem), params, _, us in _recent(op, _SEARCHED_PROBLEMS, is_valid):
        if card == target:
            times.setdefault(problem, []).append((us, params))
    return {problem: [(_params(text), us) for us, text in sorted(row)[:count]] for problem, row in times.items()}


def _recent(
    op: str, most_problems: int, is_valid: Callable[[Target, Problem], bool]
) -> Iterator[tuple[tuple[Target, Problem], str, int, float]]:
    if not _path().is_file():
        return
    query = """
        SELECT sizes, dtype, gfx, cu_num, card, params, split_k, us
        FROM (SELECT * FROM problems WHERE op = ? ORDER BY sweep DESC, id DESC LIMIT ?) AS recent
        JOIN times ON times.problem = recent.id JOIN instances ON instances.id = times.instance
        ORDER BY gfx, cu_num, card, sizes, dtype, params, split_k
    """
    try:
        with closing(sqlite3.connect(_path())) as db:
            rows = db.execute(query, (op, most_problems)).fetchall()
    except (sqlite3.Error, UnicodeError):
        return
    read = ((key, _point(*key)) for key in {row[:5] for row in rows})
    points = {key: point for key, point in read if point and is_valid(*point)}
    for row in rows:
        point, (params, split_k, us) = points.get(row[:5]), row[5:]
        if point and isinstance(params, str) and split_k in SPLIT_KS and isinstance(us, float) and is_time(us):
            yield point, params, split_k, us


def _params(text: str) -> Mapping[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        return {}


def _point(sizes: str, dtype: str, gfx: str, cu_num: int, card: str) -> tuple[Target, Problem] | None:
    try:
        return Target(gfx, cu_num, card), Problem.of(dtype, **json.loads(sizes))
    except (ValueError, TypeError):
        return None


def _path() -> Path:
    return cache_dir() / "history-1.sqlite"


def _identity(instance: Instance) -> str:
    return json.dumps(dict(instance.params), sort_keys=True)


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    """Holds the write lock throughout, so another process waits its turn."""
    _path().parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(_path())) as db, db:
        db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA}")
        yield db


def _instance_id(db: sqlite3.Connection, instance: Instance) -> int:
    params = (_identity(instance),)
    db.execute("INSERT OR IGNORE INTO instances (params) VALUES (?)", params)
    return int(db.execute("SELECT id FROM instances WHERE params = ?", params).fetchone()[0])


def _problem_id(db: sqlite3.Connection, setup: Setup, problem: Problem, sweep: int) -> int:
    columns, target = "op, gfx, cu_num, card, sizes, dtype", setup.target
    key = (setup.op, target.gfx, target.cu_num, target.name, json.dumps(dict(problem.sizes)), problem.dtype)
    db.execute(
        f"INSERT INTO problems ({columns}, sweep) VALUES (?, ?, ?, ?, ?, ?, ?)"
        f" ON CONFLICT ({columns}) DO UPDATE SET sweep = excluded.sweep",
        (*key, sweep),
    )
    return int(db.execute(f"SELECT id FROM problems WHERE ({columns}) = (?, ?, ?, ?, ?, ?)", key).fetchone()[0])
