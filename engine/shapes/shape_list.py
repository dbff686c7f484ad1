"""One op's shapes as people and tools list them: CSVs, spreadsheet cells, typed lines and command lines."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TextIO

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops.base import Op
from engine.shapes.collector import Collector
from engine.shapes.files import CHUNK
from engine.tables.cells import BadValue, quoted, read_size, whole
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.tuned_csv import MOST_BYTES, MOST_ROWS

PREAMBLE = 100  # lines in which the header is looked for

_DELIMITERS = ",;\t| "
_DTYPE_COLUMNS = (DTYPE_COLUMN, "qdtypew", "q_dtype", "dtype", "data_type", "datatype", "precision")
_AITERS_OWN = ("gfx", "libtype", "xbf16", "flat", "")  # in some of its tables, and no part of a shape
_COUNT_COLUMNS = ("calls", "count", "call_count", "num_calls", "weight")
_COMMENT = r"#(?![A-Z/0]+[!?]|N/A|#+[,;\t]).*"  # but not a spreadsheet's #REF!, #N/A or ###
_NOTHING = re.compile(rf'[\s,;|"]*(?:{_COMMENT})?|[\s|:]*---[\s|:-]*|```\w*\s*', re.DOTALL)  # or Markdown's rule, fence
TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum):?", re.IGNORECASE)
_TYPED = re.compile(r"[\s(\[\"]*(?:[+-]?\d|[A-Za-z]\s*=\s*\d)(?![^#]*\d:\d\d)")  # a number first, and no time of day
_TYPED_DTYPE = re.compile(r"(?<=\d)[\s,;]+(?![xX][\s\d])([A-Za-z][\w.-]*)$")
_TYPED_SIZE = re.compile(r"([A-Za-z]+)\s*=\s*(\S+?)(?:[\s,;]+(?=[A-Za-z])|$)")


class ShapeList:
    """A file that may list shapes of this op. `head` is its first chunk, and `stream` has the rest."""

    def __init__(self, op: Op, dtype: str | None, into: Collector, head: str, stream: TextIO) -> None:
        """`dtype` is for rows that name none. With None, such a row is refused."""
        self._op, self._schema, self._default, self._into = op, op.schema, dtype, into
        self._head, self._stream = head, stream
        self._needed = op.schema.columns
        self._sizes = [size.lower() for size in self._needed]
        self._listed = f"{', '.join(self._needed[:-1])} and {self._needed[-1]}"
        self._known = {*op.table.header.lower().split(","), *map(str.lower, op.schema.optional), *_AITERS_OWN}
        self._preamble = io.StringIO(head, newline="").readlines()[:PREAMBLE]
        self._first = next((at for at, line in enumerate(self._preamble) if not _NOTHING.fullmatch(line)), None)

    def read(self) -> bool:
        """Collect the file's shapes. If it is no list of this op's, leave it unread and return False."""
        head, stream, preamble = self._head, self._stream, self._preamble
        if any(mark in head for mark in self._schema.command_marks) and not self._has_whole_header(preamble):
            self._read_commands(chain(io.StringIO(head, newline=""), stream))
        elif header := self._find_header(preamble):
            self._read_table(self._lines(head, stream), *header)
        elif self._first is None or _TYPED.match(preamble[self._first]):
            self._read_typed(self._lines(head, stream))
        else:
            return False
        return True

    def refusal(self) -> BadValue:
        """What is wrong with a file that was left unread."""
        self._into.line = (self._first or 0) + 1
        found = quoted(self._preamble[self._first or 0].strip())
        return BadValue(f"expected a header that names {self._listed}, or a shape, but found {found}")

    def _add(self, cells: Mapping[str, str], calls: str = "") -> None:
        problems = self._into.problems_of(self._op, cells, self._default)
        self._into.add(self._op, problems, calls=read_size("the count of calls", calls, least=0) if calls else None)

    def _lines(self, head: str, stream: TextIO) -> list[str]:
        text = head + stream.read(MOST_BYTES)
        if len(text) > MOST_BYTES or text.count("\n") > MOST_ROWS + PREAMBLE:
            raise UserError(f"{self._into.name}: too large: a table may have at most {MOST_ROWS:,} rows")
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
        for self._into.line, line in enumerate(lines[:start], 1):
            if re.fullmatch(r"[\d\s,;x×]+", line) and len(re.findall(r"\d+", line)) == len(self._sizes):
                raise BadValue(f"a shape above the header, which is on line {start + 1}")
        self._into.line = start + 1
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
            self._into.notice(f"columns that were not read: {', '.join(map(quoted, unread[:8]))}")
        read |= {DTYPE_COLUMN: dtype_column} if dtype_column else {}
        indices = {name: columns.index(column) for name, column in read.items()}
        first, gpus = indices[self._needed[0]], set()
        gpu_cells = [columns.index(name) if name in columns else None for name in ("gfx", "cu_num")]
        rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
        self._into.line += 1
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * (len(columns) - len(row))
            repeats_header = not cells[first].isdigit() and _column_names(cells) == columns
            if any(map(TOTAL.fullmatch, cells[: first + 1])):
                self._into.notice(f"line {self._into.line} is a total, and was left out")
            elif not repeats_header and not _NOTHING.fullmatch(delimiter.join(row)):
                if any(cells[len(columns) :]):
                    raise BadValue(f"{len(cells)} cells, but the header has {len(columns)}")
                named = {name: cells[index] for name, index in indices.items()}
                if dtype_column and not named[DTYPE_COLUMN] and self._default:
                    self._into.notice(f"rows whose dtype is empty were taken as {self._default}")
                self._add(named, cells[columns.index(count_column)] if count_column else "")
                gpus.add(tuple("" if index is None else cells[index] for index in gpu_cells))
            self._into.line = start + 2 + rows.line_num
        if len(gpus) == 1:  # a table for several GPUs does not say which is the user's
            gfx, cu_num = gpus.pop()
            self._into.name_gpu(gfx, whole(cu_num))

    def _read_typed(self, lines: Sequence[str]) -> None:
        for self._into.line, line in enumerate(lines, 1):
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
        for self._into.line, piece in enumerate(lines, 1):
            line, begun = f"{begun}{piece.strip()}", ""
            if line.startswith("#"):
                continue
            if line.endswith("\\") and len(line) < CHUNK:
                begun = f"{line[:-1]} "
            elif any(mark in line for mark in self._schema.command_marks):
                with self._into.skipping_bad_line():
                    if problems := self._commanded(line):
                        self._into.add(self._op, problems)
                        if remark := self._schema.command_remark(line):
                            remarks.setdefault(remark, []).append(self._into.line)
                    else:
                        others += 1
        self._into.report_left_out()
        for remark, (first, *more) in remarks.items():
            self._into.notice(f"line {first}{f' and {len(more)} more' if more else ''}: {remark}")
        if others and not self._into.found:
            raise UserError(f"{self._into.name}: none of its command lines is for {self._op.name}")
        if others:
            self._into.notice(f"command lines for other ops were left out: {others}")

    def _commanded(self, line: str) -> Sequence[Problem]:
        if self._default:
            return self._schema.command(line, self._default)
        first, last = (self._schema.command(line, self._op.dtypes[at]) for at in (0, -1))
        if first != last:
            raise BadValue(f"the command names no dtype of {self._op.name}: pass --dtype")
        return first


def _columns(line: str, delimiter: str) -> list[str]:
    text = line[:10_000].replace("\0", "?").strip("\r\n").lstrip("# ")
    return _column_names(next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), []))


def _column_names(cells: Iterable[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lstrip("\ufeff").lower()) for cell in cells]
