"""Tells what kind of file holds shapes, and gives it to the reader of that kind. `read_shapes` keeps one op's."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TextIO

from engine.core.errors import MissingOption, UserError
from engine.core.model import Problem, Target
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.ops.miss_line import MARK
from engine.shapes import server_log
from engine.shapes.collector import Collector, NoDtype
from engine.shapes.detect_op import OtherOp, advice, listed_op, other_op
from engine.shapes.files import CHUNK, chunks, opened, read_chunk, unpacked_size
from engine.shapes.shape_list import ShapeList
from engine.shapes.traces.stream import is_trace
from engine.tables.cells import BadValue, dtype_option
from engine.tables.tuned_csv import csv_line

if TYPE_CHECKING:
    from engine.shapes.traces.reader import TraceReader

MOST_SHAPES = 100_000
MOST_LOG_BYTES = 2**31
MOST_TRACE_BYTES = 2**32


@dataclass(frozen=True)
class Shapes:
    """The problems read from some files, and notices about how they were read."""

    problems: tuple[Problem, ...]  # each once, in the order of first mention
    notices: tuple[str, ...]
    calls: Mapping[Problem, int] = field(default_factory=dict)  # from a column of counts, or a trace
    logged: bool = False  # some are from a server log, which may hold other ops' too


class Listing(NamedTuple):
    """A list of shapes that is no file, with the op and the layer of all its rows if those are known."""

    name: str
    text: str
    op: Op | None = None
    layer: str = ""


def read_shapes(paths: Sequence[Path | Listing], op: Op, dtype: str | None, target: Target | None) -> Shapes:
    """This op's problems in these files. `dtype` is for rows that name none."""
    reader = FileReader(op, dtype, target, only=True)
    for path in paths:
        reader.read_file(path)
    return reader.shapes()


def parse_shapes(text: str, op: Op, dtype: str | None, target: Target | None, name: str = "pasted text") -> Shapes:
    reader = FileReader(op, dtype, target, only=True)
    reader.read_text(text, name)
    return reader.shapes()


def format_shapes(
    problems: Iterable[Problem], op: Op, target: Target | None, calls: Mapping[Problem, int] | None = None
) -> str:
    """AITER's untuned CSV, with a column of `calls` if there are any. With no target, fp8 is the default one's."""
    target = target or op.default_target
    rows = [op.schema.cells(each, target) | ({"calls": str(calls.get(each, ""))} if calls else {}) for each in problems]
    lines = dict.fromkeys(csv_line(list(row.values())) for row in rows)
    return "".join(f"{line}\n" for line in (",".join(rows[0] if rows else op.schema.columns), *lines))


class ModelFile(UserError):
    """JSON that is no trace and no log, and so may describe a model."""


class NoShapes(UserError):
    """A file that lists nothing, such as the log of a process that missed no row."""


class FileReader:
    """Reads files into one collector."""

    def __init__(self, op: Op | None, dtype: str | None, target: Target | None, only: bool = False) -> None:
        """`op` and `dtype` are for shapes that name none. With `only`, every list is read as this op's."""
        self.into = Collector(target, MOST_SHAPES)
        self._traces: TraceReader | None = None
        self._choice, self._logged = server_log.Choice(op, dtype, only), False
        if dtype:
            ops = [op] if op else map(load_op, NAMES)
            dtype_option(dtype, list(dict.fromkeys(name for each in ops for name in each.dtypes)))

    def read_file(self, path: Path | Listing) -> None:
        if isinstance(path, Listing):
            usual, self.into.layer = self._choice, path.layer
            self._choice = usual._replace(op=path.op, only=True) if path.op and not usual.only else usual
            self.read_text(path.text, path.name)
            self._choice, self.into.layer = usual, ""
            return
        with opened(path) as stream:
            self._read(stream, str(path), unpacked_size(path))

    def read_text(self, text: str, name: str) -> None:
        self._read(io.StringIO(text.removeprefix("\ufeff"), newline=""), name, len(text))

    def finish(self, last: bool = True) -> Collector:
        """What was found in all the files. Unless they are the `last`, the caller will add entries of its own."""
        if self._traces:
            self._traces.finish(last)
        return self.into

    def shapes(self) -> Shapes:
        """Finish, and keep the problems of the one op."""
        own, others = [], Counter[str]()
        for entry in self.finish().entries:
            if self._choice.takes(entry.op) and not entry.unsupported:
                own.append(entry)
            else:
                others[entry.op] += 1
        listed = ", ".join(f"{op} ({count})" for op, count in others.items())
        if others and not own:
            raise UserError(f"{self.into.name}: holds no calls that this op can tune, only {listed}: see audit")
        notices = (*self.into.notices, *[f"other calls were left out: {listed}"] * bool(others))
        calls = {problem: each.calls for each in own for problem in each.problems if each.calls is not None}
        problems = dict.fromkeys(problem for each in own for problem in each.problems)
        return Shapes(tuple(problems), notices, calls, self._logged)

    def _read(self, stream: TextIO, name: str, size: int) -> None:
        into, (op, _, only), head = self.into, self._choice, read_chunk(stream)
        into.begin(name)
        if is_trace(head):
            too_large = f"{name}: a trace may have at most 4 GiB, unpacked: profile fewer steps, or without with_stack"
            self._trace_reader().read(chunks(head, stream, size, MOST_TRACE_BYTES, too_large))
            self._logged = True
            return
        meant = other_op(op, name, head) if op and only else None
        try:
            self._read_kind(stream, head, size)
        except NoDtype as error:
            raise MissingOption(f"{name}, line {into.line}: {error}", "dtype", "pass --dtype") from None
        except (BadValue, csv.Error, UserError) as error:
            cause = error if isinstance(error, UserError) else UserError(f"{name}, line {into.line}: {error}")
            raise (OtherOp(name, meant) if meant and not into.found else cause) from None
        if op and meant:
            into.notice(f"read for {op.name}, but {advice(meant)}")

    def _trace_reader(self) -> "TraceReader":
        from engine.shapes.traces.reader import TraceReader  # numpy is slow to import

        self._traces = self._traces or TraceReader(self.into)
        return self._traces

    def _read_kind(self, stream: TextIO, head: str, size: int) -> None:
        into, choice, listing = self.into, self._choice, None
        too_large = f"{into.name}: larger than 2 GiB: keep only AITER's lines, with grep -E '{MARK}|fused_moe'"
        is_log = server_log.is_log(head) or (into.name.endswith(".log") and len(head) >= CHUNK)
        if not is_log and head.lstrip().startswith("{") and not choice.only and '"BLOCK_SIZE_M"' not in head:
            raise ModelFile(f"{into.name}: a model's config must be given as a file")
        op = choice.op if choice.only or is_log else listed_op(into.name, head, choice.op)
        if op and not is_log:
            listing = ShapeList(op, choice.dtype_for(op), into, head, stream)
        if not (listing and listing.read()):
            server_log.read_log(chunks(head, stream, size, MOST_LOG_BYTES, too_large), choice, into)
            self._logged |= into.found
            if not into.found:
                self._refuse(head, listing)
        if not into.found:
            raise NoShapes(f"{into.name}: holds no shapes")

    def _refuse(self, head: str, listing: ShapeList | None) -> NoReturn:
        name, self.into.line = self.into.name, 1
        if not head.strip():
            raise NoShapes(f"{name}: holds no shapes")
        if "\0" in head[:100]:
            raise BadValue("not UTF-8 text: unpack it, or save it as UTF-8")
        if '"BLOCK_SIZE_M"' in head:
            raise UserError(f"{name}: these are Triton configs, which list no shapes: name them with -o")
        if name.lower().endswith(".json") and self._choice.only:
            raise UserError(f"{name}: to make shapes of a model, run: ck-workbench shapes {name} --tp N")
        if "[aiter]" in head or name.endswith(".log") or re.search(r"\d:\d\d:\d\d|\bINFO\b", head):
            raise NoShapes(f"{name}: the log has no '{MARK}' line: take N and K from the model's config.json")
        if listing:
            raise listing.refusal()
        raise MissingOption(f"{name}: is no log, trace or model, and names no op", "op", "for plain shapes, pass --op")
