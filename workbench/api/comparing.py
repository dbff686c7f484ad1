"""`compare`: two sets of timings, shape by shape."""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from engine.core.errors import UserError
from engine.core.garbage import uncollected
from engine.core.model import Candidate, Instance, Problem, Result, Status
from engine.core.trust import EVENTS
from engine.ops import load_op
from engine.ops.base import Op
from engine.session.file import is_session
from engine.session.store import read_boards
from engine.tables.public_op import PRO_RATA
from engine.tables.schema import DTYPE_COLUMN
from engine.workflows import compare as workflow
from engine.workflows.config_timings import read_sides
from engine.workflows.timings import PRO_RATA_GAP, TARGET_COLUMNS, Timing, TimingSet, board_timings, result_timing
from workbench.api.arguments import Input, PathLike, as_input, as_text, shared_options
from workbench.api.columns import floats, stacked, text
from workbench.api.errors import api_errors, warn
from workbench.api.frames import NAME, as_files, by_op, is_ours, texts, tidy
from workbench.api.winners import winners

_Side: TypeAlias = Path | pd.DataFrame | TimingSet


def compare(
    a: Input,
    b: Input,
    *,
    op: str | None = None,
    dtype: str | None = None,
    gpu: str | None = None,
    arch: str | None = None,
    cu_num: int | None = None,
    aiter: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each shape, whose `verdict` says whether `b` is `faster` than `a`, `slower`, or `undecided`.

    Each side is a session, a tuned table, a list of every result, Triton configs, or a frame of results, in which a
    problem's chosen row counts, or else its fastest. An estimate decides nothing, nor does a difference within noise.
    """
    with api_errors(), uncollected():
        options, frames = shared_options(op, gpu, arch, cu_num, aiter, None), []
        first, second = (_by_op(as_input(name, side), f"{NAME} {name}") for name, side in (("a", a), ("b", b)))
        for pair in _paired(first, second, op):
            tables = {
                f"{NAME} {n}": side for n, side in zip("ab", pair, strict=True) if not isinstance(side, TimingSet)
            }
            with as_files(tables) as paths:
                sides = [side if isinstance(side, TimingSet) else paths.pop(0) for side in pair]
                sets = read_sides(sides[0], sides[1], options.aiter, op, options.target)
                comparison = workflow.compare(sets[0], sets[1], options.target, as_text("dtype", dtype) or None)
            warn(*comparison.notes)
            frames.append(_frame(comparison, next((each.op.name for each in sets[::-1] if each.op), op or "")))
        return stacked(frames)


def _by_op(side: Path | pd.DataFrame, name: str) -> Mapping[str, _Side]:
    """A side's timings for each op; or, under '', a file or a table that is still to be read."""
    if isinstance(side, Path):
        if not is_session(side):
            return {"": side}
        sets = {op: board_timings(board, str(side)) for op, board in read_boards(side).items()}
    elif is_ours(frame := tidy(side)):
        sets = {op: _timings(rows, load_op(op), name) for op, rows in by_op(frame)}
    else:
        return {"": frame}
    if not sets:
        raise UserError(f"{side if isinstance(side, Path) else name}: has no results")
    return sets


def _paired(first: Mapping[str, _Side], second: Mapping[str, _Side], op: str | None) -> Iterator[tuple[_Side, _Side]]:
    """Each op with itself, unless each side has just one."""
    if op and len(first) + len(second) > 2:
        first, second = ({name: side[name] for name in side if name in (op, "")} for side in (first, second))
        if not (first and second):
            raise UserError(f"{'b' if first else 'a'} has no results of {op}")
    if len(first) == len(second) == 1:
        yield next(iter(first.values())), next(iter(second.values()))
        return
    for name in {**first, **second}:
        known = first.get(name, second.get(name))
        if "" in (*first, *second) or not isinstance(known, TimingSet):
            raise UserError(f"one side has results of {', '.join(filter(None, {**first, **second}))}: choose with --op")
        absent = replace(known, timings={})
        yield first.get(name, absent), second.get(name, absent)


def _timings(rows: pd.DataFrame, op: Op, name: str) -> TimingSet:
    best = winners(rows, op)
    columns = [each for each in (*TARGET_COLUMNS, *op.sizes, "dtype") if each in best]
    cells = (texts(best[each].astype("Int64") if best[each].dtype.kind == "f" else best[each]) for each in columns)
    records = best.astype(object).where(best.notna(), None).to_dict("records")
    timings = dict(zip(zip(*cells, strict=True), map(_timing, records), strict=True))
    return TimingSet(name, (*columns[:-1], DTYPE_COLUMN), timings, op)


def _timing(row: Mapping[str, Any]) -> Timing:
    """The timing of the result that the row was made from."""
    if not row["sound"]:
        return result_timing(None)
    if row["source"] == PRO_RATA:
        return Timing(gap=PRO_RATA_GAP)
    label = row.get("instance") or row.get("kernel") or ""
    candidate = Candidate(Instance({"vendor": str(label) or "?"}, None, ""), int(row.get("splitK") or 0))
    result = Result(
        *(Problem((), ""), candidate, Status.OK, "estimated" if row["estimated"] else "measured", row["us"]),
        spread_us=row.get("spread_us"),
        reason=row.get("reason") or "" if "status" in row else "",
        samples=array("f", bytes(4 * int(row.get("samples") or 0))),
    )
    return result_timing(result)._replace(by_events=row.get("timer") == EVENTS)


def _frame(comparison: workflow.Comparison, op: str) -> pd.DataFrame:
    pairs, columns = comparison.pairs, {"op": text([op] * len(comparison.pairs))}
    for at, name in enumerate(comparison.columns):
        cells = [pair.key[at] for pair in pairs]
        numeric = all(map(str.isdecimal, cells)) and name not in ("gfx", DTYPE_COLUMN, "dtype")
        plain = "dtype" if name == DTYPE_COLUMN and "dtype" not in comparison.columns else name
        columns[plain] = pd.to_numeric(pd.Series(cells, dtype=object)).array if numeric else text(cells)
    for side, timings in (("a", [pair.a for pair in pairs]), ("b", [pair.b for pair in pairs])):
        sources = ["measured" if each.us else "estimated" if each.estimated_us else "" for each in timings]
        columns[f"{side}_kernel"] = text([each.kernel for each in timings])
        columns[f"{side}_us"] = floats([each.us or each.estimated_us for each in timings])
        columns[f"{side}_source"] = text(sources)
    columns["speedup"] = floats([pair.speedup for pair in pairs])
    columns |= {"verdict": text([pair.verdict for pair in pairs]), "reason": text([pair.reason for pair in pairs])}
    return pd.DataFrame(columns, copy=False)
