"""The candidate that stands for AITER's public op, where that runs a kernel which is not built here.

Its identity says which kernel AITER's tables give each size that it is timed at. So a time is never taken for that of
another kernel, after the user's table has changed.
"""

import re
from collections.abc import Sequence

from engine.compiler.cache import digest
from engine.core.model import Candidate, Instance, Problem, Result
from engine.tables.format import TableFormat
from engine.tables.lookup import Lookup, Run

PRO_RATA = "pro rata"


def runs_at(lookup: Lookup, size: Problem) -> list[Run]:
    """What AITER runs for each part of the size's row."""
    return [lookup.find(part) for part in lookup.reader.form.parts(size)]


def is_foreign(runs: Sequence[Run]) -> bool:
    """Whether AITER runs a kernel here that only its own op can time."""
    return not any(run.fails for run in runs) and not all(run.candidate for run in runs)


def kernel_mark(runs: Sequence[Run]) -> str:
    """A word that is equal for sizes to which AITER's tables give the same kernels."""
    return digest([run.row.choice[:4] if run.row else run.launch[:2] for run in runs])[:12]


def public_op(function: str, sizes: Sequence[Sequence[Run]]) -> Candidate:
    """The candidate that calls this function of AITER's at these sizes. It is named after the kernel at the first."""
    launch = next(run.launch for run in sizes[0] if not run.candidate)
    timed = tuple(_word(runs[0].problem, runs) for runs in sizes)
    backend, name = (re.sub(r"[^\w.+-]+", "_", each, flags=re.ASCII) for each in launch[:2])
    params = {"vendor": f"aiter.{function}", "libtype": "aiter", "runs": backend[:100], "timed": timed}
    return Candidate(Instance(params, None, name or backend))


def stands_for(candidate: Candidate, size: Problem, runs: Sequence[Run]) -> bool:
    """Whether the candidate's time at `size` is that of the kernels in `runs`."""
    return candidate.instance.is_public_op and _word(size, runs) in candidate.instance.params.get("timed", ())


def is_pro_rata(form: TableFormat, result: Result | None) -> bool:
    """Whether its time is only a fixed share of one measurement of all the parts of a row."""
    return bool(result and result.candidate.instance.is_public_op and result.us and len(form.parts(result.problem)) > 1)


def source_of(form: TableFormat, result: Result) -> str:
    """Where its time comes from, for a column named `source`."""
    return PRO_RATA if is_pro_rata(form, result) else result.source


def pro_rata_mark(form: TableFormat, result: Result | None) -> str:
    """The words to put after its time or its name; empty unless it is such a share."""
    return f", {PRO_RATA}" * is_pro_rata(form, result)


def _word(size: Problem, runs: Sequence[Run]) -> str:
    shape = (str(count) for name, count in size.sizes if name != "stage")
    return f"{'x'.join(shape)}-{kernel_mark(runs)}"
