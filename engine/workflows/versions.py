"""The versions of this program, and of the AITER and CK in use. Nothing is fetched or imported to find them."""

import re
from pathlib import Path

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, git_version, locate_tree, read_source
from engine.core.errors import UserError
from engine.core.version import VERSION

_ORIGINS = {"option": "in", "installed": "installed in", "kit": "the kit's, in"}


def version_lines(aiter: Path | None = None, ck: Path | None = None) -> list[str]:
    """A line for each of the three."""
    tree = locate_tree(aiter, ck)
    if fetched := tree.root.is_dir():
        about = f"{tree.version} ({_ORIGINS[tree.origin]} {tree.root})"
    else:
        about = f"{kit.AITER.requirement.partition('==')[2]} (the kit's, to be fetched on first need)"
    of_ck = _ck(tree) if fetched or ck else "(comes with that AITER)"
    return [f"CK Workbench {VERSION}", f"AITER {about}", f"Composable Kernel {of_ck}"]


def _ck(tree: AiterTree) -> str:
    try:
        folder = tree.ck
    except UserError as error:
        if tree.ck_option:
            raise
        return f"not found ({error})"
    stated = re.search(r"^set\(version ([\w.]+)\)", read_source(folder / "CMakeLists.txt", optional=True), re.MULTILINE)
    commit = git_version(folder)
    known = ", ".join(filter(None, (stated and stated[1], commit and f"commit {commit}")))
    return f"{known or 'of unknown version'} (in {folder})"
