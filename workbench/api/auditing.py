"""`audit`: a deployment's problems, and what AITER runs for each."""

from collections.abc import Sequence

import pandas as pd

from engine.audit.summary import shared_problem
from engine.compiler.aiter_tree import open_tree
from engine.core.garbage import uncollected
from engine.core.limits import RANKS
from engine.shapes.workload import read_workload
from engine.workflows.audit import Audit, audit_workload
from engine.workflows.find_gpu import amd_gpu_here
from workbench.api.arguments import Input, PathLike, as_inputs, as_number, as_text, shared_options
from workbench.api.columns import floats, problem_columns, text, whole_numbers
from workbench.api.errors import api_errors, log, warn
from workbench.api.frames import gpu_of
from workbench.api.shapes import listings, tell

_SOURCES = {"estimate": "estimated"}  # as in every other frame


def audit(
    files: Input | Sequence[Input],
    *,
    op: str | None = None,
    dtype: str | None = None,
    gpu: str | None = None,
    arch: str | None = None,
    cu_num: int | None = None,
    tp: int = 1,
    ep: int = 1,
    aiter: PathLike | None = None,
    ck: PathLike | None = None,
) -> pd.DataFrame:
    """What AITER runs for a deployment: a row for each problem, with its `state`, and a MoE layer as one.

    `files` are server logs, traces, models, or lists of shapes. `op` and `dtype` are for shapes that name none, and
    `tp` and `ep` for models. The GPU is the one named here, else the files', else this machine's.
    """
    with api_errors(), uncollected():
        inputs, options = as_inputs("files", files), shared_options(op, gpu, arch, cu_num, aiter, ck)
        target, ranks = options.target or gpu_of(inputs), (as_number("tp", tp, RANKS), as_number("ep", ep, RANKS))
        with listings(inputs) as sources:
            workload = read_workload(sources, op, as_text("dtype", dtype) or None, target, *ranks)
            tell(workload.notices)
            tree = open_tree(options.aiter, options.ck, log.info)
            found = audit_workload(workload, tree, target or workload.target or amd_gpu_here())
        warn(*found.notes)
        return _frame(found)


def _frame(found: Audit) -> pd.DataFrame:
    audited, entries = found.audited, [each.entry for each in found.audited]
    columns = problem_columns([each.op for each in entries], found.target, list(map(shared_problem, entries)))
    columns |= {
        "layer": text([each.layer for each in entries]),
        "calls": whole_numbers([each.calls for each in entries]),
        "state": text([each.state for each in audited]),
        "kernel": text([each.kernel for each in audited]),
        "us": floats([each.us for each in audited]),
        "source": text([_SOURCES.get(each.source, each.source) for each in audited]),
        "share": floats([each.share for each in audited]),
        "reason": text([each.reason for each in audited]),
    }
    return pd.DataFrame(columns, copy=False)
