"""Reads the GEMMs that PyTorch's TunableOp and hipBLASLt log. Both are column-major: their m is a layer's N."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from engine.core.workload import Entry
from engine.shapes.collector import Collector
from engine.shapes.products import OUTSIDE_AITER, Product
from engine.tables.cells import BadValue, plain_dtype, quoted, read_size

# Each begins with plain text, which is what makes a search of gigabytes quick.
_TUNABLE = re.compile(r"TunableOp_\w+_[NT]{2}\b[^\w\r\n]*\w*")
_PROFILE = re.compile(r"function: \"?matmul\"?,[^\r\n]*")  # HIPBLASLT_LOG_MASK=64
_BENCH = re.compile(r"hipblaslt-bench -[^\r\n]*")  # HIPBLASLT_LOG_MASK=32
_TUNABLE_LINE = re.compile(rf"\b\w{{0,30}}{_TUNABLE.pattern}")
_TUNABLE_PARTS = re.compile(
    r"(\w*)TunableOp_(Float8_e\dm\d[a-z]*|[A-Za-z0-9]+)\w*\W+([nt]{2})_(\d+)_(\d+)_(\d+)(?:_B_(\d+))?(?:_\w*)?"
)


class BlasLog:
    """Counts the lines of these libraries in a log, chunk by chunk."""

    def __init__(self, into: Collector) -> None:
        self._into, self._line = into, 1
        self._counts = {pattern: Counter[str]() for pattern in (_TUNABLE_LINE, _PROFILE, _BENCH)}
        self._entries: dict[str, Entry] = {}  # by the text of a line, unless that could not be read

    @staticmethod
    def is_in(text: str) -> bool:
        return any(pattern.search(text) for pattern in (_TUNABLE, _PROFILE, _BENCH))

    def scan(self, chunk: str) -> None:
        chunk = chunk.replace("\N{NO-BREAK SPACE}", " ")
        readers: list[tuple[re.Pattern[str], Callable[[str], Entry]]] = [(_PROFILE, _profiled), (_BENCH, _benched)]
        for pattern, read in readers + [(_TUNABLE_LINE, _tunable)] * bool(_TUNABLE.search(chunk)):
            counts, line, position = self._counts[pattern], self._line, 0
            for text, count in Counter(pattern.findall(chunk)).items():
                if text not in counts:
                    start = chunk.index(text, position)
                    line, position = line + chunk.count("\n", position, start), start
                    self._into.line = line
                    with self._into.skipping_bad_line():
                        self._entries[text] = read(text)
                counts[text] += count
            self._into.require_room(len(counts))
        self._line += chunk.count("\n")

    def collect(self) -> None:
        """A log with both of hipBLASLt's forms tells of each call twice, so its profile alone is counted."""
        profiled = bool(self._counts[_PROFILE])
        for pattern, counts in self._counts.items():
            for text, count in counts.items():
                if entry := self._entries.get(text):
                    calls = None if pattern is _BENCH and profiled else entry.calls and entry.calls * count
                    self._into.add_entry(replace(entry, calls=calls), observed=True)
        if self._entries:
            self._into.notice(f"it shows what torch or hipBLASLt ran: {OUTSIDE_AITER}")


def _tunable(text: str) -> Entry:
    if not (found := _TUNABLE_PARTS.fullmatch(text)):
        raise BadValue(f"{quoted(text)} lacks TunableOp's layout and sizes")
    family, named, layout, m, n, k, batch = found.groups()
    dtype = plain_dtype(named)
    sizes = read_size("n", n), read_size("m", m), read_size("k", k)
    product = Product(*sizes, dtype, dtype, "Bias" in family, read_size("B", batch or "1"), layout == "tn")
    return product.entry(f"{family}TunableOp")


def _profiled(text: str) -> Entry:
    fields = {name.lower(): value for name, value in re.findall(r"(\w+): *[\"']?([\w.]+)", text)}
    if "}" not in text:
        raise BadValue("hipBLASLt's line is cut short")
    calls = read_size("call_count", fields.get("call_count", "1"))
    return replace(_hipblaslt(fields, fields.get("bias_vector", "").lower() in ("true", "1")), calls=calls)


def _benched(text: str) -> Entry:
    fields = {name.lower(): value for name, value in re.findall(r"\s--?([A-Za-z]\w*)(?:[ =]+(\w+))?", text)}
    return replace(_hipblaslt(fields, "bias_vector" in fields), calls=1)


def _hipblaslt(fields: Mapping[str, str], bias: bool) -> Entry:
    if absent := [name for name in ("m", "n", "k", "transa", "transb", "a_type", "d_type") if not fields.get(name)]:
        raise BadValue(f"hipBLASLt's line has no {', '.join(absent)}")
    n, m, k = (read_size(name, fields[name]) for name in "mnk")
    operands, output = (plain_dtype(re.sub(r"(_fnuz)?_r$", "", fields[name])) for name in ("a_type", "d_type"))
    batch, layout = read_size("batch_count", fields.get("batch_count", "1")), fields["transa"] + fields["transb"]
    return Product(m, n, k, operands, output, bias, batch, layout.upper() == "TN").entry("hipblaslt")
