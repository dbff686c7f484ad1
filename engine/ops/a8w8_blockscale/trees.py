"""What the AITER and the CK in use can do, as their sources tell."""

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.errors import UserError

FOLDER = "ck_gemm_a8w8_blockscale"


def aiter_has(tree: AiterTree, file: str, word: str) -> bool:
    """For what today's AITER has, in a file of this op's. The kit stands in for that AITER."""
    return tree.origin == "kit" or word in read_source(tree.csrc / FOLDER / file, optional=True)


def ck_has(tree: AiterTree, header: str, word: str) -> bool:
    try:
        return word in read_source(tree.ck / "include" / header, optional=True)
    except UserError:  # ranking needs no CK
        return False
