"""A row of the result table as text, with a key to sort each cell by."""

import math
from dataclasses import dataclass
from typing import Literal

from engine.board import Board, Row
from engine.model import Problem, Status
from engine.ops.base import Op
from workbench.ui.problem_table import CENTRE, LEFT, RIGHT, Heading
from workbench.ui.text import figure, marked, rates, spread

State = Literal["ready", "unverified", "blocked", "left out", "not swept"]
Cell = tuple[str, float | str]

INSTANCE, SPLIT_K, NOTE = "instance", "splitK", "note"
SPREAD, VS_AITER, VS_VENDOR = "± µs", "vs AITER", "vs vendor"
_NO_NUMBER: Cell = ("", math.inf)
_NO_WORD: Cell = ("", "")


@dataclass(frozen=True, slots=True)
class Line:
    state: State
    texts: tuple[str, ...]
    keys: tuple[float | str, ...]
    words: str  # what the filter searches: every cell, in lower case, between spaces


def headings(op: Op) -> list[Heading]:
    return [
        ("", LEFT, "Untick a row to leave it out of the export"),
        *((size, RIGHT, "") for size in op.sizes),
        ("dtype", CENTRE, ""),
        (INSTANCE, LEFT, "Click a row's instance to choose another"),
        (SPLIT_K, LEFT, "K is cut into 2^splitK parts. Click a row's value to choose another."),
        ("µs", RIGHT, "Kernel time. ≈ marks an estimate."),
        (SPREAD, RIGHT, "Standard deviation of the samples"),
        ("TFLOP/s", RIGHT, ""),
        ("GB/s", RIGHT, ""),
        ("errRatio", RIGHT, "The share of outputs that differ from the reference by more than AITER allows"),
        (VS_AITER, RIGHT, "Speed-up over the kernel that AITER runs today"),
        (VS_VENDOR, RIGHT, "Speed-up over the vendor's library, called through torch"),
        ("source", CENTRE, "Whether the latency was measured on a GPU or estimated"),
        (NOTE, LEFT, ""),
    ]


def make_line(board: Board | None, problem: Problem) -> Line:
    state: State = "not swept"
    cells = [_NO_NUMBER] * 9 + [_NO_WORD]
    note = "not swept yet"
    if board and problem in board.plans:
        row = board.row(problem)
        state, cells, note = _state(row), [*_choice(board, row), *_figures(board, row)], _note(board, row)
    sizes = [(str(size), size) for size in problem.shape]
    texts, keys = zip(("", state), *sizes, (problem.dtype, problem.dtype), *cells, (note, note), strict=True)
    return Line(state, texts, keys, f" {' '.join(texts)} {state} ".lower())


def matches(line: Line, query: str) -> bool:
    """Each word of the query must be in the row. A number must be a whole cell, so that 1 does not find 1280."""
    return all((f" {word} " if word.isdigit() else word) in line.words for word in query.lower().split())


def _state(row: Row) -> State:
    if row.left_out:
        return "left out"
    if not row.blocker:
        return "ready"
    return "unverified" if "verified yet" in row.blocker else "blocked"


def _choice(board: Board, row: Row) -> list[Cell]:
    if row.candidate is None:
        return [_NO_NUMBER] * 2
    instance, split_k = row.candidate.instance, row.candidate.split_k
    kernel_id = math.inf if instance.kernel_id is None else instance.kernel_id
    return [(f"{instance.label} · {board.op.summary(instance)}", kernel_id), (str(split_k), split_k)]


def _figures(board: Board, row: Row) -> list[Cell]:
    result = row.result
    if result is None or result.status is not Status.OK:
        return [_NO_NUMBER] * 7 + [_NO_WORD]
    estimated = result.source == "estimated"
    vendor = board.op.vendor_baseline(row.problem)
    rivals = board.baseline(row.problem), board.results(row.problem).get(vendor) if vendor else None

    def derived(value: float | None, unit: str = "") -> Cell:
        return _NO_NUMBER if value is None else (marked(figure(value) + unit, estimated), value)

    return [
        derived(result.us),
        derived(spread(result)),
        *map(derived, rates(board.op, result) or (None, None)),
        _NO_NUMBER if result.err_ratio is None else (f"{result.err_ratio:.4f}", result.err_ratio),
        *(derived(rival.us / result.us if rival and rival.us and result.us else None, "×") for rival in rivals),
        (result.source, result.source),
    ]


def _note(board: Board, row: Row) -> str:
    if row.left_out:
        return "left out"
    others = " and ".join(other.dtype for other in board.group(row.problem) if other != row.problem)
    notes = [
        f"blocked: {row.blocker}" if _state(row) == "blocked" else row.blocker,
        "chosen by hand" if row.by_hand else "",
        f"shares its kernel with {others}" if row.shared else "",
    ]
    return " · ".join(filter(None, notes))
