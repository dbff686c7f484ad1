"""The content-addressed cache of builds. An entry is a folder, named by the hash of all its inputs."""

import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock

from engine.compiler.eviction import trim_when_due
from engine.core.paths import cache_dir

_CHECKSUMS = ".checksums"
_TRUSTED_S = 600  # an entry is not checked again within this time. A check also marks it as in use.
_checked: dict[Path, float] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


def digest_files(*folders: Path) -> str:
    """A hash of the names and contents of the files below these folders, wherever the folders are."""
    total = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                total.update(f"{path.relative_to(folder)}\0{path.stat().st_size}\0".encode() + path.read_bytes())
    return total.hexdigest()[:32]


def entry(key: str) -> Path:
    return cache_dir() / "builds" / key


def intact(key: str) -> bool:
    """Whether the entry is there, just as it was made. A power cut or a cleaner of old files can leave it otherwise."""
    path = entry(key)
    try:
        if time.monotonic() - _checked.get(path, -_TRUSTED_S) < _TRUSTED_S:
            return path.is_dir()
        if (path / _CHECKSUMS).read_bytes() != _checksums(path):
            return False
        links = (Path(each.path) for each in os.scandir(path) if each.is_symlink())
        for used in {path, *(link.resolve().parent for link in links)}:  # and the entries that it links to
            os.utime(used)
    except OSError:
        return False
    _checked[path] = time.monotonic()
    return True


def ensure(key: str, make: Callable[[Path], object]) -> Path:
    """The entry, which `make` fills if it is absent or damaged. It appears whole or not at all, and is made once."""
    path = entry(key)
    if intact(key):
        return path
    draft = entry("drafts") / key
    draft.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(draft.with_suffix(".lock")):
        if not intact(key):
            shutil.rmtree(draft, ignore_errors=True)  # what a killed build left
            draft.mkdir()
            make(draft)
            shutil.rmtree(path, ignore_errors=True)
            (draft / _CHECKSUMS).write_bytes(_checksums(draft, path))
            draft.rename(path)
    trim_when_due(path.parent)
    return path


def alias(key: str, existing: Path) -> None:
    """Make `key` another name for an entry."""
    link = entry(key)
    with FileLock(entry("drafts") / f"{key}.lock"):
        if not intact(key):
            link.unlink(missing_ok=True)
            link.symlink_to(existing.name)


def snapshot(folder: Path, files: Iterable[Path] | None = None) -> Path:
    """A copy that never changes, of the folder or of these files in it."""
    found = (path for path in (folder.rglob("*") if files is None else files) if path.is_file())
    contents = {str(path.relative_to(folder)): path.read_bytes() for path in sorted(found)}

    def copy(draft: Path) -> None:
        for name, content in contents.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)

    return ensure(digest(contents), copy)


def _checksums(folder: Path, home: Path | None = None) -> bytes:
    """The checksums of every file, with links followed as they will be once the folder is at `home`."""
    sums, inside = {}, len(str(folder)) + 1
    for parent, _, names in os.walk(folder):  # `rglob` and `relative_to` would take a tenth of a warm sweep
        for path in (Path(parent, name) for name in names if name != _CHECKSUMS):
            real = Path(os.path.normpath((home or folder) / path.readlink())) if path.is_symlink() else path
            sums[str(path)[inside:]] = zlib.crc32(real.read_bytes())
    return json.dumps(dict(sorted(sums.items(), key=lambda item: item[0].split("/")))).encode()
