"""The kernel families. Each package here is one."""

import importlib
from pathlib import Path
from types import ModuleType

from engine.core.errors import UserError
from engine.ops.base import Op

_FOUND = (spec.parent.name.replace("_", "-") for spec in Path(__file__).parent.glob("*/spec.py"))
NAMES = tuple(sorted(_FOUND, key=lambda name: (not name.startswith("a8w8"), name)))


def op_module(name: str, part: str) -> ModuleType:
    """One of an op's modules: `spec` or `run`."""
    if name not in NAMES:
        raise UserError(f"unknown op {name!r}: choose from {', '.join(NAMES)}")
    return importlib.import_module(f"engine.ops.{name.replace('-', '_')}.{part}")


def load_op(name: str) -> Op:
    op: Op = op_module(name, "spec").OP
    return op
