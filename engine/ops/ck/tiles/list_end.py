"""The end of AITER's list of instances, as its source has it: all that a patch which adds to the list must know."""

import ast
import re
from pathlib import Path
from typing import Any, NamedTuple

from engine.compiler.aiter_tree import AiterTree, parse_source
from engine.ops.ck.tiles.rules import TileRules

_CONTEXT = 3  # lines, at least


class ListEnd(NamedTuple):
    """The place after the list's last entry. A session keeps it, so that an export needs no tree."""

    file: str  # under csrc
    line: int  # the number of the entry's last line
    before: list[str]  # the lines up to that one
    after: list[str]  # as many of those that follow, which include the list's closing brace
    kind: str  # the name of the entries' class
    folder: str  # that holds csrc; empty for the kit's, which is not to be patched


def find_list_end(rules: TileRules, tree: AiterTree) -> ListEnd | None:
    """None unless the list is a plain dictionary of calls, to which a line can be added."""
    for file, variable in rules.lists.items():
        if (path := tree.csrc / file).is_file() and (listed := _dictionary(path, variable)):
            last, lines = listed.values[-1], path.read_bytes().decode(errors="replace").split("\n")
            at, brace = last.end_lineno or 0, listed.end_lineno or 0
            has_comma = lines[at - 1].encode()[last.end_col_offset :].lstrip().startswith(b",")
            if isinstance(last, ast.Call) and isinstance(last.func, ast.Name) and has_comma and brace > at:
                reach = min(max(_CONTEXT, brace - at), len(lines) - 1 - at)
                folder = "" if tree.origin == "kit" else str(tree.csrc.parent)
                return ListEnd(file, at, lines[at - reach : at], lines[at : at + reach], last.func.id, folder)
    return None


def list_end_from(stored: Any, rules: TileRules) -> ListEnd | None:
    """From a session's settings, which may come from a stranger: no value may add to what a patch does."""
    try:
        end = ListEnd(*stored)
        plain = end.file in rules.lists and re.fullmatch(r"\w+", end.kind) and type(end.line) is int
        lines = type(end.before) is type(end.after) is list and "\n" not in "".join((*end.before, *end.after))
        return end if plain and lines and end.before and str.isprintable(end.folder) else None
    except TypeError:
        return None


def _dictionary(path: Path, variable: str) -> ast.Dict | None:
    for node in parse_source(path).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == variable:
            return node.value if isinstance(node.value, ast.Dict) and node.value.values else None
    return None
