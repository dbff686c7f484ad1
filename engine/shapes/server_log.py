"""Reads a server's log: the shapes for which AITER had no tuned row, and the GPU that it ran on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.core.targets import find_target
from engine.core.workload import Entry
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.ops.miss_line import MARK, MissLine
from engine.shapes.blas_log import BlasLog
from engine.shapes.collector import Collector, NoDtype
from engine.tables.cells import BadValue, quoted, read_dtype, read_size, whole
from engine.tables.schema import DTYPE_COLUMN

_OVERLAP = 2048  # more than the longest match, so that none is lost between two chunks
_HIT = re.compile(r"is tuned on cu_num = (\d{1,4}) ")
_CARD = re.compile(r"Instinct[ _](MI\d{3}[XA])")  # as vLLM and SGLang name it


class Choice(NamedTuple):
    """What the user has said of shapes that name no op or no dtype."""

    op: Op | None
    dtype: str | None
    only: bool  # whether the calls of other ops are left out

    def takes(self, name: str | None) -> bool:
        """Whether calls of this op are the chosen op's. A Triton op takes those of its CK twin."""
        op = self.op
        return op is not None and name is not None and name in (op.name, op.miss_line and op.miss_line.op)

    def dtype_for(self, op: Op) -> str | None:
        """The dtype of this op's shapes that name none. To choose an op is to choose its first dtype."""
        with suppress(BadValue):
            return read_dtype(self.dtype or "", op.dtypes)
        return op.dtypes[0] if self.takes(op.name) else None


@dataclass(frozen=True)
class Miss:
    """One logged call that found no row."""

    line: int
    op: str | None  # None if the table has a name of the user's own
    table: str
    fields: dict[str, str]
    fault: str = ""  # why it has no fields


def is_log(head: str) -> bool:
    return any(misses([head])) or BlasLog.is_in(head)


def read_log(chunks: Iterable[str], choice: Choice, into: Collector) -> None:
    """Collect a log's misses, and the calls that TunableOp or hipBLASLt wrote into it. Chunks end with a line."""
    blas, others, cards = BlasLog(into), Counter[str](), set[str]()
    gpus: set[tuple[str, int]] = set()

    def watched() -> Iterator[str]:
        for chunk in chunks:
            blas.scan(chunk)
            gpus.update(("", int(count)) for count in _HIT.findall(chunk))
            cards.update(_CARD.findall(chunk))
            yield chunk

    for miss in misses(watched()):
        into.line, op = miss.line, _op_of(miss, choice)
        if "cu_num" in miss.fields:
            gpus.add((miss.fields.get("gfx", ""), whole(miss.fields["cu_num"])))
        if choice.only and op is not choice.op:
            others[miss.op or quoted(miss.table)] += 1
        elif "0" in map(miss.fields.get, op.schema.columns if op else "BMNK"):
            into.notice("calls with a size of 0 were left out")
        else:
            with into.skipping_bad_line():
                into.add_entry(_entry(miss, op, choice, into), observed=True)
    blas.collect()
    into.report_left_out()
    _name_gpus(gpus, cards, into)
    listed = ", ".join(f"{op} ({count})" for op, count in others.items())
    if others and choice.op and not into.found:
        own = choice.op.miss_line.op if choice.op.miss_line else choice.op.name
        raise UserError(f"{into.name}: holds no misses of {own}, only of {listed}")
    if others:
        into.notice(f"misses of other ops were left out: {listed}")


def _name_gpus(gpus: set[tuple[str, int]], cards: set[str], into: Collector) -> None:
    """AITER's count of CUs comes before the card's name, since a partition has fewer than its card."""
    name = cards.pop() if len(cards) == 1 else ""
    for gfx, cu_num in sorted(gpus):
        into.name_gpu(gfx, cu_num, name)
    with suppress(UserError):
        if not gpus and (card := find_target(name, None, None)):
            into.name_gpu(card.gfx, card.cu_num, name)


def _op_of(miss: Miss, choice: Choice) -> Op | None:
    op = choice.op
    if op and (choice.takes(miss.op) or (miss.op is None and miss.fields.keys() >= set(op.schema.columns))):
        return op
    return load_op(miss.op) if miss.op in NAMES else None


def _entry(miss: Miss, op: Op | None, choice: Choice, into: Collector) -> Entry:
    if miss.fault:
        raise BadValue(miss.fault)
    if op is None:
        why = f"the table {quoted(miss.table)} does not tell its op: pass --op"
        return _unsupported(miss, miss.op or miss.table, "there is no op for it here" if miss.op else why)
    dtype = choice.dtype_for(op)
    try:
        problems = into.problems_of(op, {**dict.fromkeys(op.schema.columns, ""), **miss.fields}, dtype)
    except BadValue as error:
        if choice.only:
            raise
        return _unsupported(miss, op.name, f"{error}{': pass --dtype' * isinstance(error, NoDtype)}")
    if miss.op is None:
        into.notice(f"misses in {quoted(miss.table)} were taken as {op.name}'s: that name does not tell the op")
    if miss.fields.keys().isdisjoint((DTYPE_COLUMN, "dtype")) and len(op.dtypes) > 1:
        into.notice(f"misses that name no dtype were taken as {dtype}")
    return Entry(op.name, tuple(problems), missed=True)


def _unsupported(miss: Miss, name: str, why: str) -> Entry:
    columns = load_op(name).schema.columns if name in NAMES else "BMNK"
    sizes = {size: read_size(size, miss.fields[size]) for size in columns if size in miss.fields}
    dtype = miss.fields.get(DTYPE_COLUMN) or miss.fields.get("dtype", "")
    return Entry(name, (Problem.of(dtype.removeprefix("torch."), **sizes),), unsupported=why)


def misses(chunks: Iterable[str]) -> Iterator[Miss]:
    """Each distinct miss once. Repeats say nothing: AITER logs a shape about once per process, not once per call."""
    seen: set[str] = set()
    declared = sorted(filter(None, (load_op(name).miss_line for name in NAMES)), key=lambda each: -each.priority)
    text, first_line = "", 1
    for chunk in chunks:
        first_line += text.count("\n", 0, max(0, len(text) - _OVERLAP))
        text = text[-_OVERLAP:] + chunk.replace("\N{NO-BREAK SPACE}", " ")  # as in a log copied from a web page
        for pattern in dict.fromkeys(each.pattern for each in declared):
            line, position = first_line, 0
            for message in dict.fromkeys(re.findall(pattern, text)):
                if message not in seen:
                    seen.add(message)
                    start = text.index(message, position)
                    line, position = line + text.count("\n", position, start), start
                    yield _miss(line, message, [each for each in declared if each.pattern == pattern])


def _miss(line: int, message: str, declared: Sequence[MissLine]) -> Miss:
    """Parse a message, and tell which of the ops that have its wording logged it."""
    try:
        table, fields = declared[0].parse(message)
    except BadValue as error:
        return Miss(line, declared[0].op, "", {}, str(error))
    batched, call = "B" in fields, message.rpartition(MARK)[0]
    # The bf16 GEMMs can be told by their wording. The batched one is named only to say what was left out.
    if "bf16" in call if batched else "dtype=" in call or (table == "tuned_gemm.csv" and "q_dtype_w" not in fields):
        return Miss(line, "bf16-batched" if batched else "bf16", table, fields)
    ops = (each.op for each in declared if each.batched == batched and re.search(each.table, table))
    return Miss(line, next(ops, "bf16" if "bf16" in table else None), table, fields)
