"""The ops. Each package here that has a spec.py is one; base.py says what it must provide.

NAMES lists them by the ORDER in their __init__.py (1 if it has none), and then by name.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from engine.core.errors import UserError
from engine.ops.base import Op

_PACKAGES = [spec.parent.name for spec in Path(__file__).parent.glob("*/spec.py")]
_ORDER = {name.replace("_", "-"): getattr(import_module(f"{__name__}.{name}"), "ORDER", 1) for name in _PACKAGES}
NAMES = tuple(sorted(_ORDER, key=lambda name: (_ORDER[name], name)))


def op_module(name: str, part: str) -> ModuleType:
    """One of an op's modules: `spec`, `run` or `public`."""
    if name not in NAMES:
        raise UserError(f"unknown op {name!r}: choose from {', '.join(NAMES)}")
    return import_module(f"engine.ops.{name.replace('-', '_')}.{part}")


def load_op(name: str) -> Op:
    op: Op = op_module(name, "spec").OP
    return op
