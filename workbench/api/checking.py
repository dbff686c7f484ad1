"""`check`: what in a tuned table, or among Triton configs, would hurt in production."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.errors import UserError
from engine.core.events import Finding
from engine.core.garbage import uncollected
from engine.core.limits import COUNT, ERR_RATIO
from engine.core.model import Problem, Target
from engine.ops import load_op
from engine.ops.base import Op
from engine.ops.triton_files import is_config
from engine.workflows.check import check_file
from engine.workflows.check_configs import check_configs
from engine.workflows.find_gpu import amd_gpu_here
from workbench.api.arguments import (
    Input,
    PathLike,
    as_input,
    as_path,
    as_text,
    optional_number,
    several,
    shared_options,
)
from workbench.api.columns import Columns, text
from workbench.api.errors import api_errors, log, warn
from workbench.api.frames import NAME, as_files, by_op, is_ours, tidy
from workbench.api.winners import winners


def check(
    table: Input,
    *,
    op: str | None = None,
    dtype: str | None = None,
    gpu: str | None = None,
    arch: str | None = None,
    cu_num: int | None = None,
    beside: PathLike | Sequence[PathLike] = (),
    err_ratio: float | None = None,
    sample: int | None = None,
    aiter: PathLike | None = None,
    ck: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each finding in a tuned table, or in a file or folder of Triton configs. A sound table gives none.

    For a DataFrame, `row` has the label of the row at fault. Of a sweep's results, each problem's winner is checked.
    `beside` names tables that AITER merges it with. `sample` limits how many Triton configs are compiled and emulated.
    """
    with api_errors():
        given, options = as_input("table", table), shared_options(op, gpu, arch, cu_num, aiter, ck)
        others = [as_path("beside", each) for each in several(beside)]
        limit, most = optional_number("err_ratio", err_ratio, ERR_RATIO), optional_number("sample", sample, COUNT)
        configs = isinstance(given, Path) and is_config(given)
        if configs and (others or limit is not None):
            raise UserError("beside and err_ratio are for tuned tables, and not for Triton configs")
        if not configs and most is not None:
            raise UserError("sample is for Triton configs: every row of a table is checked")
        tree = open_tree(options.aiter, options.ck, log.info)
        if isinstance(given, Path) and configs:
            checked = check_configs(given, tree, op, options.target, as_text("dtype", dtype) or None, most, log.info)
            warn(*checked.notes)
            files = text([str(file) for file, _ in checked.findings])
            return _frame({"file": files}, [each for _, each in checked.findings])
        target = options.target or amd_gpu_here()

        def findings(path: Path, op: str | None) -> Sequence[Finding]:
            with uncollected():
                checked = check_file(path, tree, target, others, limit, load_op(op).table.aiter if op else None)
            warn(*(note.replace(str(path), str(given) if path is given else NAME) for note in checked.notes))
            return checked.findings

        if isinstance(given, Path):
            found = findings(given, op)
            return _frame({"file": text([str(given)] * len(found))}, found)
        labels: list[object] = []
        every: list[Finding] = []
        for name, rows in _tables(tidy(given), op, tree):
            with as_files({NAME: rows}) as (path,):
                found = findings(path, name)
            index = [None, *rows.index]  # the header is line 1
            labels += [index[each.line - 1] if 0 < each.line <= len(index) else None for each in found]
            every += found
        return _frame({"row": pd.Series(labels, dtype=object).convert_dtypes().array}, every)


def _frame(where: Columns, findings: Sequence[Finding]) -> pd.DataFrame:
    columns = {"line": np.array([each.line for each in findings], dtype=int)}
    columns |= {"rule": text([each.rule for each in findings]), "message": text([each.message for each in findings])}
    return pd.DataFrame(where | columns)


def _tables(frame: pd.DataFrame, op: str | None, tree: AiterTree) -> list[tuple[str | None, pd.DataFrame]]:
    """The frame as tuned tables, each with its op if that is known."""
    if not is_ours(frame):
        return [(op, frame)]
    if not {"kernelId", "kernelName", "gfx", "cu_num"} <= {*frame} and len(frame):
        raise UserError(f"{NAME} is no table: check takes a tuned table, or all the columns of sweep or rank")
    if not (wanted := {name: rows for name, rows in by_op(frame) if op in (None, name)}):
        raise UserError(f"{NAME}: has no results{f' of {op}' if op else ''} to check")
    return [(name, _as_table(rows, load_op(name), tree)) for name, rows in wanted.items()]


def _as_table(rows: pd.DataFrame, op: Op, tree: AiterTree) -> pd.DataFrame:
    """The winners among results, under the header of the op's table in this AITER."""
    best = winners(rows, op)
    best = best[best["sound"].to_numpy()]
    targets = [Target(str(gfx), int(cu_num)) for gfx, cu_num in zip(best["gfx"], best["cu_num"], strict=True)]
    advice = f"{NAME}: to check results of {op.name}, export their session, and check the files"
    if not op.table.aiter or not all(target.amd for target in targets):
        raise UserError(advice)
    sizes = best[list(op.sizes)].astype(int).to_dict("records") if {*op.sizes} <= {*best} else []
    problems = (Problem.of(str(dtype), **own) for dtype, own in zip(best["dtype"], sizes, strict=False))
    keys = pd.DataFrame(list(map(op.schema.cells, problems, targets)), best.index[: len(sizes)])
    speeds = {name: best[name].where(~best["estimated"]) if name in best else None for name in ("us", "tflops", "bw")}
    table = best.assign(**speeds, errRatio=best.get("errRatio", 0.0), **{name: keys[name].array for name in keys})
    header = op.reader_of(tree, targets[0] if targets else op.default_target).dialect.header
    if len(table) and not {*header} <= {*table}:
        raise UserError(advice)
    return table.reindex(columns=header)
