"""Replacing one of the user's tables, and keeping a backup of it."""

from itertools import count
from pathlib import Path

from engine.core.errors import UserError
from engine.core.files import replacing, require_writable


def write_with_backup(path: Path, content: bytes) -> Path | None:
    """Write the file, and return its backup if it held anything. An earlier backup is never overwritten."""
    require_writable(path)
    try:
        old = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from error
    backup = _back_up(path, old) if old.strip() else None
    with replacing(path) as draft:
        draft.write_bytes(content)
    return backup


def _back_up(path: Path, content: bytes) -> Path:
    # AITER 0.1.7 takes any file in model_configs whose name holds a table's name, whatever its ending.
    real = path.resolve()
    folder = real.parent.parent if real.parent.name == "model_configs" else real.parent
    names = (folder / f"{real.name}{f'.{number}' if number > 1 else ''}.bak" for number in count(1))
    backup = next(name for name in names if not name.exists() and not name.is_symlink())
    with replacing(backup, like=real) as draft:
        draft.write_bytes(content)
    return backup
