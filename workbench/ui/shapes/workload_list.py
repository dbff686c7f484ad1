"""A workload with its audit, as plain data that is arranged for the table."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from engine.core.model import Problem, Target
from engine.core.workload import Audited, Entry, Workload
from engine.ops import load_op
from engine.shapes.workload import group_of
from workbench.ui.setup.key import WorkloadChoices
from workbench.ui.shapes.line import Line
from workbench.ui.shapes.shape_list import ShapeList


class Basis(NamedTuple):
    """What an audit depends on beside its workload."""

    target: Target
    aiter: Path | None
    ck: Path | None


@dataclass(frozen=True, eq=False)
class Origin:
    """One opening of some files, or of a session. Its results are kept in a session of their own."""

    paths: Sequence[Path] = ()
    is_model: bool = False  # so that `tp` and `ep` apply
    tp: int = 1
    ep: int = 1
    text: str = ""  # a pasted log, in the place of files


class WorkloadList:
    """Each entry has a line, in the group of its layer and op."""

    def __init__(self, workload: Workload, audited: Sequence[Audited], basis: Basis, origin: Origin) -> None:
        self.workload, self.audited, self.basis, self.origin = workload, tuple(audited), basis, origin
        self.as_read = False  # the user has added and removed nothing
        self.remarks: Sequence[str] = ()  # of the readers and of the audit
        self.notices: Sequence[str] = ()  # those that are still to be shown
        self.audits = {_line(each.entry, at): each for at, each in enumerate(audited)}
        self.layers = {line: group_of(each.entry) for line, each in self.audits.items()}
        self.headings = {line: Line("", (), f"{layer} {line.op}") for line, layer in self.layers.items()}
        sizes = Counter(self.headings.values())
        self.alone = {line for line, heading in self.headings.items() if sizes[heading] == 1}  # these need no heading
        shares: dict[Line, float] = {}
        calls: dict[str, dict[Problem, int | None]] = {}
        for line, each in self.audits.items():
            shares[self.headings[line]] = shares.get(self.headings[line], 0) + (each.share or 0)
            for problem in line.problems:
                calls.setdefault(line.op, {})[problem] = each.entry.calls
        order = {heading: at for at, heading in enumerate(sorted(shares, key=lambda each: -shares[each]))}
        self.lines = sorted(self.audits, key=lambda line: order[self.headings[line]])
        self.places = {line: at for at, line in enumerate(self.lines)}
        self.lists = {name: _shape_list(name, counts) for name, counts in calls.items()}  # by op
        self.ops = sorted({line.op for line in self.lines})
        self.dtypes = sorted({problem.dtype for each in audited for problem in each.entry.problems})
        self.choices = WorkloadChoices(
            origin, workload.name, self.ops, self.dtypes, [e.op for e in self.lists.values()]
        )
        self.shares_are_estimates = any(each.source == "estimate" for each in audited)
        self.states = Counter(each.state for each in audited)
        self.has_calls = any(each.entry.calls is not None for each in audited)
        self.to_sweep = [line for line, each in self.audits.items() if each.state in ("untuned", "broken")]
        self.untuned_share = sum(self.audits[line].share or 0 for line in self.to_sweep)

    def untuned(self, op: str, dtype: str) -> list[Line]:
        """The lines that a sweep takes, of this op and dtype. An empty one stands for all."""
        if not (op or dtype):
            return self.to_sweep
        return [line for line in self.to_sweep if op in ("", line.op) and dtype in ("", line.problems[0].dtype)]

    def line_of(self, audited: Audited) -> Line | None:
        return next((line for line, each in self.audits.items() if each is audited), None)

    def without(self, lines: Container[Line]) -> Workload:
        return replace(self.workload, entries=tuple(a.entry for line, a in self.audits.items() if line not in lines))

    def plus(self, shapes: ShapeList) -> Workload:
        new = (Entry(line.op, line.problems, calls=shapes.calls.get(line.problems[0])) for line in shapes.lines)
        unknown = (entry for entry in new if Line(entry.op, entry.problems) not in self.places)
        return replace(self.workload, entries=(*self.workload.entries, *unknown))


def _line(entry: Entry, at: int) -> Line:
    return Line(entry.op or "unknown", (), str(at)) if entry.unsupported else Line(entry.op, entry.problems)


def _shape_list(name: str, calls: dict[Problem, int | None]) -> ShapeList:
    op = load_op(name)
    made = ShapeList(op, op.dtypes[0])
    made.extend(calls.items())
    return made
