"""The text of each row of the results table."""

import math
from dataclasses import dataclass
from typing import Literal

from engine.core.dialect import Dialect
from engine.core.model import Instance, Problem, Status
from engine.insight.words import part_name
from engine.ops.base import Op
from engine.search.speedup import Speedup, over_aiter, over_vendor
from engine.session.leaderboard import ChosenRow, Leaderboard
from engine.session.vendor_win import vendor_win
from workbench.ui.results.columns import INSTANCE, LOCK, OTHER_BACKEND, TICK
from workbench.ui.shapes.shape_list import ShapeList
from workbench.ui.support.text import figure, marked, rates, spread

State = Literal["ready", "unverified", "blocked", "left out", "not swept"]
Cell = tuple[str, float | str]

_SHARES = "shares its kernel"
_NO_NUMBER: Cell = ("", math.inf)
_NO_WORD: Cell = ("", "")


@dataclass(frozen=True, slots=True)
class RowText:
    """One row's cells as text, a sort key for each, and the facts that the totals need."""

    state: State
    texts: tuple[str, ...]
    keys: tuple[float | str, ...]
    words: str  # what the filter searches: every cell, in lower case, between spaces
    calls: int | None = None
    locked: bool = False
    instance: Instance | None = None
    over_aiter: Speedup | None = None
    over_vendor: Speedup | None = None
    has_baseline: bool = False
    has_other_backend: bool = False
    beaten: bool = False  # by the other back end's row
    no_vendor: str = ""  # why the vendor's library will have no time for it


def make_row_text(board: Leaderboard | None, shape_list: ShapeList, problem: Problem) -> RowText:
    calls = shape_list.calls.get(problem)
    shape: list[Cell] = [*((str(size), size) for size in problem.shape), (problem.dtype,) * 2]
    shape.append(_NO_NUMBER if calls is None else (str(calls), calls))
    if board is None or problem not in board.plans:
        note = " · ".join(filter(None, ["not swept yet", _never_read(shape_list.op, problem)]))
        return RowText("not swept", *_joined("not swept", False, [*shape, *[_NO_NUMBER] * 10, _NO_WORD], note))
    row, rival, baseline = board.row(problem), board.plans[problem].rival, board.plans[problem].baseline
    result = row.result if row.result and row.result.status is Status.OK else None
    speedups = over_aiter(board, problem), over_vendor(board, problem)
    cells = [
        *shape,
        *_choice(board, row),
        *_figures(board, row, speedups),
        (f"{rival.backend} {figure(rival.us)}", rival.us) if rival and rival.us > 0 else _NO_NUMBER,
        (result.source, result.source) if result else _NO_WORD,
    ]
    state, instance = _state(row), row.candidate.instance if row.candidate else None
    beaten = bool(rival and result and result.source == "measured" and result.us and rival.us < result.us)
    texts = _joined(state, row.by_hand, cells, _note(board, row))
    known = baseline is not None, rival is not None, beaten
    return RowText(state, *texts, calls, row.by_hand, instance, *speedups, *known, no_vendor=_no_vendor(board, problem))


def matches(row: RowText, query: str) -> bool:
    """Each word must be in the row. Some must be whole, so that 1 does not find 1280, nor `locked` `blocked`."""
    words = query.lower().split()
    return all((f" {word} " if word.isdigit() or word == "locked" else word) in row.words for word in words)


def copied(row: RowText, column: int, title: str) -> str:
    """The cell for a spreadsheet: a figure is a bare number, and nothing can be taken for a formula."""
    text, key = row.texts[column], row.keys[column]
    if title in (TICK, LOCK):
        return row.state if title == TICK else "locked" * row.locked
    if not isinstance(key, str) and text and title not in (INSTANCE, OTHER_BACKEND):
        return f"{key:.4f}".rstrip("0").rstrip(".")
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(tuple('=+-@"')) else text


def _joined(
    state: State, locked: bool, cells: list[Cell], note: str
) -> tuple[tuple[str, ...], tuple[float | str, ...], str]:
    texts, keys = zip(("", state), ("", int(not locked)), *cells, (note, note), strict=True)
    words = "".join(" ".join(texts).partition(_SHARES)[:2])  # the other dtype's name must not find this row
    return texts, keys, f" {words} {state} {'locked ' * locked}".lower()


def _no_vendor(board: Leaderboard, problem: Problem) -> str:
    vendor = board.op.vendor_baseline(problem)
    result = board.results(problem).get(vendor) if vendor else None
    return f"{vendor}: {board.fault(result)}" if result and result.status is not Status.OK else ""


def _state(row: ChosenRow) -> State:
    if row.left_out:
        return "left out"
    if not row.blocker:
        return "ready"
    return "unverified" if "verified yet" in row.blocker else "blocked"


def _choice(board: Leaderboard, row: ChosenRow) -> list[Cell]:
    if row.candidate is None:
        return [_NO_NUMBER] * 2
    instance, split_k = row.candidate.instance, row.candidate.split_k
    kernel_id = math.inf if instance.kernel_id is None else instance.kernel_id
    return [(f"{instance.label} · {board.op.summary(instance)}", kernel_id), (str(split_k), split_k)]


def _figures(board: Leaderboard, row: ChosenRow, speedups: tuple[Speedup | None, ...]) -> list[Cell]:
    result = row.result
    if result is None or result.status is not Status.OK:
        return [_NO_NUMBER] * 7
    estimated = result.source == "estimated"

    def derived(value: float | None, unit: str = "") -> Cell:
        return _NO_NUMBER if value is None else (marked(figure(value) + unit, estimated), value)

    return [
        derived(result.us),
        derived(spread(result)),
        *map(derived, rates(board.op, result) or (None, None)),
        _NO_NUMBER if result.err_ratio is None else (f"{result.err_ratio:.4f}", result.err_ratio),
        *(derived(speedup.ratio if speedup else None, "×") for speedup in speedups),
    ]


def _note(board: Leaderboard, row: ChosenRow) -> str:
    if row.left_out:
        return "left out"
    others = " and ".join(other.dtype for other in board.group(row.problem) if other != row.problem)
    chosen_part = board.hand_chosen_part(row.problem)
    chosen = f"follows {part_name(board.op, chosen_part)}" if chosen_part else "chosen by hand"
    notes = [
        f"blocked: {row.blocker}" if _state(row) == "blocked" else row.blocker,
        row.result.reason if row.result and row.result.status is Status.OK else "",  # a doubt about its time
        _vendor_wins(board, row),
        _passed_over(board, row),
        _never_read(board.op, row.problem, board.dialect),
        f"{chosen}{_slowdown_note(board, row)}" if row.by_hand else "",
        f"{_SHARES} with {others}" if row.shared else "",
    ]
    return " · ".join(filter(None, notes))


def _vendor_wins(board: Leaderboard, row: ChosenRow) -> str:
    won = vendor_win(board, row.problem)
    return f"{won.candidate} wins, at {figure(won.us)} µs" if won and won.us else ""


def _passed_over(board: Leaderboard, row: ChosenRow) -> str:
    faster = board.passed_over(row.problem) if board.plans[row.problem].displaced and not row.by_hand else None
    return f"{faster.candidate} is faster here, but {board.drawback(faster)}" if faster else ""


def _never_read(op: Op, problem: Problem, dialect: Dialect | None = None) -> str:
    """A note if AITER would never find this row, because it rounds a size before the lookup."""
    tried = op.table.lookups(problem, dialect or op.table.latest)
    if problem in tried:
        return ""
    rounded = (f"{name} {size}" for name, size in tried[0].sizes if (name, size) not in problem.sizes)
    return f"AITER never reads this row: it looks up {', '.join(rounded)}"


def _slowdown_note(board: Leaderboard, row: ChosenRow) -> str:
    """How much slower a kernel chosen by hand is than the best."""
    if not (row.result and row.result.us):
        return ""
    own = row.result.ranking_us
    faster = (each for each in board.results(row.problem).values() if each.ranking_us < own)
    best = next((each for each in sorted(faster, key=lambda each: each.ranking_us) if not board.fault(each)), None)
    if best is None or (loss := 100 * (own / best.ranking_us - 1)) < 0.05:
        return ""
    return f", {marked(f'{loss:.{int(loss < 10)}f}', row.result.source == 'estimated')} % slower"
