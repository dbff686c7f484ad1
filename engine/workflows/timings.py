"""Reading a time for each shape, to compare: from a session, a tuned table or a list of every result."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from engine.core.errors import UserError
from engine.core.model import Candidate, Problem, Result, Setup, Status
from engine.core.targets import gfx_of
from engine.core.ties import HOLD, SIGMAS, standard_error
from engine.core.trust import by_events, was_disturbed
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.ops.triton.op import TritonOp
from engine.ops.triton_files import is_config
from engine.session.file import is_session
from engine.session.leaderboard import Leaderboard
from engine.session.setups import numbered
from engine.session.store import Session
from engine.session.vendor_win import vendor_win
from engine.tables.cells import BadValue, number, read_dtype, share, whole
from engine.tables.format import TableFormat
from engine.tables.public_op import PRO_RATA, is_pro_rata
from engine.tables.reader import problem_rows
from engine.tables.registry import A8W8, table_named
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.table import NOISE_PCT, Grade, Key, TunedTable, key_columns
from engine.tables.tuned_csv import ERROR_COLUMNS, TunedCsv

TARGET_COLUMNS = ("gfx", "cu_num")
_ESTIMATE = "is only an estimate"
PRO_RATA_GAP = f"has only a share of its layer's time, {PRO_RATA}"
_GAPS = {Grade.FAILED: "has no good run", Grade.INEXACT: "is above the error limit"}


class Timing(NamedTuple):
    """One shape's time, or why it has none."""

    us: float | None = None  # only ever a measurement
    noise_us: float = 0.0
    kernel: str = ""
    gap: str = ""  # why there is no `us`
    estimated_us: float | None = None  # it decides nothing
    by_events: bool = False  # such a time is longer than the profiler's


@dataclass(frozen=True)
class TimingSet:
    """The timings of one file or session, by shape."""

    name: str
    columns: tuple[str, ...]
    timings: Mapping[Key, Timing]
    op: Op | None = None  # if the keys are its problems
    kind: str = ""  # the name of its kind of table, where there is no op
    note: str = ""  # for the reader of a comparison
    setup: Setup | None = None  # of a session
    results: Mapping[Problem, Mapping[Candidate, Result]] = field(default_factory=dict)  # of a Triton op's session

    @property
    def table(self) -> str:
        return self.op.table.name if self.op else self.kind


def read_timing_sets(*sets: Path | TimingSet) -> list[TimingSet]:
    """Read several files so that their keys match: by an op's problems, if any of them is read that way."""
    read = [read_timing_set(each) if isinstance(each, Path) else each for each in sets]
    op = next((each.op for each in read if each.op), None)
    again = op and (_in_parts(op) or len(op.table.dtype_columns) > 1)
    return [
        read_timing_set(given, op) if again and isinstance(given, Path) and not timing_set.op else timing_set
        for given, timing_set in zip(sets, read, strict=True)
    ]


def read_timing_set(path: Path, beside: Op | None = None) -> TimingSet:
    """Read one file's timings. Where it lists several candidates for a shape, the fastest sound one counts.

    `beside` is the op of the set to compare with, if that is known.
    """
    if is_config(path):
        raise UserError(f"{path}: config files record no times: use Tables > Compare, which takes them from a session")
    if is_session(path):
        return session_timings(path)
    try:
        table = TunedTable(path, listing=True)
    except UserError:
        if timing_set := _by_op(TunedCsv(path), beside):
            return timing_set
        raise
    table.require_readable()
    if timing_set := _by_op(table, beside):
        return timing_set
    implied = ["gfx"] * ("cu_num" in table.columns) + [DTYPE_COLUMN] * (table.kinds == (A8W8,))
    columns = key_columns(table.columns, implied)
    # AITER's tuner timed only int8 until its table had a column for the dtype.
    keys = table.keys(columns, {DTYPE_COLUMN: table.column(DTYPE_COLUMN, "int8")})
    for at in (columns.index(name) for name in ("q_dtype_a", DTYPE_COLUMN) if name in columns):
        short = {cell: short_dtype(cell) for cell in {key[at] for key in keys}}
        keys = [(*key[:at], short[key[at]], *key[at + 1 :]) for key in keys]
    label = next((name for name in ("kernelId", "solidx", "kernelName1") if name in table.columns), "kernelName")
    kernels = [cell or name for cell, name in zip(table.column(label), table.column("kernelName"), strict=True)]
    if label == "solidx":
        kernels = list(map(_routed, table.backends, table.column("kernelName")))
    elif label == "kernelName1":  # a kernel for each stage, unless the first runs both
        pairs = zip(kernels, table.column("kernelName2"), strict=True)
        kernels = [first if second in ("", "Null") else f"{first} + {second}" for first, second in pairs]
    rows = zip(keys, table.grades(), table.us, kernels, *map(table.column, ("source", "spread_us")), strict=True)
    timings: dict[Key, Timing] = {}
    for key, grade, us, cell, source, spread in rows:
        kernel = cell.removesuffix(".0")
        if math.isnan(us) and grade is Grade.SOUND:
            timings.setdefault(key, Timing(None, 0.0, kernel, "records no times"))
        elif grade is not Grade.SOUND or source == "estimated":
            gap = _GAPS.get(grade, _ESTIMATE)
            timings.setdefault(key, Timing(None, 0.0, kernel, gap))
        elif key not in timings or us < (timings[key].us or math.inf):
            timings[key] = Timing(us, max(us * NOISE_PCT / 100, number(spread or "0")), kernel)
    return TimingSet(str(path), tuple(columns), timings, kind=table.kinds[0].name if len(table.kinds) == 1 else "")


def session_timings(path: Path, setup: int | None = None, op: str | None = None) -> TimingSet:
    """The timings of the setup with this number, or else of the first, of this op if one is named."""
    with closing(Session(copy_of=path)) as session:
        saved = session.saved_setups()
        own = [each for each in saved if op in (None, each.setup.op)]
        if setup is None and not own:
            raise UserError(f"{path}: the session has no results{f' of {op}' if op else ''}")
        chosen = own[0] if setup is None else numbered(saved, setup, path)
        timings = board_timings(session.board_of(chosen), str(path))
    return replace(timings, note=f"Of the setups in {path}, this is {chosen.number}: {chosen}." * (len(saved) > 1))


def _routed(backend: str, name: str) -> str:
    """A kernel's name, or its back end where the name is only a placeholder of the bf16 tuner's."""
    return backend if name in ("native", "auto") else name or backend


def _in_parts(op: Op) -> bool:
    """Whether a row of its table holds several problems, as a mixture of experts' holds its stages."""
    return not set(op.sizes) <= set(op.table.header.split(","))


def _by_op(table: TunedCsv, beside: Op | None) -> TimingSet | None:
    """Read a table by an op's problems: for ops that AITER has no table for, and rows that hold several problems."""
    columns = set(table.columns)
    for op in map(load_op, NAMES):
        form = op.table
        if table_named(form.name) and not (op is beside or (_in_parts(op) and set(op.sizes) <= columns)):
            continue
        wanted = form.listing_columns if "status" in columns else form.header.split(",")
        if set(wanted) - {"gfx", "_tag", "bpreshuffle"} <= columns:
            timings: dict[Key, Timing] = {}
            for key, timing in _op_timings(op, table):
                if key not in timings or (timing.us or math.inf) < (timings[key].us or math.inf):
                    timings[key] = timing
            if timings:
                return TimingSet(str(table.path), (*TARGET_COLUMNS, *op.sizes, DTYPE_COLUMN), timings, op)
    return None


def _op_timings(op: Op, table: TunedCsv) -> Iterator[tuple[Key, Timing]]:
    schema, limit = op.schema, (table_named(op.table.name) or A8W8).err_ratio
    latest, dialect = replace(op.table.latest, split_k=op.table.backends), op.table.dialect_of(table.columns)
    for _, row, problem in problem_rows(op.table, table, op.dtypes[0]):
        if any(row.get(name, cell) != cell for name, cell in schema.part(problem).items()):
            continue
        cu_num, listed = whole(row["cu_num"]), "status" in row
        choice = TableFormat.read(op.table, row, problem, latest) if listed else op.table.read(row, problem, dialect)
        us, kernel = choice.us or 0.0, row.get("kernelId") or _routed(choice.backend, choice.name)
        kernel += f" with splitK {choice.split_k}" if choice.split_k else ""
        if row.get("status", "ok") != "ok" or (row["us"] and not 0 < number(row["us"]) < math.inf):
            gap = _GAPS[Grade.FAILED]
        elif not row["us"] or row.get("source") == "estimated":
            gap = _ESTIMATE
        elif row.get("source") == PRO_RATA:
            gap = PRO_RATA_GAP
        elif max(share(row.get(name, "")) for name in ERROR_COLUMNS) > limit:
            gap = _GAPS[Grade.INEXACT]
        else:
            comparable = listed or choice.backend in (*op.table.backends, *op.backends) or not _in_parts(op)
            gap = "" if us > 0 and comparable else f"has a row for {choice.backend}"
        noise = max(us * NOISE_PCT / 100, number(row.get("spread_us") or "0"))
        timing = Timing(kernel=kernel, gap=gap) if gap else Timing(us, noise, kernel)
        yield (row.get("gfx") or gfx_of(cu_num) or "", str(cu_num), *problem_key(problem)), timing


def board_timings(board: Leaderboard, name: str) -> TimingSet:
    """The timing of each problem's chosen row."""
    timings = {board_key(board, each): row_timing(board, each) for each in board.plans}
    results = {each: dict(board.results(each)) for each in board.plans if isinstance(board.op, TritonOp)}
    return TimingSet(name, board_columns(board), timings, board.op, setup=board.setup, results=results)


def board_columns(board: Leaderboard) -> tuple[str, ...]:
    return (*TARGET_COLUMNS, *board.op.sizes, DTYPE_COLUMN)


def board_key(board: Leaderboard, problem: Problem) -> Key:
    return (board.setup.target.gfx, str(board.setup.target.cu_num), *problem_key(problem))


def served_result(board: Leaderboard, problem: Problem) -> Result | None:
    """The result of what the problem should run, unless that has a fault."""
    result = board.row(problem).result
    return vendor_win(board, problem) or (None if result is None or board.fault(result) else result)


def row_timing(board: Leaderboard, problem: Problem) -> Timing:
    return result_timing(served_result(board, problem))._replace(by_events=by_events(board.setup))


def baseline_timing(board: Leaderboard, problem: Problem) -> Timing:
    result = board.baseline(problem)
    return Timing(gap=PRO_RATA_GAP) if is_pro_rata(board.op.table, result) else result_timing(result)


def result_timing(result: Result | None) -> Timing:
    if result is None or result.status is not Status.OK:
        return Timing(gap="has no verified candidate")
    if result.source == "estimated" or not (us := result.us):
        return Timing(kernel=str(result.candidate), gap=_ESTIMATE, estimated_us=result.us)
    if was_disturbed(result):
        return Timing(kernel=str(result.candidate), gap=f"was {result.reason}")
    noise = us * NOISE_PCT / 100 if result.spread_us is None else SIGMAS * standard_error(result)
    return Timing(us, max(noise, HOLD * us), str(result.candidate))


def by_gpu(timing_set: TimingSet) -> dict[str, TimingSet]:
    """Split a set by GPU, so that any GPU can be compared with another."""
    project = projection(timing_set, [name for name in TARGET_COLUMNS if name in timing_set.columns])
    parts: dict[str, dict[Key, Timing]] = {}
    for key, timing in timing_set.timings.items():
        parts.setdefault("/".join(project(key)), {})[key] = timing
    return {gpu: TimingSet(timing_set.name, timing_set.columns, timings) for gpu, timings in parts.items()} or {
        "": timing_set
    }


def problem_key(problem: Problem) -> Key:
    return (*map(str, problem.shape), problem.dtype)


def short_dtype(dtype: str) -> str:
    try:
        return read_dtype(dtype, ("int8", "fp8"))
    except BadValue:
        return dtype


def projection(timing_set: TimingSet, columns: Iterable[str]) -> Callable[[Key], Key]:
    indexes = [timing_set.columns.index(name) for name in columns]
    return lambda key: tuple([key[at] for at in indexes])
