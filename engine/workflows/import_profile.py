"""The file that AITER's own a8w8 tuner writes with `-o2`, as the records of a session."""

import math
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import MissingOption, UserError
from engine.core.events import Planned, Recorded, Started
from engine.core.files import replacing
from engine.core.model import Candidate, Estimate, Instance, Plan, Problem, Result, Setup, Status, TableRow, Target
from engine.core.targets import amd_targets
from engine.ops.a8w8.spec import OP
from engine.session.store import Session
from engine.tables.cells import quoted
from engine.tables.reader import open_table, read_rows
from engine.tables.registry import A8W8
from engine.tables.table import TunedTable
from engine.tables.tuned_csv import TunedCsv


def is_profile(path: Path) -> bool:
    """Whether this is a tuner's `-o2` file. It has a tuned table's header, but most keys have several rows."""
    try:
        entries = _rows(open_table(OP.table, path))
    except UserError:
        return False
    candidates = {((e.gfx, e.cu_num, e.problem), e.choice.kernel_id, e.choice.split_k) for e in entries}
    counts = Counter(key for key, _, _ in candidates)
    return 2 * sum(count > 1 for count in counts.values()) > len(counts)


def profile_records(path: Path, tree: AiterTree, target: Target | None = None) -> tuple[Started, Planned, Recorded]:
    """Read an `-o2` file. It needs `target` if it names no GPU, or several. Of repeated rows, the last counts."""
    table = TunedTable(path)
    table.require_readable()
    if table.kind != A8W8:
        raise UserError(f"{path}: not of the a8w8 tuner: it is like AITER's {table.kind.name}.csv")
    rows = _rows(table)
    if odd := min({line.number for line in table.rows} - {row.line for row in rows}, default=0):
        raise UserError(f"{path}, line {odd}: its dtype is not one of a8w8's")
    target = target or _only_target(path, rows)
    shipped = OP.shipped(tree, target)
    reader = shipped.reader
    results: dict[Problem, dict[Candidate, Result]] = defaultdict(dict)
    for row in rows:
        choice = row.choice
        if row.serves(target) and choice.kernel_id >= 0:
            by_id = reader.candidate(choice) if choice.name in ("", "None", "Null") else None
            instance = by_id.instance if by_id else reader.named(choice.name)
            if instance is None:
                raise UserError(f"{path}, {row.where}: the AITER in use has no kernel {quoted(choice.name)}")
            if choice.us is None:
                raise UserError(f"{path}, {row.where}: us is empty, so the row is no measurement")
            result = _result(row, instance, choice.us)
            results[result.problem][result.candidate] = result
    if not results:
        raise UserError(f"{path}: has no rows for {target}")
    caveat = f"These are the measurements of AITER's tuner, from {path.name}."
    plans = (
        Plan(each, _listed(tried), shipped.lookup.find(each).candidate, caveat=caveat, shipped=shipped.around(each))
        for each, tried in results.items()
    )
    setup = Setup(OP.name, target, "gpu", ",".join(reader.dialect.header), A8W8.err_ratio, {"AITER's tuner": path.name})
    started = Started(setup, True, dialect=reader.dialect, instances=tuple(reader.instances))
    return (
        started,
        Planned(tuple(plans)),
        Recorded(tuple(each for tried in results.values() for each in tried.values())),
    )


def profile_to_session(path: Path, session: Path, tree: AiterTree, target: Target | None = None) -> None:
    """Write a new session file, which `UseSession` opens."""
    if session.exists():
        raise UserError(f"{session}: exists already: name a new file")
    records = profile_records(path, tree, target)
    with replacing(session) as draft, closing(Session(draft)) as made:
        for record in records:
            made.append(record)
        made.commit()


def _rows(table: TunedCsv) -> list[TableRow]:
    return read_rows(OP.table, OP.table.latest, table, dtype="int8")


def _only_target(path: Path, entries: list[TableRow]) -> Target:
    (gfx, cu_num), *others = {(entry.gfx, entry.cu_num) for entry in entries} or {(None, None)}
    if others or not (gfx and cu_num):
        raise MissingOption(f"{path}: its rows do not name one GPU", "GPU", "choose it with --gpu")
    return next((card for card in amd_targets() if (card.gfx, card.cu_num) == (gfx, cu_num)), Target(gfx, cu_num))


def _result(entry: TableRow, instance: Instance, us: float) -> Result:
    problem, candidate = entry.problem, Candidate(instance, entry.choice.split_k)
    if us == math.inf:
        return Result(problem, candidate, Status.TIMEOUT, "measured", reason="AITER's tuner lost or timed out the run")
    if not us > 0:
        return Result(problem, candidate, Status.UNSUPPORTED, "measured", reason="refused or failed in AITER's tuner")
    error = entry.err_ratio
    if entry.err_ratio > A8W8.err_ratio:
        reason = f"errRatio {error:g} is above the limit of {A8W8.err_ratio:g}"
        return Result(problem, candidate, Status.WRONG, "measured", err_ratio=error, reason=reason)
    return Result(problem, candidate, Status.OK, "measured", us, None, error, verified="by AITER's tuner")


def _listed(tried: dict[Candidate, Result]) -> tuple[Estimate, ...]:
    slowest = max(result.us or 1.0 for result in tried.values())
    estimates = (Estimate(each, result.us or slowest, unsupported=result.reason) for each, result in tried.items())
    return tuple(sorted(estimates, key=lambda estimate: (bool(estimate.unsupported), estimate.us)))
