"""Auditing a workload where it will be tuned: for the GPU there, against the AITER there."""

from collections.abc import Sequence

from engine.audit import audit
from engine.audit.summary import disagreement
from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.events import WorkloadAudited
from engine.core.model import Target
from engine.core.workload import Workload
from engine.devices import detect
from engine.ops import load_op
from engine.tables.registry import named_tables, shipped_tables

_ON_ANY_GPU = "bf16"


def audit_here(workload: Workload, options: Options, gpus: Sequence[Target], report: kit.Report) -> WorkloadAudited:
    """The target is the one asked for, else this machine's GPU, else the one that the workload names."""
    device, target, *_ = detect.choose(load_op(_ON_ANY_GPU), options, gpus)
    named, notices = workload.target, []
    if device == "emulator" and not options.target:
        if not (named and named.amd):
            raise UserError(f"{workload.name}: names no AMD GPU, and none is in use: pass --gpu, such as --gpu MI300X")
        target = named
    elif named and (named.gfx, named.cu_num) != (target.gfx, target.cu_num):
        why = "as you asked" if options.target else "the GPU that is here"
        notices.append(f"The input is from {named}, but the target is {target}, {why}.")
    if options.space == "wide" and device != "gpu":
        raise UserError(detect.WIDE_NEEDS_A_GPU)
    tree = open_tree(options.aiter, options.ck, report)
    if tree.origin == "kit":
        notices.append(f"This is for the kit's {tree.label}. For the AITER that you deploy, pass --aiter DIR.")
    audited = audit(workload, tree, target)
    notices += filter(None, [disagreement(audited)])
    ops = dict.fromkeys(each.entry.op for each in audited if each.state != "unsupported")
    shipped = {op: _shipped(op, tree) for op in ops}
    return WorkloadAudited(workload, audited, target, device, tree.version, tuple(notices), shipped)


def _shipped(op: str, tree: AiterTree) -> dict[str, str]:
    kind = load_op(op).table.aiter
    if kind and named_tables(kind):
        cause = f"{kind.variable} is set, and a bundle, which is made from AITER's shipped tables, would drop its rows"
        raise UserError(f"{cause}: unset it, or add to that table with sweep -o")
    paths = shipped_tables(tree.configs, kind) if kind else []
    return {str(path.relative_to(tree.configs)): path.read_bytes().decode("latin-1") for path in paths}
