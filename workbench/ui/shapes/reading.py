"""Reading and auditing a workload. All of it runs in the background."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engine.compiler.aiter_tree import open_tree
from engine.compiler.kit import Report
from engine.core.errors import MissingOption, UserError
from engine.core.model import Target
from engine.core.workload import Workload
from workbench.ui.shapes.shape_list import brief
from workbench.ui.shapes.workload_list import Basis, Origin, WorkloadList

_OTHER = "Calls that name no {0} are read as {1}. For another {0}, choose Shapes > Clear, select it and open again."
_LISTS = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Reader:
    """Reads with the window's choices, as they were when the reading was asked for."""

    basis: Basis
    gpu_is_fixed: bool  # else the files may choose it
    op: str  # this and `dtype` are for the calls that name none
    dtype: str
    report: Report

    def read(self, origin: Origin) -> WorkloadList | None:
        """None if the files are plain lists of one op's shapes."""
        are_lists = all(path.suffix.lower() in _LISTS for path in origin.paths)
        try:
            workload = self._read(origin)
        except UserError:
            if are_lists:
                return None  # reading them as plain shapes gives the better error
            raise
        kinds = {(entry.op, bool(entry.layer or entry.unsupported)) for entry in workload.entries}
        if len(kinds) == 1 and not kinds.pop()[1]:
            return None
        target = None if self.gpu_is_fixed else workload.target
        made = replace(self, basis=self.basis._replace(target=target or self.basis.target)).audit(workload, origin)
        made.notices, made.as_read = made.remarks, not origin.text
        return made

    def audit(self, workload: Workload, origin: Origin) -> WorkloadList:
        from engine.workflows.audit import audit_workload  # not needed at start-up

        tree = open_tree(self.basis.aiter, self.basis.ck, self.report)
        found = audit_workload(workload, tree, self.basis.target)
        made = WorkloadList(workload, found.audited, self.basis, origin)
        made.remarks = [*(brief(notice, origin.paths) for notice in workload.notices), *found.notes]
        return made

    def _read(self, origin: Origin) -> Workload:
        """What the files leave open is taken from the selectors, and a notice says so."""
        from engine.shapes.workload import parse_workload, read_workload

        target: Target | None = self.basis.target if self.gpu_is_fixed or origin.is_model else None
        op = dtype = None
        notices: list[str] = []
        while True:
            try:
                if origin.text:
                    workload = parse_workload(origin.text, op, dtype, target)
                else:
                    workload = read_workload(origin.paths, op, dtype, target, origin.tp, origin.ep)
                if dtype or not any(entry.unsupported.endswith("pass --dtype") for entry in workload.entries):
                    return replace(workload, notices=(*workload.notices, *notices))
                dtype = self.dtype
                notices.append(_OTHER.format("dtype", dtype))
            except MissingOption as error:
                if error.wanted == "gpu" and target is None:
                    target = self.basis.target
                elif error.wanted == "dtype" and dtype is None:
                    dtype = self.dtype
                    notices.append(_OTHER.format("dtype", dtype))
                elif error.wanted == "op" and op is None and not _is_one_table(origin):
                    op = self.op
                    notices.append(_OTHER.format("op", op))
                else:
                    raise


def origin_of(paths: Sequence[Path]) -> Origin:
    from engine.shapes.models import is_model

    return Origin(paths, any(map(is_model, paths)))


def _is_one_table(origin: Origin) -> bool:
    return len(origin.paths) == 1 and origin.paths[0].suffix.lower() == ".csv"
