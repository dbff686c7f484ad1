"""Which of a session's setups are shown. An estimate never hides a measurement."""

import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path

from engine.core.errors import UserError
from engine.core.model import Setup
from engine.core.setups import SavedSetup
from engine.session.workload_json import audit_from

_OWN = "run IN (SELECT id FROM runs WHERE setup = :setup)"
_FACTS = f"""SELECT max(id), started, (SELECT count(DISTINCT problem) FROM plans WHERE {_OWN}),
    EXISTS (SELECT 1 FROM results WHERE {_OWN}), :gpu AND EXISTS (SELECT 1 FROM results WHERE {_OWN} AND us > 0)
    FROM runs WHERE setup = :setup"""


def saved_setups(db: sqlite3.Connection, numbers: Mapping[Setup, int]) -> list[SavedSetup]:
    """Those with measurements, then those with other results, then the rest; the latest first among each."""
    saved = []
    for setup, number in numbers.items():
        run, swept, problems, *has = db.execute(_FACTS, {"setup": number, "gpu": setup.device == "gpu"}).fetchone()
        if run:
            saved.append(SavedSetup(number, setup, run, str(swept), problems, *map(bool, has)))
    return sorted(saved, key=lambda each: (each.measured, each.has_results, each.run), reverse=True)


def numbered(saved: Sequence[SavedSetup], number: int, path: Path | None) -> SavedSetup:
    if found := next((each for each in saved if each.number == number), None):
        return found
    known = ", ".join(str(each) for each in sorted(each.number for each in saved)) or "none"
    raise UserError(f"{path}: there is no setup {number}: the session has {known}")


def to_show(saved: Sequence[SavedSetup], number: int | None = None) -> list[SavedSetup]:
    """A setup for each op, the foremost first: the op's first in `saved`.

    With a number, that setup is the foremost, and the other ops take one of its GPU and device if they have one.
    """
    if chosen := next((each for each in saved if each.number == number), None):
        where = chosen.setup.device, chosen.setup.target
        saved = sorted(saved, key=lambda each: (each is not chosen, (each.setup.device, each.setup.target) != where))
    first: dict[str, SavedSetup] = {}
    for each in saved:
        first.setdefault(each.setup.op, each)
    return list(first.values())


def audit_for(db: sqlite3.Connection, foremost: SavedSetup | None, chosen: bool) -> int:
    """The row of the last workload that does not hide this setup's results; 0 if there is none."""
    for number, text in db.execute("SELECT id, audit FROM workloads ORDER BY id DESC"):
        if foremost is None or not (chosen or foremost.measured):
            return int(number)
        audit, setup = audit_from(text, {}), foremost.setup
        if audit.device == setup.device and (
            not chosen or (audit.target == setup.target and any(row.entry.op == setup.op for row in audit.audited))
        ):
            return int(number)
    return 0
