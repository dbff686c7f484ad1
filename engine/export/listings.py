"""Listings for people and scripts, not for AITER: every result of a sweep, a ranking and a comparison."""

import csv
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TextIO

from engine.core.files import replacing, require_replaceable
from engine.core.model import Estimate, Problem, Result, Status, Target
from engine.ops.base import Op
from engine.session.leaderboard import Leaderboard
from engine.session.vendor_win import vendor_result
from engine.tables.format import TableFormat
from engine.tables.public_op import source_of
from engine.tables.tuned_csv import csv_line

_OUTCOME = ("status", "source", "spread_us", "reason", "verified")


def require_listing(path: Path) -> None:
    """Refuse to write a list of results over any other kind of file."""
    require_replaceable(path, "a list of results from this program", rb"[^\n]*,status,source,")


def write_all_results(board: Leaderboard, problems: Iterable[Problem], path: Path) -> None:
    """Write a row for each result, each problem's fastest first."""
    require_listing(path)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        ranked = (sorted(board.results(problem).values(), key=_sort_key) for problem in dict.fromkeys(problems))
        write_results(stream, board, chain.from_iterable(ranked))


def write_results(stream: TextIO, board: Leaderboard, results: Iterable[Result]) -> None:
    columns = (*board.op.table.listing_columns, *_OUTCOME)
    writer = csv.DictWriter(stream, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(_cells(board, result) for result in results)


def write_ranking(
    stream: TextIO, op: Op, target: Target, ranking: Iterable[tuple[Problem, Sequence[Estimate]]]
) -> None:
    mixed = "libtype" in op.table.header  # each back end has ids of its own
    name_cell = cache(lambda name: csv_line([inert_text(name)]))
    for count, (problem, estimates) in enumerate(ranking):
        cells = {**op.schema.cells(problem, target), **op.schema.part(problem)}
        start = csv_line(list(cells.values()))
        lines = (
            [] if count else [f"{csv_line(list(cells))},kernelId,splitK,kernelName,estimated_us{',libtype' * mixed}\n"]
        )
        for estimate in estimates:
            instance = estimate.candidate.instance
            kernel_id = "" if instance.kernel_id is None else instance.kernel_id
            name = name_cell(op.table.name_for(instance, problem, target, op.table.latest))
            backend = f",{op.table.libtype(instance)}" if mixed else ""
            lines.append(f"{start},{kernel_id},{estimate.candidate.split_k},{name},{estimate.us:.4f}{backend}\n")
        stream.write("".join(lines))


def _sort_key(result: Result) -> tuple[bool, float, int, str]:
    """A result's sort key. It ignores the order of arrival, so the same results give the same file."""
    candidate = result.candidate
    return result.status is not Status.OK, result.ranking_us, candidate.instance.kernel_id or 0, str(candidate)


def _cells(board: Leaderboard, result: Result) -> dict[str, str]:
    ok = result.status is Status.OK
    form, public = board.op.table, result.candidate.instance.is_public_op
    listed = partial(TableFormat.listed, form) if public else form.listed  # an op's own columns are of its instances
    cells = form.schema.part(result.problem) | listed(board.op, board.setup.target, result, result.us)
    if public:
        cells["kernelName"] = f"{result.candidate} ({result.candidate.instance.name or 'its default'})"
    if not ok:  # the markers of AITER's own tuner
        cells.update(us="inf" if result.status is Status.TIMEOUT else "-1", tflops="0", bw="0")
        cells.update(errRatio="1.0", err_ratio="1.0")
    fault = board.fault(result) if ok and not public and result is not vendor_result(board, result.problem) else ""
    return {
        **cells,
        "kernelName": inert_text(cells["kernelName"]),
        "status": result.status.value,
        "source": source_of(form, result),
        "spread_us": str(round(result.spread_us, 4)) if ok and result.spread_us is not None else "",
        "reason": inert_text(fault or result.reason),
        "verified": inert_text(board.extent(result)),
    }


def inert_text(text: str) -> str:
    """The text on one line, in a form that no spreadsheet takes for a formula."""
    line = " ".join(text.split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line
