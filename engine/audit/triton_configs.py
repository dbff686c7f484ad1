"""Audits the entries of a Triton op, whose configs AITER reads from JSON files."""

from collections.abc import Sequence

from engine.audit.times import estimated_us
from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Target
from engine.core.workload import Audited, Entry, State
from engine.ops.triton.op import TritonOp
from engine.tables.triton_dialect import dialect_in


def audit_in_configs(op: TritonOp, entries: Sequence[Entry], tree: AiterTree, target: Target) -> list[Audited]:
    """An entry is tuned if its N and K have a file with a bucket for its M, and padded if a wider one serves it."""
    dialect = dialect_in(tree, target.gfx, op.family)

    def audited(entry: Entry) -> Audited:
        (problem,) = entry.problems
        name, size, config = dialect.file_name(problem), dialect.size_of(problem), dialect.shipped_config(problem)
        has_file = name != dialect.default and name in (dialect.shipped or {})
        buckets, file = dialect.shipped_for(name), name if has_file else dialect.default
        key, candidate = dialect.key(buckets, size), dialect.candidate_of(config)
        us = estimated_us(op, target, problem, candidate.instance if candidate else None)
        if why := "it has no config for this M" if config is None else dialect.error(config):
            return Audited(entry, "broken", "", us, "estimate", reason=f"{tree.label} raises on {file}, since {why}")
        state: State = "untuned" if not has_file else "tuned" if key == dialect.own_key(buckets, size) else "padded"
        kernel = candidate.instance.name if candidate else ""
        return Audited(entry, state, kernel, us, "estimate", reason=f"{key} of {file}" * (state == "padded"))

    return list(map(audited, entries))
