"""A workload and its audit as JSON, for a session's file and for a worker. Reading raises `ValueError` if it is bad."""

import json
import math
from dataclasses import astuple
from typing import Any, get_args

from engine.core.events import WorkloadAudited
from engine.core.model import DeviceKind, Problem, Target
from engine.core.workload import Audited, Entry, State, TimeSource, Workload
from engine.ops import NAMES, load_op
from engine.ops.validation import problem_fault, target_fault


def workload_text(workload: Workload) -> str:
    return json.dumps(astuple(workload), separators=(",", ":"))


def workload_from(text: str) -> Workload:
    entries, name, target, notices = json.loads(text)
    _require_text(name, *notices)
    return Workload(tuple(_entry(*each) for each in entries), name, target and _target(*target), tuple(notices))


def audit_text(audit: WorkloadAudited) -> str:
    """All of the record but its shipped tables, which are large."""
    rows = [astuple(each) for each in audit.audited]
    fields = workload_text(audit.workload), rows, astuple(audit.target), audit.device, audit.aiter, audit.notices
    return json.dumps(fields, separators=(",", ":"))


def audit_from(text: str, shipped: dict[str, dict[str, str]]) -> WorkloadAudited:
    workload, rows, target, device, aiter, notices = json.loads(text)
    _require_text(aiter, *notices, *(text for tables in shipped.values() for text in tables.values()))
    if device not in get_args(DeviceKind):
        raise ValueError(f"{device!r:.80} is no device")
    audited = tuple(_audited(*row) for row in rows)
    return WorkloadAudited(workload_from(workload), audited, _target(*target), device, aiter, tuple(notices), shipped)


def _entry(
    op: str,
    listed: list[Any],
    layer: str,
    calls: int | None,
    us: float | None,
    unsupported: str,
    missed: bool = False,
    step: int = 0,
    chance: float = 1.0,
) -> Entry:
    problems = tuple(Problem.of(dtype, **dict(sizes)) for sizes, dtype in listed)
    _require_text(op, layer, unsupported, *(each.dtype for each in problems))
    _require_amounts(calls, us, step, chance, *(size for each in problems for size in each.shape))
    for problem in problems if op in NAMES and not unsupported else ():
        if fault := problem_fault(load_op(op), problem):
            raise ValueError(fault)
    return Entry(op, problems, layer, calls, us, unsupported, bool(missed), int(step), float(chance))


def _audited(entry: list[Any], *fields: Any) -> Audited:
    audited = Audited(_entry(*entry), *fields)
    _require_text(audited.kernel, audited.reason)
    _require_amounts(audited.us, audited.share)
    if audited.state not in get_args(State) or audited.source not in get_args(TimeSource):
        raise ValueError(f"{(audited.state, audited.source)!r:.80} is no state of an audit")
    return audited


def _target(*fields: Any) -> Target:
    if fault := target_fault(target := Target(*fields)):
        raise ValueError(fault)
    return target


def _require_text(*values: object) -> None:
    if odd := [each for each in values if not isinstance(each, str)]:
        raise ValueError(f"its workload has {odd[0]!r:.80} for a text")


def _require_amounts(*values: object) -> None:
    for each in values:
        if not (each is None or (isinstance(each, int | float) and 0 <= each < math.inf)):
            raise ValueError(f"its workload has {each!r:.80} for an amount")
