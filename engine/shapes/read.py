"""Shapes from where users have them: CSVs, spreadsheet cells, typed lines and server logs."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TextIO

from engine.core.errors import UserError
from engine.core.model import Problem, Target
from engine.core.targets import torch_dtype_name
from engine.ops.base import Op
from engine.ops.miss_line import MARK
from engine.shapes import server_log
from engine.shapes.detect_op import OtherOp, advice, other_op
from engine.tables.cells import BadValue, dtype_option, quoted, read_size
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.tuned_csv import MOST_BYTES, MOST_ROWS, csv_line

MOST_SHAPES = 100_000
MOST_LOG_BYTES = 2**31

_CHUNK = 2**20
_PREAMBLE = 100  # lines in which the header is looked for
_NAMED_LINES = 10  # of one file, in notices
_DELIMITERS = ",;\t| "
_DTYPE_COLUMNS = (DTYPE_COLUMN, "qdtypew", "q_dtype", "dtype", "data_type", "datatype", "precision")
_AITERS_OWN = ("gfx", "libtype", "xbf16", "flat", "")  # in some of its tables, and no part of a shape
_COUNT_COLUMNS = ("calls", "count", "call_count", "num_calls", "weight")
_COMMENT = r"#(?![A-Z/0]+[!?]|N/A|#+[,;\t]).*"  # but not a spreadsheet's #REF!, #N/A or ###
_NOTHING = re.compile(rf'[\s,;|"]*(?:{_COMMENT})?|[\s|:]*---[\s|:-]*|```\w*\s*', re.DOTALL)  # or Markdown's rule, fence
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum):?", re.IGNORECASE)
_TYPED = re.compile(r"[\s(\[\"]*(?:[+-]?\d|[A-Za-z]\s*=\s*\d)(?![^#]*\d:\d\d)")  # a number first, and no time of day
_TYPED_DTYPE = re.compile(r"(?<=\d)[\s,;]+(?![xX][\s\d])([A-Za-z][\w.-]*)$")
_TYPED_SIZE = re.compile(r"([A-Za-z]+)\s*=\s*(\S+?)(?:[\s,;]+(?=[A-Za-z])|$)")


@dataclass(frozen=True)
class Shapes:
    """The problems read from some files, and notices about how they were read."""

    problems: tuple[Problem, ...]  # each once, in the order of first mention
    notices: tuple[str, ...]
    calls: Mapping[Problem, int] = field(default_factory=dict)  # from a column of counts
    logged: bool = False  # some are from a server log, which may hold other ops' too


def read_shapes(paths: Sequence[Path], op: Op, dtype: str | None, target: Target | None) -> Shapes:
    """The problems in these files. `dtype` is for rows that name none."""
    reader = _Reader(op, dtype, target)
    for path in paths:
        try:
            if path.stat().st_size > MOST_LOG_BYTES:
                raise UserError(f"{path}: larger than 2 GiB: keep only its misses, with grep '{MARK}'")
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
                reader.read(stream, str(path))
        except OSError as error:
            raise UserError(f"{path}: cannot be read: {error.strerror or error}") from error
    return reader.shapes()


def parse_shapes(text: str, op: Op, dtype: str | None, target: Target | None, name: str = "pasted text") -> Shapes:
    reader = _Reader(op, dtype, target)
    reader.read(io.StringIO(text.removeprefix("\ufeff"), newline=""), name)
    return reader.shapes()


def format_shapes(
    problems: Iterable[Problem], op: Op, target: Target | None, calls: Mapping[Problem, int] | None = None
) -> str:
    """AITER's untuned CSV, with a column of `calls` if there are any. With no target, fp8 is the default one's."""
    target = target or op.default_target
    rows = [op.schema.cells(each, target) | ({"calls": str(calls.get(each, ""))} if calls else {}) for each in problems]
    lines = dict.fromkeys(csv_line(list(row.values())) for row in rows)
    return "".join(f"{line}\n" for line in (",".join(rows[0] if rows else op.schema.columns), *lines))


class _Reader:
    def __init__(self, op: Op, dtype: str | None, target: Target | None) -> None:
        self._default = dtype_option(dtype, op.dtypes) if dtype else op.dtypes[0]
        self._op, self._schema, self._target = op, op.schema, target
        self._needed = op.schema.columns
        self._sizes = [size.lower() for size in self._needed]
        self._listed = f"{', '.join(self._needed[:-1])} and {self._needed[-1]}"
        self._known = {*op.table.header.lower().split(","), *map(str.lower, op.schema.optional), *_AITERS_OWN}
        self._calls: Counter[Problem] = Counter()
        self._problems: dict[Problem, None] = {}
        self._notices: dict[str, None] = {}
        self._logged = False
        self._name, self._line, self._found = "", 0, False  # of the file in hand
        self._left_out: list[tuple[int, str]] = []  # its first lines that could not be read, each with the cause
        self._left_out_count = 0

    def shapes(self) -> Shapes:
        return Shapes(tuple(self._problems), tuple(self._notices), dict(self._calls), self._logged)

    def read(self, stream: TextIO, name: str) -> None:
        self._name, self._found, self._left_out, self._left_out_count = name, False, [], 0
        head = stream.read(_CHUNK)
        meant = other_op(self._op, name, head)
        try:
            self._read(stream, name, head)
        except UserError as error:
            raise (OtherOp(name, meant) if meant and not self._found else error) from None
        if meant:
            self._notice(f"read for {self._op.name}, but {advice(meant)}")

    def _read(self, stream: TextIO, name: str, head: str) -> None:
        preamble = io.StringIO(head, newline="").readlines()[:_PREAMBLE]
        first = next((index for index, line in enumerate(preamble) if not _NOTHING.fullmatch(line)), None)
        is_log = any(server_log.misses([head])) or (name.endswith(".log") and len(head) == _CHUNK)
        try:
            if any(mark in head for mark in self._schema.command_marks) and not self._has_whole_header(preamble):
                self._read_commands(chain(io.StringIO(head + stream.readline(_CHUNK), newline=""), stream))
            elif not is_log and (header := self._find_header(preamble)):
                self._read_table(self._lines(head, stream), *header)
            elif not is_log and (first is None or _TYPED.match(preamble[first])):
                self._read_typed(self._lines(head, stream))
            elif not self._read_log(chain([head], iter(lambda: stream.read(_CHUNK), ""))):
                self._refuse(head, preamble, first or 0)
        except (BadValue, csv.Error) as error:
            raise UserError(f"{name}, line {self._line}: {error}") from None
        if not self._found:
            raise UserError(f"{name}: holds no shapes")

    def _notice(self, text: str) -> None:
        self._notices[f"{self._name}: {text}"] = None

    @contextmanager
    def _skipping_bad_line(self) -> Iterator[None]:
        """Note a bad line and go on. A program wrote a log or a list of commands, so one odd line must not fail it."""
        try:
            yield
        except BadValue as error:
            self._left_out_count += 1
            if self._left_out_count <= _NAMED_LINES:
                self._left_out.append((self._line, str(error)))

    def _report_left_out(self) -> None:
        if self._left_out and not self._found:
            self._line, cause = self._left_out[0]
            raise BadValue(cause)
        for line, cause in sorted(self._left_out):
            self._notice(f"line {line} was left out: {cause}")
        if more := self._left_out_count - len(self._left_out):
            self._notice(f"more lines that could not be read were left out: {more}")

    def _add(self, cells: Mapping[str, str], calls: str = "") -> None:
        problems, dtype_cell = self._schema.problems(cells, self._default), cells.get(DTYPE_COLUMN, "")
        if self._target and "e4m3fn" in dtype_cell.lower():
            own = torch_dtype_name("fp8", self._target)
            if not own.endswith(dtype_cell.lower()):
                self._notice(f"{dtype_cell} is read as {own}, the fp8 of {self._target.gfx}")
        if calls:  # a shape on several rows has several callers
            self._calls.update(dict.fromkeys(problems, read_size("the count of calls", calls, least=0)))
        self._take(problems)

    def _take(self, problems: Iterable[Problem]) -> None:
        self._problems.update(dict.fromkeys(problems))
        self._found = True
        if len(self._problems) > MOST_SHAPES:
            cause = f"more than {MOST_SHAPES:,} distinct shapes: split them over several sweeps"
            raise UserError(f"{self._name}, line {self._line}: {cause}")

    def _lines(self, head: str, stream: TextIO) -> list[str]:
        text = head + stream.read(MOST_BYTES)
        if len(text) > MOST_BYTES or text.count("\n") > MOST_ROWS + _PREAMBLE:
            raise UserError(f"{self._name}: too large: a table may have at most {MOST_ROWS:,} rows")
        return io.StringIO(text, newline="").readlines()

    def _find_header(self, preamble: Sequence[str]) -> tuple[int, str] | None:
        """The index and delimiter of the line that names the most sizes, above the first line of numbers."""
        best, found = (1, True), None
        for index, line in enumerate(preamble):
            if found and _TYPED.match(line):
                break
            comment = line.lstrip().startswith("#")
            for delimiter in _DELIMITERS:
                columns = _columns(line, delimiter)
                named = [column for column in columns if column in self._sizes]
                # Prose can mention the sizes too, so a comment or a spaced line must hold nothing else.
                plain = set(columns) <= {*self._sizes, *_DTYPE_COLUMNS, *_COUNT_COLUMNS, *self._known}
                if comment and (columns[: len(self._sizes)] == self._sizes and len(columns) <= len(self._sizes) + 1):
                    continue  # it only says what typed lines mean anyway
                if (len(set(named)), not comment) > best and (plain or not (comment or delimiter == " ")):
                    best, found = (len(set(named)), not comment), (index, delimiter)
        return found

    def _has_whole_header(self, preamble: Sequence[str]) -> bool:
        """Another tool's output may have a header of its own that names some of the sizes."""
        header = self._find_header(preamble)
        return header is not None and set(self._sizes) <= set(_columns(preamble[header[0]], header[1]))

    def _read_table(self, lines: Sequence[str], start: int, delimiter: str) -> None:
        for self._line, line in enumerate(lines[:start], 1):
            if re.fullmatch(r"[\d\s,;x×]+", line) and len(re.findall(r"\d+", line)) == len(self._sizes):
                raise BadValue(f"a shape above the header, which is on line {start + 1}")
        self._line = start + 1
        columns = _columns(lines[start], delimiter)
        read = {name: name.lower() for name in self._needed}
        read |= {name: name.lower() for name in self._schema.optional if name.lower() in columns}
        aliases = [name for name in _DTYPE_COLUMNS if name == DTYPE_COLUMN or name not in self._schema.optional]
        dtype_column = next((column for column in aliases if column in columns), None)
        count_column = next((column for column in _COUNT_COLUMNS if column in columns), None)
        for name in (*read, *filter(None, [dtype_column, count_column])):
            if (count := columns.count(name.lower())) != 1:
                raise BadValue(f"the header has {count or 'no'} column{'s' if count else ''} {name}")
        understood = {*self._sizes, dtype_column, count_column, *self._known}
        if unread := [column for column in columns if column not in understood]:
            self._notice(f"columns that were not read: {', '.join(map(quoted, unread[:8]))}")
        read |= {DTYPE_COLUMN: dtype_column} if dtype_column else {}
        indices = {name: columns.index(column) for name, column in read.items()}
        first = indices[self._needed[0]]
        rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
        self._line += 1
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * (len(columns) - len(row))
            repeats_header = not cells[first].isdigit() and _column_names(cells) == columns
            if any(map(_TOTAL.fullmatch, cells[: first + 1])):
                self._notice(f"line {self._line} is a total, and was left out")
            elif not repeats_header and not _NOTHING.fullmatch(delimiter.join(row)):
                if any(cells[len(columns) :]):
                    raise BadValue(f"{len(cells)} cells, but the header has {len(columns)}")
                named = {name: cells[index] for name, index in indices.items()}
                if dtype_column and not named[DTYPE_COLUMN]:
                    self._notice(f"rows whose dtype is empty were taken as {self._default}")
                self._add(named, cells[columns.index(count_column)] if count_column else "")
            self._line = start + 2 + rows.line_num

    def _read_typed(self, lines: Sequence[str]) -> None:
        for self._line, line in enumerate(lines, 1):
            if _NOTHING.fullmatch(line):
                continue
            text = re.sub(r"[()\[\]\"']", "", line.partition("#")[0]).strip().rstrip(",; \t")
            dtype = _TYPED_DTYPE.search(text)
            text = text[: dtype.start()] if dtype else text
            named = {name.lower(): cell for name, cell in _TYPED_SIZE.findall(text)}
            if sorted(named) == sorted(self._sizes) and text.count("=") == len(named):
                sizes = [named[size] for size in self._sizes]
            else:  # one kind of separator a line, so that `1,280 8192` is not taken for three sizes
                separator = next((mark for mark in ("[xX×]", ";", "\t+", ",") if re.search(mark, text)), r"\s+")
                sizes = [cell.strip() for cell in re.split(separator, text)]
            if len(sizes) != len(self._sizes):
                raise BadValue(f"expected {self._listed}, then a dtype if any, but found {quoted(line.strip())}")
            self._add({**dict(zip(self._needed, sizes, strict=True)), DTYPE_COLUMN: dtype[1] if dtype else ""})

    def _read_commands(self, lines: Iterable[str]) -> None:
        others, begun = 0, ""
        remarks: dict[str, list[int]] = {}
        for self._line, piece in enumerate(lines, 1):
            line, begun = f"{begun}{piece.strip()}", ""
            if line.startswith("#"):
                continue
            if line.endswith("\\") and len(line) < _CHUNK:
                begun = f"{line[:-1]} "
            elif any(mark in line for mark in self._schema.command_marks):
                with self._skipping_bad_line():
                    if problems := self._schema.command(line, self._default):
                        self._take(problems)
                        if remark := self._schema.command_remark(line):
                            remarks.setdefault(remark, []).append(self._line)
                    else:
                        others += 1
        self._report_left_out()
        for remark, (first, *more) in remarks.items():
            self._notice(f"line {first}{f' and {len(more)} more' if more else ''}: {remark}")
        if others and not self._found:
            raise UserError(f"{self._name}: none of its command lines is for {self._op.name}")
        if others:
            self._notice(f"command lines for other ops were left out: {others}")

    def _read_log(self, chunks: Iterable[str]) -> bool:
        """Take this op's misses, and say whether there was a miss of any op."""
        own = self._op.miss_line.op if self._op.miss_line else self._op.name
        others: Counter[str] = Counter()
        for miss in server_log.misses(chunks):
            self._line, sizes = miss.line, [miss.fields.get(size, "") for size in self._needed]
            if miss.op != own and (miss.op or "" in sizes):
                others[miss.op or quoted(miss.table)] += 1
            elif "0" in sizes:
                self._notice("calls with a size of 0 were left out")
            else:
                with self._skipping_bad_line():
                    self._add_miss(miss, own)
        self._report_left_out()
        listed = ", ".join(f"{op} ({count})" for op, count in others.items())
        if others and not self._found:
            raise UserError(f"{self._name}: holds no misses of {own}, only of {listed}")
        if others:
            self._notice(f"misses of other ops were left out: {listed}")
        self._logged |= self._found
        return self._found

    def _add_miss(self, miss: server_log.Miss, own: str) -> None:
        if miss.fault:
            raise BadValue(miss.fault)
        self._add({**dict.fromkeys(self._needed, ""), **miss.fields})
        if miss.op is None:
            self._notice(f"misses in {quoted(miss.table)} were taken as {own}'s: that name does not tell the op")
        if miss.fields.keys().isdisjoint((DTYPE_COLUMN, "dtype")) and len(self._op.dtypes) > 1:
            self._notice(f"misses that name no dtype were taken as {self._default}")

    def _refuse(self, head: str, preamble: Sequence[str], first: int) -> None:
        self._line = first + 1
        if "[aiter]" in head or self._name.endswith(".log") or re.search(r"\d:\d\d:\d\d|\bINFO\b", head):
            raise UserError(f"{self._name}: the log has no '{MARK}' line: take N and K from the model's config.json")
        if '"BLOCK_SIZE_M"' in head:
            raise UserError(f"{self._name}: these are Triton configs, which list no shapes: name them with -o")
        if self._name.lower().endswith(".json"):
            raise UserError(f"{self._name}: to make shapes of a model, run: ck-workbench shapes {self._name} --tp N")
        if "\0" in head:
            raise BadValue("not UTF-8 text: unpack it, or save it as CSV UTF-8")
        raise BadValue(
            f"expected a header that names {self._listed}, or a shape, but found {quoted(preamble[first].strip())}"
        )


def _columns(line: str, delimiter: str) -> list[str]:
    text = line[:10_000].replace("\0", "?").strip("\r\n").lstrip("# ")
    return _column_names(next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), []))


def _column_names(cells: Iterable[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lstrip("\ufeff").lower()) for cell in cells]
