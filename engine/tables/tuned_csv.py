"""A tuned table as a file: cells to read, and text that is given back byte for byte wherever it was not changed."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from engine.core.errors import UserError
from engine.tables.cells import whole

HEADER = "gfx,cu_num,M,N,K,q_dtype_w,kernelId,splitK,us,kernelName,tflops,bw,errRatio"  # the latest
ERROR_COLUMNS = ("errRatio", "err_ratio", "err1", "err2")
MOST_ROWS = 500_000
MOST_BYTES = 256 * MOST_ROWS
_WORD = re.compile("[A-Za-z_]")
_QUOTED = re.compile(r'[",\r\n]')


class Line(NamedTuple):
    """One record. A quoted cell may carry it over several lines of the file, of which `number` is the first."""

    number: int
    text: str
    cells: list[str]


class TunedCsv:
    """A CSV file's header and rows, each with its original text."""

    def __init__(self, path: Path, header: str = HEADER, content: bytes | None = None) -> None:
        """Read the file, or `content` in its name. One that is absent or blank is a new table with this header."""
        self.path = path
        self.content = _read(path) if content is None else content
        text = self.content.decode("utf-8", "surrogateescape")
        self.new = not text.lstrip("\ufeff").strip()
        self._lines = _split(path, header + "\n" if self.new else text)
        self.header, *self.rows = [line for line in self._lines if any(line.cells)] or self._lines
        self.columns = self.header.cells
        self._newline = self.header.text[len(self.header.text.rstrip("\r\n")) :] or "\n"

    @property
    def empty_rows(self) -> list[Line]:
        """Lines of nothing but commas, as spreadsheets leave them. They are no rows to us, but they are to pandas."""
        return [line for line in self._lines if len(line.cells) > 1 and not any(line.cells)]

    def named(self, line: Line) -> dict[str, str]:
        return dict(zip(self.columns, line.cells, strict=False))

    def column(self, name: str, absent: str = "") -> list[str]:
        """Each row's cell in this column."""
        if name not in self.columns:
            return [absent] * len(self.rows)
        at = self.columns.index(name)
        return [line.cells[at] if at < len(line.cells) else "" for line in self.rows]

    def ended(self, line: Line) -> str:
        """The line's text with this table's line ending."""
        return line.text.rstrip("\r\n") + self._newline

    def trimmed(self, line: Line) -> str:
        """The line with no spaces around its cells."""
        return csv_line(line.cells) + self._newline

    def format(self, cells: Mapping[str, str]) -> str:
        """A row in this table's own columns and line ending."""
        return csv_line([cells.get(column, "") for column in self.columns]) + self._newline

    def edited(self, replaced: Mapping[int, str], added: Iterable[str]) -> bytes:
        """The file with these lines, by number, replaced (by nothing, to drop one), and others added at its end."""
        text, tail = "".join(replaced.get(line.number, line.text) for line in self._lines), "".join(added)
        if tail and not text.endswith(("\n", "\r")):
            text += self._newline
        return (text + tail).encode("utf-8", "surrogateescape")


def untrimmed(line: Line) -> list[str]:
    """The line's cells as AITER reads them, spaces included."""
    if " " not in line.text and "\t" not in line.text:
        return line.cells
    return next(csv.reader(io.StringIO(line.text.removeprefix("\ufeff"), newline="")), [])


def is_spaced(line: Line) -> bool:
    """Whether a cell of text has a space beside it. AITER compares such cells untrimmed."""
    if (raw := untrimmed(line)) is line.cells:
        return False
    return any(cell != plain and _WORD.match(plain) for cell, plain in zip(raw, line.cells, strict=False))


@lru_cache(maxsize=2**16)
def plain_cell(cell: str) -> str:
    """The cell in one spelling for all that pandas reads as equal."""
    return str(whole(cell)) if whole(cell) >= 0 else cell.title() if cell.lower() in ("true", "false") else cell


def csv_line(cells: list[str]) -> str:
    if _QUOTED.search("".join(cells)):
        cells = ['"' + cell.replace('"', '""') + '"' if _QUOTED.search(cell) else cell for cell in cells]
    return ",".join(cells)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(MOST_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror or error}") from error
    if len(content) > MOST_BYTES or content.count(b"\n") > MOST_ROWS + 1:
        raise UserError(f"{path}: too large: a tuned table may have at most {MOST_ROWS:,} rows and 128 MB")
    return content


def _split(path: Path, text: str) -> list[Line]:
    physical = io.StringIO(text, newline="").readlines()
    if text.isascii() and not any(mark in text for mark in '" \t\0'):  # as AITER writes them, and several times faster
        return [Line(at, line, line.rstrip("\r\n").split(",")) for at, line in enumerate(physical, 1)]
    reader = csv.reader([physical[0].removeprefix("\ufeff"), *physical[1:]], strict=True)
    lines, start = [], 0
    try:
        for cells in reader:
            lines.append(Line(start + 1, "".join(physical[start : reader.line_num]), [cell.strip() for cell in cells]))
            start = reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {start + 1}: not a CSV table: {error}") from error
    return lines
