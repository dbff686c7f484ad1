"""The text of each row of the table."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from engine.core.model import Instance, Problem, Status
from engine.core.workload import Audited
from engine.insight.words import part_name
from engine.ops import load_op
from engine.search.speedup import Speedup, over_aiter, over_vendor
from engine.session.leaderboard import ChosenRow, Leaderboard
from engine.tables.public_op import is_pro_rata
from workbench.ui.results import columns, notes
from workbench.ui.results.columns import INSTANCE, LOCK, NOTE, OTHER_BACKEND, SIZES, TICK
from workbench.ui.shapes.line import Line
from workbench.ui.shapes.shape_list import ShapeList
from workbench.ui.shapes.workload_list import WorkloadList
from workbench.ui.support.text import figure, marked, spread

State = Literal["ready", "unverified", "blocked", "left out", "not swept", "not to be swept", "heading"]
Cell = tuple[str, float | str]
Cells = dict[str, Cell]  # by the column's title

_WORDS = (columns.LAYER, columns.OP, columns.DTYPE, columns.TODAY, columns.SOURCE, NOTE)  # sorted as text
_EMPTY: Cells = dict.fromkeys(_WORDS, ("", ""))
_NO_NUMBER: Cell = ("", math.inf)
_WORST_FIRST: tuple[State, ...] = ("left out", "blocked", "unverified", "ready")
_WHOLE = re.compile(r"(\w+=)?\d+|locked|tuned")
_NAMED = 4  # sizes that are shown with their names


@dataclass(frozen=True, slots=True)
class RowText:
    """One row's cells as text, a sort key for each, and the facts that the totals need."""

    state: State
    texts: tuple[str, ...]
    keys: tuple[float | str, ...]
    words: str  # what the filter searches: every cell, in lower case, between spaces
    calls: int | None = None
    audited: Audited | None = None
    locked: bool = False
    instances: tuple[Instance, ...] = ()
    over_aiter: Speedup | None = None
    over_vendor: Speedup | None = None
    has_baseline: bool = False
    has_other_backend: bool = False
    beaten: bool = False  # by the other back end's row
    no_vendor: str = ""  # why the vendor's library will have no time for it

    @property
    def swept(self) -> bool:
        return self.state in _WORST_FIRST


def plain_row(board: Leaderboard | None, shape_list: ShapeList, line: Line, titles: Sequence[str]) -> RowText:
    first, last = line.problems[0], line.problems[-1]
    cells: Cells = {name: (str(size), size) for name, size in first.sizes if (name, size) in last.sizes}
    cells[columns.DTYPE] = first.dtype, first.dtype
    if (calls := shape_list.calls.get(first)) is not None:
        cells[columns.CALLS] = str(calls), calls
    if board and is_swept(board, line):
        return _swept(board, line, cells, titles, calls, None)
    cells[NOTE] = word(notes.joined(["not swept yet", notes.never_read(shape_list.op, first)]))
    return RowText("not swept", *laid_out("not swept", False, cells, titles), calls)


def workload_row(
    board: Leaderboard | None, workload: WorkloadList, audited: Audited, line: Line, titles: Sequence[str]
) -> RowText:
    """`line` is the entry's own, or one of its parts. Under a heading, it does not repeat the layer and the op."""
    entry, cells, layer = audited.entry, Cells(), workload.layers[line] if line in workload.alone else ""
    if line.problems and line.problems != entry.problems:
        cells[SIZES] = part_name(load_op(line.op), line.problems[0]), 0
    else:
        cells |= {columns.LAYER: word(layer), columns.OP: word(layer and line.op), columns.TODAY: word(audited.state)}
        if entry.problems:
            cells[SIZES] = sizes_text(entry.problems, brief=True), math.prod(entry.problems[0].shape)
            cells[columns.DTYPE] = word(entry.problems[0].dtype)
        if entry.calls is not None:
            cells[columns.CALLS] = f"{entry.calls:,}", entry.calls
        if audited.share is not None:
            cells[columns.SHARE] = share_cell(audited.share, workload.shares_are_estimates)
    if board and is_swept(board, line):
        row = _swept(board, line, cells, titles, entry.calls, audited)
    else:
        state: State = "not swept" if audited.state in ("untuned", "broken") else "not to be swept"
        cells[NOTE] = word(notes.today(audited))
        row = RowText(state, *laid_out(state * (state == "not swept"), False, cells, titles), entry.calls, audited)
    bare = " ".join(str(size) for problem in entry.problems[:1] for size in problem.shape)
    return replace(row, words=f"{row.words}{entry.layer.lower()} {line.op} {bare} ")


def is_swept(board: Leaderboard, line: Line) -> bool:
    return bool(line.problems) and all(problem in board.plans for problem in line.problems)


def sizes_text(parts: Sequence[Problem], brief: bool = False) -> str:
    """The sizes that these parts share, as `M=16 N=2112 K=7168`. If `brief`, of many only the first is named."""
    sizes = [each for each in parts[0].sizes if each in parts[-1].sizes]
    named = sizes[:1] if brief and len(sizes) > _NAMED else sizes
    rest = "×".join(str(size) for _, size in sizes[len(named) :])
    return " ".join([*(f"{name}={size}" for name, size in named), rest]).strip()


def word(text: str) -> Cell:
    return text, text


def share_cell(share: float, estimated: bool) -> Cell:
    return marked(f"{share:.{int(share < 0.095)}%}", estimated), share


def laid_out(
    state: str, locked: bool, cells: Mapping[str, Cell], titles: Sequence[str]
) -> tuple[tuple[str, ...], tuple[float | str, ...], str]:
    """The texts and the keys in the order of the columns, and the words for the filter."""
    every = {**_EMPTY, TICK: ("", state), LOCK: ("", int(not locked)), **cells}
    texts, keys = zip(*[every.get(title, _NO_NUMBER) for title in titles], strict=True)
    words = "".join(" ".join(texts).partition(notes.SHARES)[:2])  # the other dtype's name must not find this row
    return texts, keys, f" {words} {state} {'locked ' * locked}".lower()


def matches(row: RowText, query: str) -> bool:
    """Each word must be in the row. Some must be whole, so that 1 does not find 1280, nor `locked` `blocked`."""
    return all((f" {each} " if _WHOLE.fullmatch(each) else each) in row.words for each in query.lower().split())


def copied(row: RowText, column: int, title: str) -> str:
    """The cell for a spreadsheet: a figure is a bare number, and nothing can be taken for a formula."""
    text, key = row.texts[column], row.keys[column]
    if title in (TICK, LOCK):
        return row.state if title == TICK else "locked" * row.locked
    if title in (columns.LAYER, columns.OP) and row.audited:
        text = row.audited.entry.op if title == columns.OP else row.audited.entry.layer
    if not isinstance(key, str) and text and title not in (INSTANCE, OTHER_BACKEND, SIZES):
        return f"{key:.4f}".rstrip("0").rstrip(".")
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(tuple('=+-@"')) else text


def _swept(
    board: Leaderboard, line: Line, cells: Cells, titles: Sequence[str], calls: int | None, audited: Audited | None
) -> RowText:
    problems = line.problems
    rows, rival = [board.row(each) for each in problems], board.untimed_rival(problems[0])
    state = min(map(_state, rows), key=_WORST_FIRST.index)
    aiter, vendor = (_in_turn([over(board, each) for each in problems]) for over in (over_aiter, over_vendor))
    cells |= _choice(board, rows, with_split=columns.SPLIT_K not in titles) | _figures(board, rows, aiter, vendor)
    cells[NOTE] = word(notes.of_rows(board, rows))
    if rival and rival.us > 0:
        cells[OTHER_BACKEND] = f"{rival.backend} {figure(rival.us)}", rival.us
    us, locked = float(cells.get(columns.LATENCY, ("", 0))[1]), any(row.by_hand for row in rows)
    return RowText(
        state,
        *laid_out(state, locked, cells, titles),
        calls,
        audited,
        locked,
        tuple(row.candidate.instance for row in rows if row.candidate),
        aiter,
        vendor,
        has_baseline=all(board.plans[each].baseline is not None for each in problems),
        has_other_backend=rival is not None,
        beaten=bool(rival and board.setup.source == "measured" and rival.us < us),
        no_vendor=notes.no_vendor(board, problems[0]),
    )


def _state(row: ChosenRow) -> State:
    if row.left_out:
        return "left out"
    if not row.blocker:
        return "ready"
    return "blocked" if notes.is_blocked(row) else "unverified"


def _in_turn(speedups: Sequence[Speedup | None]) -> Speedup | None:
    """The speed-up of parts that run one after another, if each has one."""
    known = [each for each in speedups if each]
    if len(known) < len(speedups):
        return None
    return Speedup(sum(each.before_us for each in known), sum(each.after_us for each in known))


def _choice(board: Leaderboard, rows: Sequence[ChosenRow], with_split: bool) -> Cells:
    chosen = [row.candidate for row in rows if row.candidate]
    if len(chosen) < len(rows):
        return {}
    instance, split_k = chosen[0].instance, chosen[0].split_k
    key = math.inf if instance.kernel_id is None else instance.kernel_id
    if len(chosen) > 1:
        tiles = " + ".join(board.op.summary(each.instance).partition(" ")[0] for each in chosen)
        backends = [board.op.backends.get(each.instance.backend) for each in chosen]
        makers = " + ".join(dict.fromkeys(each.title if each else "CK" for each in backends))
        return {INSTANCE: (f"{tiles} · {makers}" if any(backends) else tiles, key)}
    text = f"{instance.label} · {board.op.summary(instance)}" + f", splitK {split_k}" * bool(with_split and split_k)
    return {INSTANCE: (text, key), columns.SPLIT_K: (str(split_k), split_k)}


def _figures(board: Leaderboard, rows: Sequence[ChosenRow], aiter: Speedup | None, vendor: Speedup | None) -> Cells:
    results = [row.result for row in rows if row.result and row.result.status is Status.OK]
    if len(results) < len(rows):
        return {}
    source, figures = results[0].source, dict[str, float | None]()
    if all(each.us for each in results):
        us = sum(each.us or 0 for each in results)
        operations, moved = map(sum, zip(*(board.op.work(each.problem) for each in results), strict=True))
        figures = {columns.LATENCY: us, columns.RATE: operations / us / 1e6, columns.BANDWIDTH: moved / us / 1e3}
    if None not in (spreads := [spread(each) for each in results]):
        figures[columns.SPREAD] = math.hypot(*(each or 0 for each in spreads))
    estimated = source == "estimated"
    cells: Cells = {title: (marked(figure(v), estimated), v) for title, v in figures.items() if v is not None}
    if aiter:
        pro_rata = len(rows) == 1 and is_pro_rata(board.op.table, board.baseline(rows[0].problem))
        cells[columns.VS_AITER] = cells[columns.GAIN] = gain_cell(aiter.ratio, estimated or pro_rata)
    if vendor:
        cells[columns.VS_VENDOR] = gain_cell(vendor.ratio, estimated)
    if errors := [each.err_ratio for each in results if each.err_ratio is not None]:
        cells[columns.ERR_RATIO] = f"{max(errors):.4f}", max(errors)
    return {**cells, columns.SOURCE: word(source)}


def gain_cell(ratio: float, estimated: bool) -> Cell:
    return marked(f"{figure(ratio)}×", estimated), ratio
