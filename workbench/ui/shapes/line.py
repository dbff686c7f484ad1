"""The identity of a row of the window's table."""

from __future__ import annotations

from typing import NamedTuple

from engine.core.model import Problem
from engine.ops.base import Op


class Line(NamedTuple):
    """A shape, a MoE layer or one of its stages, a call that no op can tune, or the heading of a group."""

    op: str  # empty for a heading
    problems: tuple[Problem, ...]  # empty if nothing can be swept for it
    name: str = ""  # tells apart the lines that have no problems

    @classmethod
    def of(cls, op: Op, problem: Problem) -> Line:
        """The line that holds this problem, with the other parts of its row."""
        return cls(op.name, tuple(op.table.parts(problem)))

    @property
    def is_heading(self) -> bool:
        return not self.op

    @property
    def parts(self) -> list[Line]:
        """The lines that it unfolds into, if it has several problems."""
        return [Line(self.op, (each,)) for each in self.problems] if len(self.problems) > 1 else []
