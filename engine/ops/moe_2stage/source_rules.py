"""Reads the rules of `fused_moe` from an AITER tree's source. They change with nearly every release.

Each rule becomes `name = expression`, in AITER's own variables, for expression.py to evaluate.
"""

import ast
import os
import re
from collections.abc import Iterator, Sequence

from engine.compiler.aiter_tree import AiterTree, parse_source, read_source
from engine.ops.moe_2stage import defaults
from engine.ops.moe_2stage.flydsl_instances import has_lists
from engine.ops.moe_2stage.layer import STAGES
from engine.tables.source_probes import function_text

_GENERATOR = "ck_gemm_moe_2stages_codegen/gen_instances.py"
_ONE_STAGE = "fused_moe_1stage_dict"
_ELEMENT_BYTES = {"a8w8": 1, "a16w16": 2, "a8w8blkscale": 1, "a4w4": 1}  # by family
_TOKEN = re.compile(
    r"\bif\s*\((?P<test>.*?)\)\s*(?=\{\{|return)|\breturn (?P<kernel>.*?);|\belse\b|TORCH_CHECK", re.DOTALL
)
_TILE = re.compile(r"V(\d), (\d+), (\d+), (\d+), (\d+)(/sizeof\S+)?, (\d+), (\d+),")


def read_rules(tree: AiterTree) -> tuple[str, ...]:
    module = parse_source(tree.package / "fused_moe.py")
    rules = (*_padding(module), *_routing(module), *_tiles(parse_source(tree.csrc / _GENERATOR)))
    return tuple(f"{name} = {expression}" for name, expression in rules)


def read_traits(tree: AiterTree) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Which of gfx and cu_num are in a row's key, and the dialect's traits."""
    module = parse_source(tree.package / "fused_moe.py")
    choosing = function_text(module, "get_2stage_cfgs")
    keys = "".join(re.findall(r"\n +keys = (.*)", choosing))
    forced = re.search(r"'AITER_FLYDSL_FORCE', '(\d)'", choosing)
    names = read_source((tree.csrc / _GENERATOR).with_name("gemm_moe_ck2stages_common.py"))
    wrappers, first_stage = read_source(tree.package / "ops/moe_op.py"), function_text(module, "ck_moe_stage1")
    any_activation = "_ACT_TYPE_DISABLED_KEY" in choosing
    traits = {
        defaults.SHUFFLED_NAMES: "MulABScaleShuffled" in names,
        defaults.ANY_ACTIVATION: any_activation,
        defaults.OWN_ACTIVATION_FIRST: any_activation and "str(activation)" in keys,
        defaults.FIRST_ROW_WINS: "keep='first'" in choosing,
        defaults.DROPS_FALLBACKS: "!= 'flydsl_fallback'" in choosing,
        defaults.DROPS_TAGGED: "['_tag'].fillna('') == ''" in choosing,
        defaults.HAS_FLYDSL: "startswith('flydsl_')" in choosing,
        defaults.LISTS_FLYDSL: has_lists(tree),
        defaults.FP4_ON_FLYDSL: forced and os.environ.get("AITER_FLYDSL_FORCE", forced[1]) == "1",
        defaults.SPLIT_FP4_ON_TILE: "ksplit > 1" in choosing,
        defaults.SPLITS_BLOCK_SCALED: "blkscaleSplitk" in names,
        defaults.SPLIT_MODULE_BY_KSPLIT: "is_splitk" in wrappers and "Splitk" not in wrappers,
        defaults.SKIPS_BLOCK_ROWS: "!= bypass_type" in choosing,
        defaults.SKIPS_SMALL_BLOCK_ROWS: "== bypass_type" in choosing,
        defaults.SPLITS_NEED_TWO_STEPS: "k_batch >= 2" in first_stage,
        defaults.SPLITS_ANY_SCALES: "splitk" in first_stage and "per_1x128" not in first_stage,
    }
    return ("gfx", "cu_num") if keys.startswith("(gfx") else ("cu_num",), tuple(each for each in traits if traits[each])


def _padding(module: ast.Module) -> Iterator[tuple[str, object]]:
    """Tokens go up to a power of two of at least `least_tokens`, or down to one of `token_floors`."""
    nodes = (node for statement in _body(module, "get_padded_M") for node in ast.walk(statement))
    fixed = [each.value for each in nodes if isinstance(each, ast.Assign)]
    tiers = _assigned(module).get("_PADDED_M_TIERS")
    fixed += tiers.elts if isinstance(tiers, ast.List) else []
    counts = sorted(each.value for each in fixed if isinstance(each, ast.Constant) and isinstance(each.value, int))
    yield "least_tokens", min([count for count in counts if count < 1024] or [1])
    yield "token_floors", tuple(count for count in counts if count >= 1024)
    yield "tries_lower_floors", any("fallback_tier" in ast.unparse(each) for each in _body(module, "get_2stage_cfgs"))


def _routing(module: ast.Module) -> Iterator[tuple[str, object]]:
    """What it takes when there is no row, and when the first stage is CK's."""
    plain, branches = _Plain(module), [each for each in _body(module, "get_2stage_cfgs") if isinstance(each, ast.If)]
    for branch in branches:
        if ast.unparse(branch.test).startswith("cfg is None") and _final(branch.body, "block_m"):
            for name in ("run_1stage", "block_m", "ksplit"):
                yield name, plain.text(_final(branch.body, name))
        if ast.unparse(branch.test) == "use_mxfp4_flydsl":
            for name in ("_tile_m", "_s1_sfx", "_s2_sfx"):
                yield f"flydsl{name}", plain.text(_final(branch.body, name))
        elif "dtypes.i4x2" in ast.unparse(branch.test) and (tile_m := _final(branch.body, "_tile_m")):
            yield "int4_tile_m", plain.text(tile_m)
        for each in ast.walk(branch):
            if isinstance(each, ast.If) and "'ck2stages' in" in ast.unparse(each.test):
                yield "first_on_ck", plain.text(each.test)
    if tiles := _final(_body(module, "get_ksplit"), "tgN"):
        yield "split_tiles", plain.text(tiles)
    for each in _body(module, "get_2stage_cfgs"):
        if sizes := _final([each], "tmpList"):
            yield "assembly_block_ms", plain.text(sizes)


def _tiles(generator: ast.Module) -> Iterator[tuple[str, object]]:
    """The C++ that picks a CK kernel by block_m and inter_dim, for each list of kernels."""
    variables = _assigned(generator)
    lists = variables.get("heuristic_dispatch_dict")
    for key, names in zip(lists.keys, lists.values, strict=True) if isinstance(lists, ast.Dict) else ():
        if not (isinstance(key, ast.Constant) and isinstance(names, ast.List)):
            continue
        family, _, gfx = str(key.value).partition("_")
        for stage, name in zip(STAGES, names.elts, strict=False):
            text = variables.get(ast.unparse(name))
            if family in _ELEMENT_BYTES and gfx != "bns" and isinstance(text, ast.Constant):
                tokens = list(_TOKEN.finditer(str(text.value)))[:0:-1]  # the first only tests the types
                yield f"tile_{key.value!s}_{stage}", _choice(tokens, _ELEMENT_BYTES[family])


def _choice(tokens: list[re.Match[str]], element_bytes: int) -> str:
    """Takes one nest of ifs from the end of `tokens`. Its value is a tile's name, or '' where AITER raises."""
    if not tokens:
        return "unknown"
    token = tokens.pop()
    if test := token["test"]:
        chosen = _choice(tokens, element_bytes)
        otherwise = _choice(tokens, element_bytes) if tokens and tokens.pop()[0] == "else" else "unknown"
        return f"({chosen} if {' '.join(test.replace('&&', 'and').replace('||', 'or').split())} else {otherwise})"
    if not token["kernel"]:
        return "''"
    if not (tile := _TILE.search(token["kernel"])):
        return "unknown"
    version, threads, m, n, k, in_bytes, waves_m, waves_n = tile.groups()
    return f"'{threads}x{m}x{n}x{int(k) // (element_bytes if in_bytes else 1)}_{waves_m}x{waves_n}_v{version}'"


class _Plain(ast.NodeTransformer):
    """Makes `dtypes.fp8` the string 'fp8', a call a variable of its name, and the one-stage table a list of keys."""

    def __init__(self, module: ast.Module) -> None:
        self._one_stage = _assigned(module).get(_ONE_STAGE)

    def text(self, node: ast.expr | None) -> str:
        return ast.unparse(self.visit(ast.parse(ast.unparse(node), mode="eval"))) if node else "unknown"

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Subscript | ast.Call) and ast.unparse(node).startswith(_ONE_STAGE):
            return self.visit(self._keys())
        if isinstance(node, ast.Attribute):
            return ast.Constant(node.attr)
        return node.func if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else self.generic_visit(node)

    def _keys(self) -> ast.expr:
        if not isinstance(table := self._one_stage, ast.Dict):
            return ast.Name("unknown")
        text = "()"
        for gfx, kinds in zip(table.keys, table.values, strict=True):
            if gfx and isinstance(kinds, ast.Dict):
                keys = ", ".join(ast.unparse(key) for key in kinds.keys if key)
                text = f"[{keys}] if get_gfx == {ast.unparse(gfx)} else {text}"
        return ast.parse(text, mode="eval").body


def _final(statements: Sequence[ast.stmt], name: str, before: ast.expr | None = None) -> ast.expr | None:
    """The variable's value after these assignments and ifs, as one expression."""
    for statement in statements:
        if isinstance(statement, ast.Assign) and (value := _values(statement).get(name)):
            before = _with_previous(value, name, before)
        elif isinstance(statement, ast.If):
            chosen, otherwise = (_final(branch, name, before) for branch in (statement.body, statement.orelse))
            if chosen is not otherwise:
                unset = ast.Name("unknown")
                before = ast.IfExp(statement.test, chosen or unset, otherwise or unset)
    return before


def _values(statement: ast.Assign) -> dict[str, ast.expr]:
    target, value = statement.targets[0], statement.value
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return dict(zip(map(ast.unparse, target.elts), value.elts, strict=False))
    return {ast.unparse(target): value}


def _with_previous(value: ast.expr, name: str, previous: ast.expr | None) -> ast.expr:
    text = re.sub(rf"\b{name}\b", lambda _: f"({ast.unparse(previous)})" if previous else "unknown", ast.unparse(value))
    return ast.parse(text, mode="eval").body


def _body(module: ast.Module, function: str) -> list[ast.stmt]:
    return next((each.body for each in module.body if isinstance(each, ast.FunctionDef) and each.name == function), [])


def _assigned(module: ast.Module) -> dict[str, ast.expr]:
    return {ast.unparse(each.targets[0]): each.value for each in module.body if isinstance(each, ast.Assign)}
