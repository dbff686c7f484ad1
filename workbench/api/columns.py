"""The columns that say which problem and which candidate a row is of, and their types."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from engine.core.dialect import Dialect
from engine.core.model import Candidate, Problem, Target
from engine.ops.base import Op

Columns = dict[str, Any]


def text(values: Sequence[str]) -> Any:
    return pd.Series(values, dtype=str).array


def floats(values: Sequence[float | None]) -> Any:
    """None becomes NaN."""
    return np.array(values, dtype=float)


def whole_numbers(values: Sequence[int | None]) -> Any:
    """For a column that may have gaps."""
    return pd.array(values, dtype="Int64")


def problem_columns(ops: Sequence[str], target: Target, problems: Sequence[Problem]) -> Columns:
    """A column for each size that any of the problems has. It has gaps only where their ops differ."""
    sizes, count = [dict(each.sizes) for each in problems], len(problems)
    columns = {"op": text(ops), "gpu": text([target.name] * count), "gfx": text([target.gfx] * count)}
    columns["cu_num"] = np.full(count, target.cu_num)
    for name in dict.fromkeys(name for each in sizes for name in each):
        values = [each.get(name) for each in sizes]
        columns[name] = whole_numbers(values) if None in values else np.array(values, dtype=int)
    return columns | {"dtype": text([each.dtype for each in problems])}


def candidate_rows(op: Op, target: Target, dialect: Dialect, listed: Mapping[Problem, Sequence[Candidate]]) -> Columns:
    """The first columns of a frame with a row for each of each problem's candidates."""
    kinds: dict[object, dict[int, int]] = {}  # a kernel's name depends on the problem's dtype and part, not its sizes
    distinct: list[tuple[Candidate, Problem]] = []
    positions: list[int] = []
    for problem, candidates in listed.items():
        known = kinds.setdefault((problem.dtype, *op.schema.part(problem).values()), {})
        for candidate in candidates:  # by identity, which is several times faster than by value
            if (at := known.get(id(candidate))) is None:
                at = known[id(candidate)] = len(distinct)
                distinct.append((candidate, problem))
            positions.append(at)
    instances = [candidate.instance for candidate, _ in distinct]
    tiles = [(None,) * 3 if each.vendor else op.tile(each)[:3] for each in instances]
    names = [
        each.name if each.vendor else op.table.name_for(each, problem, target, dialect)
        for each, (_, problem) in zip(instances, distinct, strict=True)
    ]
    of_candidates = {
        "instance": text([each.label for each in instances]),
        "libtype": text([each.backend if each.vendor else op.table.libtype(each) for each in instances]),
        "kernelId": whole_numbers([each.kernel_id for each in instances]),
        "splitK": np.array([candidate.split_k for candidate, _ in distinct], dtype=int),
        "kernelName": text(names),
        **{f"tile_{axis}": whole_numbers([tile[at] for tile in tiles]) for at, axis in enumerate("mnk")},
    }
    problems = list(listed) or [Problem.of("", **dict.fromkeys(op.sizes, 0))]  # so that no rows still have the columns
    of_problems = problem_columns([op.name] * len(problems), target, problems)
    by_problem = np.repeat(np.arange(len(listed)), [len(each) for each in listed.values()] or 0)
    by_candidate = np.array(positions, dtype=int)
    columns = {name: column.take(by_problem) for name, column in of_problems.items()}
    return columns | {name: column.take(by_candidate) for name, column in of_candidates.items()}


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The frames of several ops as one, with all their sizes together and still whole numbers."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    if len(frames) == 1:
        return frames[0]
    shared = [name for name in frames[0] if all(name in frame for frame in frames)]
    own = {name: "Int64" for frame in frames for name in frame if name not in shared and frame[name].dtype.kind == "i"}
    whole = pd.concat([frame.astype({n: own[n] for n in own if n in frame}) for frame in frames], ignore_index=True)
    last = list(frames[0].columns[frames[0].columns.get_loc("dtype") :]) if "dtype" in shared else []
    return whole[[*(name for name in whole if name not in last), *last]]
