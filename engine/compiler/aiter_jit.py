"""The folder in which the real AITER compiles for us. It is in the cache, so the user's own builds are never changed.

AITER bakes a table into some of its modules, and does not notice when that changes. So each table has its own folder.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from engine.compiler import cache
from engine.compiler.aiter_tree import AiterTree, read_source


def jit_folder(tree: AiterTree, table: bytes, *versions: object) -> Path:
    """The folder for this table. It has links to those modules, built elsewhere, that would be the same here."""
    sources = cache.digest(tree.root, tree.version, tree.ck_option, cache.digest_files(tree.csrc), versions)[:16]
    folder = cache.entry(f"aiter-{sources}-{cache.digest(table.decode('latin-1'))[:16]}")
    folder.mkdir(parents=True, exist_ok=True)
    for link in folder.glob("*.so"):
        if not link.exists():  # what it led to has left the cache
            link.unlink(missing_ok=True)
    baked = _modules_with_tables(tree)
    for other in (*_users_folders(tree), *folder.parent.glob(f"aiter-{sources}-*")):
        for module in other.glob("*.so"):
            if module.stem not in baked and module.exists() and not _lock_of(module).exists():
                with suppress(FileExistsError):
                    (folder / module.name).symlink_to(module.resolve())
    return folder


@contextmanager
def sole_builder(folder: Path, waiting: Callable[[bool], None]) -> Iterator[None]:
    """Within this context no other process lets AITER build in the folder. `waiting` hears when a wait begins and ends.

    So any lock of AITER's own that is there was left by a killed build. An older AITER would wait for it for ever.
    """
    lock = FileLock(folder / "in-use")
    with ExitStack() as held:
        try:
            held.enter_context(lock.acquire(blocking=False))
        except Timeout:
            waiting(True)
            held.enter_context(lock)
            waiting(False)
        os.utime(folder)  # which keeps it in the cache
        for stale in folder.glob("build/lock_*"):
            (folder / f"{stale.name.removeprefix('lock_')}.so").unlink(missing_ok=True)  # it may be half copied
            stale.unlink()
        for stale in folder.glob("build/*/build/lock"):
            stale.unlink()
        yield


def _lock_of(module: Path) -> Path:
    return module.parent / "build" / f"lock_{module.stem}"


def _users_folders(tree: AiterTree) -> list[Path]:
    """Where the user's AITER has its modules. With another CK than its own, they are not those of this tree."""
    named = os.environ.get("AITER_JIT_DIR")
    return [] if tree.ck_option else [Path(named) if named else tree.package / "jit"]


def _modules_with_tables(tree: AiterTree) -> set[str]:
    recipes = json.loads(read_source(tree.package / "jit/optCompilerConfig.json", optional=True) or "{}")
    return {module for module, recipe in recipes.items() if "AITER_CONFIG" in str(recipe)}
