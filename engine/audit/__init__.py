"""What the AITER in use runs for each entry of a workload, and for how long. It needs no compiler and no GPU."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from engine.audit.csv_tables import audit_in_tables
from engine.audit.times import untuned_us, weight
from engine.audit.triton_configs import audit_in_configs
from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.model import Target
from engine.core.workload import Audited, Entry, Workload
from engine.ops import load_op
from engine.ops.base import Op
from engine.ops.triton.op import TritonOp


def audit(workload: Workload, tree: AiterTree, target: Target) -> tuple[Audited, ...]:
    """Each entry's state on this GPU, in the workload's order. A trace's times count only for the card it is from."""
    by_op: dict[str, list[Entry]] = defaultdict(list)
    found: dict[Entry, Audited] = {}
    for entry in workload.entries:
        if entry.unsupported:
            found[entry] = Audited(entry, "unsupported", reason=entry.unsupported)
        else:
            by_op[entry.op].append(entry)
    for name, entries in by_op.items():
        op = load_op(name)
        found |= {each.entry: _if_tunable(op, tree, target, each) for each in _audit_op(op, entries, tree, target)}
    card = workload.target or target
    traced = (card.gfx, card.cu_num) == (target.gfx, target.cu_num)
    audited = [found[entry] for entry in workload.entries]
    audited = [
        replace(each, us=each.entry.traced_us, source="trace") if traced and each.entry.traced_us else each
        for each in audited
    ]
    total = sum(map(weight, audited))
    return tuple(replace(each, share=weight(each) / total) if each.us and total else each for each in audited)


def _audit_op(op: Op, entries: Sequence[Entry], tree: AiterTree, target: Target) -> Sequence[Audited]:
    try:
        op.require_target(target)
        if op.table.aiter:
            return audit_in_tables(op, entries, tree, target)
        if isinstance(op, TritonOp):
            return audit_in_configs(op, entries, tree, target)
    except UserError as error:  # this AITER or this GPU lacks the op, which says nothing of the others
        return [Audited(entry, "unsupported", reason=str(error)) for entry in entries]
    times = (untuned_us(op, target, entry) for entry in entries)
    return [
        Audited(entry, "untuned", us=us, source="estimate", reason="AITER has no table for this op")
        for entry, us in zip(entries, times, strict=True)
    ]


def _if_tunable(op: Op, tree: AiterTree, target: Target, found: Audited) -> Audited:
    """An entry is not called untuned if a sweep could do nothing for it."""
    dtype = found.entry.problems[0].dtype
    why = found.state == "untuned" and (op.dtype_error(dtype, target) or op.lacking_in(tree, dtype))
    return replace(found, state="unsupported", reason=why) if why else found
