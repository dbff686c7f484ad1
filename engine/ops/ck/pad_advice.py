"""The sizes to pad a problem to, so that an instance which refuses it would take it."""

import re

from engine.core.model import Candidate, Problem
from engine.ops.ck.op import CkOp

_STEP, _MOST = 16, 8192  # beyond the first few sizes only multiples of `_STEP` are tried, up to `_MOST` more


def padding_advice(op: CkOp, problem: Problem, candidate: Candidate) -> str:
    """Such as `pad K to 4112`. Empty unless the op would have no objection at all to the padded problem."""
    padded: dict[str, int] = {}
    while why := op.unsupported_reason(now := problem.resized(**padded), candidate):
        blamed = (name for name in op.sizes if name not in padded and _mentions(why, name))
        found = next(((name, size) for name in blamed if (size := _least_size(op, now, candidate, name))), None)
        if found is None:
            return ""
        padded[found[0]] = found[1]
    return f"pad {' and '.join(f'{name} to {size}' for name, size in padded.items())}" if padded else ""


def _least_size(op: CkOp, problem: Problem, candidate: Candidate, name: str) -> int | None:
    size = dict(problem.sizes)[name]
    aligned = size - size % _STEP + _STEP
    larger = (*range(size + 1, aligned), *range(aligned, aligned + _MOST, _STEP))
    return next(
        (n for n in larger if not _mentions(op.unsupported_reason(problem.resized(**{name: n}), candidate), name)), None
    )


def _mentions(objection: str, name: str) -> bool:
    return bool(re.search(rf"\b{name}\b", objection))
