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
_GZIP = b"\x1f\x8b"


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("rb") as file:
            content = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
            yield io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace", newline="")
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def read_chunk(stream: TextIO) -> str:
    """The next chunk, up to the end of a line unless that line is longer than another chunk."""
    return stream.read(CHUNK) + stream.readline(CHUNK)


def unpacked_size(path: Path) -> int:
    """The file's bytes. For gzip it is judged by the first megabyte, and on the low side."""
    if not path.is_file():  # a pipe, which can be read only once
        return 0
    with path.open("rb") as file:
        start, size = file.read(CHUNK), path.stat().st_size
    if not start.startswith(_GZIP):
        return size
    unpacker = zlib.decompressobj(wbits=31)
    unpacked = len(unpacker.decompress(start, 16 * CHUNK))
    return size * unpacked // max(1, len(start) - len(unpacker.unconsumed_tail)) * 2 // 3


def chunks(head: str, stream: TextIO, size: int, most: int, refusal: str) -> Iterator[str]:
    """`head` and the chunks after it. It refuses as soon as `size`, or what has been read, is more than `most`."""
    seen = 0
    while head:
        if max(size, seen := seen + len(head)) > most:
            raise UserError(refusal)
        yield head
        head = read_chunk(stream)
