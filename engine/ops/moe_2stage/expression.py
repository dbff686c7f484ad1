"""Evaluates the small Python expressions in which a dialect records AITER's rules: comparisons and choices only."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


class UnknownRule(Exception):
    """The expression is absent, or uses more than is known here."""


def evaluate(text: str, variables: Mapping[str, Any]) -> Any:
    try:
        return _value(_parsed(text), variables)
    except (SyntaxError, ValueError, KeyError, TypeError, ZeroDivisionError, RecursionError, MemoryError) as error:
        raise UnknownRule(text) from error


@lru_cache(maxsize=256)
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _value(node: ast.expr, variables: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return variables[name]
        case ast.Tuple(items) | ast.List(items):
            return tuple(_value(item, variables) for item in items)
        case ast.IfExp(test, chosen, otherwise):
            return _value(chosen if _value(test, variables) else otherwise, variables)
        case ast.BoolOp(kind, parts):
            return (all if isinstance(kind, ast.And) else any)(_value(part, variables) for part in parts)
        case ast.UnaryOp(ast.Not(), operand):
            return not _value(operand, variables)
        case ast.Compare(left, [kind], [right]):
            return _COMPARISONS[type(kind)](_value(left, variables), _value(right, variables))
        case ast.BinOp(left, kind, right):
            return _ARITHMETIC[type(kind)](*(operator.index(_value(each, variables)) for each in (left, right)))
    raise ValueError(ast.dump(node))
