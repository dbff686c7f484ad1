"""A bundle's folder: it appears whole or not at all, and nothing of the user's is lost when it is replaced."""

import filecmp
import itertools
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path

from engine.bundle.deploying import ENV, INSTALLER
from engine.bundle.op_export import CONFIG_FOLDER
from engine.core.errors import UserError
from engine.core.files import locked, require_writable
from engine.export.instance_patch import SUFFIX
from engine.ops import NAMES, load_op
from engine.session.file import require_unused

REPORT, SESSION = "report.html", "session.ckw"
_MARK = b"# A CK Workbench bundle."  # how its env.sh begins


def is_bundle(path: Path) -> bool:
    try:
        return (path / ENV).read_bytes().startswith(_MARK)
    except OSError:
        return False


def require_bundle_folder(path: Path) -> None:
    """Raise `UserError` unless this is a bundle, an empty folder, or a name that a folder can be given."""
    real = path.resolve()
    if real.exists() and not real.is_dir():
        raise UserError(f"{path}: is a file, and a bundle is a folder: name another")
    if os.path.ismount(real) or Path.cwd().is_relative_to(real):
        what = "a mount point" if os.path.ismount(real) else "the working folder, or holds it"
        raise UserError(f"{path}: is {what}, and a bundle replaces its folder whole: name a folder inside it")
    if not real.parent.is_dir():
        raise UserError(f"{path}: cannot be written: the folder {path.parent} does not exist")
    if not os.access(real if real.exists() else real.parent, os.R_OK | os.W_OK):
        raise UserError(f"{path}: cannot be written: Permission denied")
    if real.exists() and any(real.iterdir()) and not is_bundle(real):
        raise UserError(f"{path}: is not empty and is not a bundle, so it is not overwritten: name another folder")
    require_writable(real.with_name(f"{real.name}.new"))


def write_folder(
    path: Path, files: Mapping[str, bytes], save_session: Callable[[Path], None], keep_session: bool = False
) -> Path | None:
    """Make the bundle. If it replaces one with other tables or configs, return where that one is kept.

    With `keep_session`, one with another session is kept too.
    """
    require_bundle_folder(path)
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{uuid.uuid4().hex}")
    try:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            with (draft / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        save_session(draft / SESSION)
        with locked(real.parent):
            return _replace(real, draft, files, keep_session)
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _replace(real: Path, draft: Path, files: Mapping[str, bytes], keep_session: bool) -> Path | None:
    if real.exists():
        shutil.copymode(real, draft)
    if not is_bundle(real):
        draft.rename(real)  # which fails on a folder that is not empty
        return None
    require_unused(real / SESSION)
    tables = {load_op(name).table.file_name + ending for name in NAMES for ending in ("", SUFFIX)}
    deployed = [each for each in (*map(real.joinpath, tables), *(real / CONFIG_FOLDER).rglob("*")) if each.is_file()]
    differs = any(files.get(each.relative_to(real).as_posix()) != each.read_bytes() for each in deployed)
    if keep_session and (real / SESSION).is_file():
        differs |= not filecmp.cmp(real / SESSION, draft / SESSION, shallow=False)
    names = (real.with_name(f"{real.name}{f'.{number}' * (number > 1)}.bak") for number in itertools.count(1))
    old = real.rename(next(name for name in names if not os.path.lexists(name)))
    try:
        draft.rename(real)
    except OSError:
        old.rename(real)
        raise
    for each in list(old.iterdir()):
        if each.name not in {ENV, INSTALLER, REPORT, SESSION, f"{SESSION}-journal", CONFIG_FOLDER, *tables}:
            each.rename(real / each.name)  # the user's own
    if differs:
        return old
    shutil.rmtree(old, ignore_errors=True)
    return None
