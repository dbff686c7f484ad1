"""Auditing a workload where it will be tuned: for the GPU there, against the AITER there."""

from collections.abc import Sequence
from dataclasses import replace

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.commands import Options
from engine.core.events import WorkloadAudited
from engine.core.model import Target
from engine.core.workload import Audited, Workload
from engine.devices import detect
from engine.ops import load_op
from engine.tables.registry import shipped_tables

_ON_ANY_GPU = "bf16"


def audit_here(workload: Workload, options: Options, gpus: Sequence[Target], report: kit.Report) -> WorkloadAudited:
    """The target is the one asked for, else this machine's GPU, else the one that the workload names."""
    device, target, *_ = detect.choose(load_op(_ON_ANY_GPU), options, gpus)
    named, notices = workload.target, []
    if device == "emulator" and not options.target:
        if named and named.amd:
            target = named
        else:
            notices.append(f"The input names no AMD GPU and none is in use, so the target is {target}. --gpu sets it.")
    elif named and (named.gfx, named.cu_num) != (target.gfx, target.cu_num):
        why = "as you asked" if options.target else "the GPU that is here"
        notices.append(f"The input is from {named}, but the target is {target}, {why}.")
    tree = open_tree(options.aiter, options.ck, report)
    audited = tuple(
        _runnable(Audited(each, "unsupported" if each.unsupported else "untuned"), target) for each in workload.entries
    )
    ops = dict.fromkeys(each.entry.op for each in audited if each.state != "unsupported")
    shipped = {op: _shipped(op, tree) for op in ops}
    return WorkloadAudited(workload, audited, target, device, tree.version, tuple(notices), shipped)


def _runnable(audited: Audited, target: Target) -> Audited:
    if audited.state == "unsupported" or load_op(audited.entry.op).runs_on(target):
        return audited
    return replace(audited, state="unsupported", reason=f"{audited.entry.op} does not run on {target}")


def _shipped(op: str, tree: AiterTree) -> dict[str, str]:
    kind = load_op(op).table.aiter
    paths = shipped_tables(tree.configs, kind) if kind else []
    return {str(path.relative_to(tree.configs)): path.read_bytes().decode("latin-1") for path in paths}
