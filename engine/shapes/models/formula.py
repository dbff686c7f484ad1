"""The formulas of assets/architectures.json: arithmetic and conditions on a config's keys, in Python's notation."""

import ast
import json
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from engine.tables.cells import BadValue, quoted

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.GtE: operator.ge,
}
_MOST = 2**31 - 1


@cache
def _parse(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


@cache
def names_in(formula: str) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(_parse(formula)) if isinstance(node, ast.Name))


def whole(name: str, value: object, least: int = 0) -> int:
    """`value`, if it can be a size."""
    if value is None:
        raise BadValue(f"it has no {name}")
    if not isinstance(value, int) or not least <= value <= _MOST:
        raise BadValue(f"{name} is {quoted(json.dumps(value))}, which is not a whole number from {least} to 2³¹")
    return int(value)


class Formulas:
    """Works out formulas. `let` has the formulas of some names, and `look_up` gives any name's value, or None.

    `functions` take what a number is called, and the number.
    """

    def __init__(
        self, let: dict[str, str], look_up: Callable[[str], Any], functions: dict[str, Callable[[str, int], int]]
    ) -> None:
        self._let, self._look_up, self._functions = let, look_up, functions

    def value(self, formula: str) -> Any:
        return self._value(_parse(formula))

    def size(self, formula: str) -> int:
        return self._number(_parse(formula), least=1)

    def _number(self, node: ast.expr, least: int = 0) -> int:
        value = self._value(node)
        return value if type(value) is int and least <= value <= _MOST else whole(self._text(node), value, least)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self._look_up(name)
            case ast.Constant(value):
                return value
            case ast.BinOp(left, op, right):
                divides = isinstance(op, ast.FloorDiv | ast.Mod)
                return _OPERATORS[type(op)](self._number(left), self._number(right, least=int(divides)))
            case ast.BoolOp(op, values):
                for each in values:
                    if bool(result := self._value(each)) == isinstance(op, ast.Or):
                        break
                return result
            case ast.UnaryOp(ast.Not(), operand):
                return not self._value(operand)
            case ast.IfExp(test, body, orelse):
                return self._value(body if self._value(test) else orelse)
            case ast.Compare(left, [ast.In()], [right]):
                return self._value(left) in self._of_type(right, list, [])
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [right]):
                return _OPERATORS[type(op)](self._value(left), self._value(right))
            case ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.List(items):
                return [self._value(each) for each in items]
            case ast.Attribute(owner, name):
                return self._of_type(owner, dict, {}).get(name)
            case ast.Subscript(owner, index):
                items, at = self._of_type(owner, list | str, None), self._number(index)
                if items and at >= len(items):
                    raise BadValue(
                        f"{self._text(owner)} has {len(items)} items, which is fewer than the model's layers"
                    )
                return items[at] if items else None
            case ast.Call(ast.Name(name), [argument]):
                return self._functions[name](self._text(argument), self._number(argument, least=1))
        raise ValueError(f"a formula cannot hold {self._text(node)}")

    def _of_type(self, node: ast.expr, kind: Any, missing: Any) -> Any:
        value = self._value(node)
        if value is not None and not isinstance(value, kind):
            raise BadValue(f"{self._text(node)} cannot be {quoted(json.dumps(value))}")
        return missing if value is None else value

    def _text(self, node: ast.expr) -> str:
        """How a message names it: by the config's keys. Of several that may give a value, that is the first."""
        match node:
            case ast.Name(name):
                return self._text(_parse(self._let[name])) if name in self._let else name
            case ast.BoolOp(values=[first, *_]):
                return self._text(first)
            case ast.IfExp(test, body, orelse):
                return self._text(body if self._value(test) else orelse)
        return ast.unparse(node)
