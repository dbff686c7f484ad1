"""A grid of shapes: the values of M that AITER's lookup pads to, against a model's other sizes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops.base import Op
from engine.shapes.read import MOST_SHAPES
from engine.tables.cells import BadValue, quoted, read_size

USUAL = "1..16384"  # a grid's values of M, unless the user says otherwise
_MOST_PADDED = 2**17  # no lookup pads beyond this
_RANGE = re.compile(r"([^.]+)\.\.([^.]+)")


def require_axis(op: Op) -> str:
    if name := op.dynamic_axis:
        return name
    raise UserError(f"{op.name} has no size that AITER pads, so it has no grid: list its shapes in a file")


def ladder(op: Op, base: Problem, most: int) -> list[int]:
    """1, and the fewest Ms whose rows serve all up to `most`. For an op that is never padded, the powers of two."""
    steps = {1} if 1 in _lookup_sizes(op, base, 1) else set()
    for power in range(max(1, most - 1).bit_length() if most > 1 else 0):
        probe = 2**power + 1
        tried = _lookup_sizes(op, base, probe)
        padded = max(tried) if probe < 16 else tried[-1]  # a row at 16 is found before one at 4 or 8
        steps.add(2 ** (power + 1) if padded == probe else padded)
    return sorted(steps or _lookup_sizes(op, base, 1)[-1:])


def read_ms(text: str, op: Op, base: Problem) -> list[int]:
    """Numbers, and ranges such as `1..4096`, which stand for the values that the lookup pads to."""
    name = require_axis(op)
    values: set[int] = set()
    try:
        for word in re.sub(r"\s*\.\.\s*", "..", text).replace(",", " ").replace(";", " ").split():
            if span := _RANGE.fullmatch(word):
                least, most = (read_size(name, end) for end in span.groups())
                if least > most:
                    raise BadValue(f"{quoted(word)} runs backwards")
                values.update(m for m in ladder(op, base, most) if m >= least)
            else:
                values.add(read_size(name, word))
    except BadValue as error:
        raise UserError(f"the grid's values: {error}") from None
    if not values:
        raise UserError(f"the grid needs values of {name}, such as 1 16 32, or the range {USUAL}")
    return sorted(values)


def bases(op: Op, problems: Iterable[Problem]) -> list[Problem]:
    """The distinct problems among these once M is set to 1."""
    name = require_axis(op)
    return list(dict.fromkeys(problem.resized(**{name: 1}) for problem in problems))


def grid(op: Op, problems: Iterable[Problem], ms: str) -> tuple[Problem, ...]:
    """Each of these problems at each M of `ms`, which is as `read_ms` takes it."""
    name = require_axis(op)
    made: list[Problem] = []
    for base in bases(op, problems):
        made += (base.resized(**{name: m}) for m in read_ms(ms, op, base))
        if len(made) > MOST_SHAPES:
            raise UserError(f"the grid would have more than {MOST_SHAPES:,} shapes: give it fewer values")
    return tuple(made)


@dataclass(frozen=True)
class Gap:
    """A range of M that no row of a grid serves, and in which AITER falls back to its default kernel."""

    first: int
    last: int
    lacking: tuple[int, ...]  # the Ms whose rows would close it


def gaps(op: Op, base: Problem, ms: Iterable[int]) -> list[Gap]:
    """The gaps that rows at `ms` leave below the largest of them; none if the op's lookup does not pad."""
    have = set(ms)
    if set(_lookup_sizes(op, base, 17)) == {17}:
        return []
    found: list[Gap] = []
    most, below = min(max(have), _MOST_PADDED), 0
    for step in ladder(op, base, most):
        span, below = range(below + 1, min(step, most) + 1), step
        if step in have or _lookup_sizes(op, base, span[0])[-1] != step:
            continue
        if first := next((m for m in span if have.isdisjoint(_lookup_sizes(op, base, m))), None):
            last = next(m for m in reversed(span) if have.isdisjoint(_lookup_sizes(op, base, m)))
            if found and found[-1].last + 1 == first:
                found[-1] = Gap(found[-1].first, last, (*found[-1].lacking, step))
            else:
                found.append(Gap(first, last, (step,)))
    return found


def gap_warnings(op: Op, problems: Iterable[Problem]) -> list[str]:
    """A line for each gap, however many layers have it."""
    name = require_axis(op)
    ms: dict[Problem, list[int]] = defaultdict(list)
    for problem in problems:
        ms[problem.resized(**{name: 1})].append(dict(problem.sizes)[name])
    found = dict.fromkeys(gap for base, some in ms.items() for gap in gaps(op, base, some))
    return [
        f"{name} = {gap.first}{f' to {gap.last}' * (gap.last > gap.first)} would miss these rows: "
        f"add {', '.join(map(str, gap.lacking))}"
        for gap in found
    ]


def _lookup_sizes(op: Op, base: Problem, m: int) -> Sequence[int]:
    name = require_axis(op)
    return [dict(each.sizes)[name] for each in op.table.lookups(base.resized(**{name: m}), op.table.latest)]
