"""Reading from an AITER tree's source how it merges tables, and how a GEMM op looks a shape up in one."""

import ast
import re
from dataclasses import replace
from typing import NamedTuple

from engine.compiler.aiter_tree import AiterTree, parse_source, read_source
from engine.core.dialect import Dialect, Trait
from engine.core.errors import UserError
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.tuned_csv import TunedCsv


class GemmSources(NamedTuple):
    """Where a GEMM op's rules are."""

    module: str  # under aiter/ops
    function: str  # in it, which a caller uses
    folder: str  # under csrc, with the classic CK module's generator
    tile_generator: str = ""  # under csrc
    tile_table: str = ""  # under csrc, with CK Tile's instances


def function_in(module: ast.Module, name: str) -> ast.FunctionDef | None:
    return next((each for each in ast.walk(module) if isinstance(each, ast.FunctionDef) and each.name == name), None)


def function_text(module: ast.Module, name: str) -> str:
    """A function's source with no comments, in one style of quotes and spaces; empty if it is absent."""
    found = function_in(module, name)
    return ast.unparse(found) if found else ""


def with_merge_rules(dialect: Dialect, tree: AiterTree, table_name: str) -> Dialect:
    """The dialect, with the tree's rules for merging tables. The untuned table's header gives the key."""
    merge = function_text(parse_source(tree.package / "jit/core.py"), "update_config_files")
    untuned = TunedCsv(tree.configs / f"{'untuned'.join(table_name.rsplit('tuned', 1))}.csv")
    added = [name for name in ("cu_num", "gfx", "_tag") if f"'{name}'" in merge]
    key = () if untuned.new else tuple(dict.fromkeys((*untuned.columns, *added)))
    traits = {
        Trait.MERGE_NEEDS_ONE_HEADER: "Column mismatch" in merge,
        Trait.MERGE_STOPS_ON_DUPLICATES: ".duplicated(" in merge and "raise RuntimeError" in merge,
    }
    return replace(dialect, merge_key=key, traits=(*dialect.traits, *(each for each in traits if traits[each])))


def gemm_dialect(tree: AiterTree, sources: GemmSources, sizes: tuple[str, ...], header: tuple[str, ...]) -> Dialect:
    path = tree.package / "ops" / sources.module
    module = parse_source(path)
    if not (call := function_text(module, sources.function)):
        raise UserError(f"{path}: has no {sources.function}, so how this AITER reads the op's table is not known")
    lookup = "".join(function_text(module, name) for name in set(re.findall(r"\b(get_\w+_config\w*)\(", call)))
    indexed = "".join(re.findall(r"set_index\((.*?)\)", lookup))
    key = tuple(name for name in ("gfx", "cu_num", DTYPE_COLUMN) if f"'{name}'" in indexed)

    libtypes = re.findall(r"libtype(?:'\])? == '(\w+)'", call)
    routes = ("ck", "asm") if "'_ZN'" in call else tuple(dict.fromkeys(libtypes))
    generators = {"ck": read_source(tree.csrc / sources.folder / "gen_instances.py")}
    if "cktile" in routes:
        generators["cktile"] = read_source(tree.csrc / sources.tile_generator)
    classic = generators["ck"]
    by_name = tuple(backend for backend, text in generators.items() if "by_name" in text)

    given_split_k = re.findall(r"\b(\w*gemm_a\w+)\([^()]*(?:\([^()]*\)[^()]*)?\bsplitK\b", call.partition("\n")[2])
    split_k = {"cktile" if name.endswith("cktile") else "ck" for name in given_split_k if not name.endswith("asm")}
    dispatcher = read_source(tree.csrc / sources.folder / f"{sources.folder.removeprefix('ck_')}.cu", optional=True)
    if re.search(r"KBatch\s*=\s*1;", dispatcher):
        split_k.clear()

    shared = "build_tune_dict" in classic
    own = function_text(parse_source(tree.csrc / sources.folder / "gen_instances.py"), "get_tune_dict")
    strict = "bad_rows" in read_source(tree.package / "jit/utils/chip_info.py") if shared else "continue" not in own
    traits = {
        Trait.NAME_PER_CALL: "name_keyed" in classic,
        Trait.BUILDS_OWN_ROWS: "libtype" in own or "_ZN" in own,
        Trait.SKIPS_UNKNOWN_KERNELS: not strict,
        Trait.FAILS_ON_NEXT_ID: "kid > len(" in own,
        Trait.REJECTS_OTHER_LIBTYPES: "Unsupported libtype" in call
        or (bool(libtypes) and _ends_in_else(module, sources.function)),
        Trait.PARSES_NAMES: "['kernelName'].split(" in lookup,
    }
    needed = {
        "libtype": bool(libtypes),
        "kernelId": len(by_name) < len(generators),
        "splitK": bool(re.search(r"\n    (    )?(    )?splitK = (int\()?\w+\['splitK'\]", call))
        and "asm" not in routes,
        "kernelName": "'_ZN'" in call or traits[Trait.NAME_PER_CALL] or traits[Trait.PARSES_NAMES],
    }
    return Dialect(
        tree.label,
        header,
        required=(
            *(name for name in key if name != "gfx" or shared),
            *sizes,
            *(name for name in needed if needed[name]),
        ),
        key=key,
        backends=tuple(generators),
        by_name=by_name,
        split_k=tuple(backend for backend in generators if backend in split_k),
        traits=tuple(each for each in traits if traits[each]),
        routes=routes,
        flydsl_names=_flydsl_names(module, f"{sources.function}_flydsl"),
    )


def _ends_in_else(module: ast.Module, name: str) -> bool:
    """Whether its default is in the `else` of having a row, so that an unknown libtype returns nothing."""
    found = function_in(module, name)
    return bool(found and isinstance(last := found.body[-1], ast.If) and last.orelse)


def _flydsl_names(module: ast.Module, launcher: str) -> tuple[str, ...]:
    """The patterns of the FlyDSL names that AITER parses, and the prefixes that it hands to another parser."""
    text, parser = function_text(module, launcher), function_in(module, "_parse_flydsl_kernel_name")
    if not (parser and parser.name in text):
        return ()
    strings = (each.value for each in ast.walk(parser) if isinstance(each, ast.Constant))
    patterns = (each for each in strings if isinstance(each, str) and each.startswith("flydsl_"))
    return (*patterns, *re.findall(r"startswith\('(flydsl_\w+)'\)", text))
