"""`rank`: each shape's candidates by estimate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.core.garbage import uncollected
from engine.core.limits import COUNT
from engine.workflows.rank import Ranking
from workbench.api.arguments import Input, PathLike, as_inputs, as_text, optional_number, several, shared_options
from workbench.api.columns import candidate_rows, floats, stacked, text
from workbench.api.errors import api_errors, log, warn
from workbench.api.frames import gpu_of
from workbench.api.shapes import shapes_by_op


def rank(
    shapes: Input | Sequence[Input],
    *,
    op: str | None = None,
    dtype: str | None = None,
    gpu: str | None = None,
    arch: str | None = None,
    cu_num: int | None = None,
    top: int | None = None,
    split_k: bool = False,
    tiles: str | Sequence[str] = (),
    aiter: PathLike | None = None,
    ck: PathLike | None = None,
) -> pd.DataFrame:
    """Each shape's `top` candidates, or all of them, best estimate first. Nothing is compiled or measured."""
    with api_errors(), uncollected():
        inputs, options = as_inputs("shapes", shapes), shared_options(op, gpu, arch, cu_num, aiter, ck)
        options = replace(
            options,
            target=options.target or gpu_of(inputs),
            top=optional_number("top", top, COUNT),
            split_k=bool(split_k),
            tiles=tuple(as_text("tiles", each) for each in several(tiles)),
        )
        found = shapes_by_op(inputs, op, options.op, as_text("dtype", dtype) or None, options.target)
        return stacked([_frame(Ranking(found[name].problems, replace(options, op=name), log.info)) for name in found])


def _frame(ranking: Ranking) -> pd.DataFrame:
    op, ranked = ranking.op, dict(ranking)
    log.info("%s", ranking.caveat)
    warn(*ranking.refusals())
    listed = {problem: [each.candidate for each in estimates] for problem, estimates in ranked.items()}
    us = floats([each.us for estimates in ranked.values() for each in estimates])
    columns = candidate_rows(op, ranking.target, op.table.latest, listed) | {
        "rank": np.concatenate([np.arange(1, len(each) + 1) for each in ranked.values()]),
        "us": us,
        "source": text(["estimated"] * len(us)),
    }
    return pd.DataFrame(columns, copy=False)
