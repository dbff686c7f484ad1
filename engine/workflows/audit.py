"""Auditing a workload: settling its GPU, and asking what AITER runs for it."""

from dataclasses import dataclass

from engine.audit import audit
from engine.audit.summary import disagreement
from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import MissingOption
from engine.core.model import Target
from engine.core.workload import Audited, Workload
from engine.ops import load_op
from engine.tables.registry import named_tables
from engine.workflows.check import kit_note


@dataclass(frozen=True)
class Audit:
    """A workload, with what one AITER does with it on one GPU."""

    workload: Workload
    target: Target
    audited: tuple[Audited, ...]
    notes: tuple[str, ...]  # on which AITER and which tables these are

    @property
    def needs_tuning(self) -> bool:
        return any(each.state in ("untuned", "broken") for each in self.audited)


def audit_workload(workload: Workload, tree: AiterTree, target: Target | None = None) -> Audit:
    """Audit it for the GPU that the user has chosen, else for the one that it names; with neither, `MissingOption`."""
    if not (target := target or workload.target):
        cause = f"{workload.name}: names no GPU, and AITER's tables differ by GPU"
        raise MissingOption(cause, "gpu", "pass --gpu, such as --gpu MI300X or --gpu MI355X")
    ops = dict.fromkeys(entry.op for entry in workload.entries if not entry.unsupported)
    kinds = filter(None, (load_op(name).table.aiter for name in ops))
    audited = audit(workload, tree, target)
    notes = [kit_note(tree)] * (tree.origin == "kit")
    if variables := [kind.variable for kind in kinds if named_tables(kind)]:
        notes.append(f"In place of the shipped tables, AITER reads those of {', '.join(variables)}.")
    elif warning := disagreement(audited):
        notes.append(warning)
    return Audit(workload, target, audited, tuple(notes))
