"""The tables of a session in each format, and the errors of a file that is not one. See docs/internals/sessions.md."""

import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from engine.core.errors import UserError

FORMAT = 4
APPLICATION = b"CKWB"
TABLES = ("setups", "runs", "problems", "candidates", "plans", "results", "edits", "workloads", "failures")

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {int.from_bytes(APPLICATION, "big")};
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
MIGRATIONS = (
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


def require_format(db: sqlite3.Connection, path: Path | None) -> int:
    def pragma(name: str) -> Any:
        return db.execute(f"PRAGMA {name}").fetchone()[0]

    if pragma("application_id") != int.from_bytes(APPLICATION, "big"):
        raise UserError(f"{path}: not a CK Workbench session")
    if (version := pragma("user_version")) > FORMAT:
        raise UserError(f"{path}: a newer CK Workbench saved this session (format {version}); upgrade to open it")
    if version < 1 or pragma("quick_check") != "ok":
        raise UserError(f"{path}: the session is damaged")
    return int(version)


@contextmanager
def user_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        cause = "another process has this session open" if "locked" in str(error) else f"unusable as a session: {error}"
        raise UserError(f"{path}: {cause}") from error
    except ValueError as error:
        raise UserError(f"{path}: the session is damaged: {error}") from error
    except (KeyError, TypeError, AttributeError, RecursionError, struct.error, zlib.error) as error:
        raise UserError(f"{path}: the session is damaged ({error!r})") from error
