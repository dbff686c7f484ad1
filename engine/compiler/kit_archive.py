"""The kit as one file, to carry to a machine with no network."""

import gzip
import os
import tarfile
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from engine.compiler.kit import AITER, FLYDSL, HIP, LLVM, TRITON, Part, Report
from engine.core.errors import UserError
from engine.core.files import replacing, require_replaceable

PARTS = (AITER, TRITON, HIP, LLVM, FLYDSL)
_FOR_ONE_PYTHON = (TRITON, FLYDSL)


def pack(path: Path, report: Report, parts: Sequence[Part] = PARTS) -> None:
    require_replaceable(path, "a packed kit", rb"\x1f\x8b")
    folders = [part.ensure(report) for part in parts]
    with replacing(path) as draft, tarfile.open(draft, "w:gz", compresslevel=1) as archive:
        for part, folder in zip(parts, folders, strict=True):
            report(f"Packing {part.title}")
            archive.add(folder, part.folder)


def unpack(path: Path, report: Report, parts: Sequence[Part] = PARTS) -> None:
    """Unpack the parts that the cache lacks. No part appears unless the whole file is sound."""
    kit = parts[0].path.parent
    try:
        kit.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=kit) as name, gzip.open(path) as stream:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                archive.extractall(name, filter="data")
            stream.seek(0, os.SEEK_END)  # where gzip has its checksum
            absent = [part for part in parts if not Path(name, part.folder).is_dir()]
            if needed := [part.title for part in absent if part not in _FOR_ONE_PYTHON]:
                raise UserError(f"{path}: lacks {needed[0]} at the version needed: pack it with this same release")
            for each in (each for each in _FOR_ONE_PYTHON if each in absent):
                report(f"{each.title}: packed for another Python. If you have none, pack with {each.python}.")
            for part in (each for each in parts if each not in absent):
                with FileLock(kit / f"{part.folder}.lock"):
                    if not part.path.is_dir():
                        Path(name, part.folder).rename(part.path)
                report(f"{part.title}: {part.path}")
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: not a packed kit, or damaged: {error}") from error
    except OSError as error:
        raise UserError(f"{path}: cannot be unpacked: {error.strerror or error}") from error
