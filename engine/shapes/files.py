"""Opens the files that shapes come from, gzipped or not, to be read once from start to end."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from engine.core.errors import UserError

CHUNK = 2**20  # characters


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("rb") as file:
            content = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            yield io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace", newline="")
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def read_chunk(stream: TextIO) -> str:
    """The next chunk, up to the end of a line unless that line is longer than another chunk."""
    return stream.read(CHUNK) + stream.readline(CHUNK)


def chunks(head: str, stream: TextIO, most: int, refusal: UserError) -> Iterator[str]:
    """`head` and the chunks after it. Past `most` characters it raises `refusal`."""
    while head:
        if (most := most - len(head)) < 0:
            raise refusal
        yield head
        head = read_chunk(stream)
