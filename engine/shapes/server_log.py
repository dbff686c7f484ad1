"""Finds the misses in a server's log: the shapes for which AITER had no tuned row."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from engine.ops import NAMES, load_op
from engine.ops.miss_line import MARK, MissLine
from engine.tables.cells import BadValue

_OVERLAP = 2048  # more than the longest match, so that none is lost between two chunks


@dataclass(frozen=True)
class Miss:
    """One logged call that found no row."""

    line: int
    op: str | None  # None if the table has a name of the user's own
    table: str
    fields: dict[str, str]
    fault: str = ""  # why it has no fields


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
