"""Packs and unpacks built artefacts, for machines that share no cache."""

import io
import re
import zipfile
from collections.abc import Iterable, Mapping

from engine.compiler import cache

_KEY = re.compile("[0-9a-f]+")  # a session file or another machine may give any text, which must not become a path


def lacking(artefacts: Iterable[str]) -> tuple[str, ...]:
    """The artefacts that this machine's cache does not have whole. A vendor's library call needs none."""
    return tuple(key for key in dict.fromkeys(artefacts) if key and not _is_here(key))


def pack(artefacts: Iterable[str]) -> dict[str, bytes]:
    return {key: _packed(key) for key in set(artefacts) if _is_here(key)}


def unpack(artefacts: Mapping[str, bytes]) -> None:
    for key, zipped in artefacts.items():
        if _KEY.fullmatch(key):
            cache.ensure(key, zipfile.ZipFile(io.BytesIO(zipped)).extractall)


def _is_here(key: str) -> bool:
    return bool(_KEY.fullmatch(key)) and cache.intact(key)


def _packed(key: str) -> bytes:
    folder, zipped = cache.entry(key), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        for path in folder.rglob("*"):
            if path.is_file():  # a link's target is packed instead of the link
                archive.writestr(path.relative_to(folder).as_posix(), path.read_bytes())
    return zipped.getvalue()
