"""The kernel families."""

import importlib
from types import ModuleType

from engine.errors import UserError
from engine.ops.base import Op

NAMES = ("a8w8", "a8w8-triton")


def op_module(name: str, part: str) -> ModuleType:
    """One of an op's modules: `spec`, `build` or `run`."""
    if name not in NAMES:
        raise UserError(f"unknown op {name!r}: choose from {', '.join(NAMES)}")
    return importlib.import_module(f"engine.ops.{name.replace('-', '_')}.{part}")


def load_op(name: str) -> Op:
    op: Op = op_module(name, "spec").OP
    return op
