"""What the AITER and the CK in use can do, as their sources tell."""

from pathlib import Path

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.errors import UserError

FOLDER = "ck_gemm_a8w8_blockscale"


def aiter_has(tree: AiterTree, file: str, word: str) -> bool:
    """For what today's AITER has, in a file of this op's. The kit stands in for that AITER."""
    return tree.origin == "kit" or _holds(tree.csrc / FOLDER / file, word)


def ck_has(tree: AiterTree, header: str, word: str) -> bool:
    try:
        return _holds(tree.ck / "include" / header, word)
    except UserError:  # ranking needs no CK
        return False


def _holds(path: Path, word: str) -> bool:
    return word in read_source(path, optional=True)
