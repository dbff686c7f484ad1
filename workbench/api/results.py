"""A sweep's results as a DataFrame, and reading them from a session."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from engine.core.errors import UserError
from engine.core.events import Started
from engine.core.garbage import uncollected
from engine.core.limits import COUNT
from engine.core.model import Problem, Result, Setup, Status
from engine.core.trust import PROFILER, TIMER
from engine.ops.base import Op
from engine.session.leaderboard import Leaderboard
from engine.session.store import read_boards
from engine.tables.public_op import source_of
from engine.workflows.timings import served_result
from workbench.api.arguments import PathLike, as_path, optional_number
from workbench.api.columns import candidate_rows, floats, stacked, text
from workbench.api.errors import api_errors

_WORDS = {status: status.value for status in Status}


def read_session(path: PathLike, *, setup: int | None = None) -> pd.DataFrame:
    """Every result of a session, a row for each candidate of each problem. A sweep may still be writing it.

    Each op's latest measured setup is read, and an estimated one only where it has none. `setup` chooses another, by
    the number that `ck-workbench setups` prints.
    """
    with api_errors(), uncollected():
        boards = read_boards(as_path("path", path), optional_number("setup", setup, COUNT))
        if not boards:
            raise UserError(f"{path}: the session has no results")
        frame = stacked([results_frame(board, board.plans) for board in boards.values()])
        del boards  # or the collector would first look through all of them
        return frame


def results_frame(board: Leaderboard, problems: Iterable[Problem]) -> pd.DataFrame:
    """These problems' results, each problem's fastest first."""
    op, setup, found = board.op, board.setup, {each: board.results(each) for each in problems}
    results = [result for each in found.values() for result in each.values()]
    of_problem = np.repeat(np.arange(len(found)), np.array([len(each) for each in found.values()], dtype=int))
    identities = np.fromiter(map(id, results), int, len(results))

    def field(name: str) -> list[Any]:
        return list(map(attrgetter(name), results))

    def marked(some: Iterable[Result | None]) -> Any:
        return np.isin(identities, list(map(id, some)))

    statuses = text(list(map(_WORDS.__getitem__, field("status"))))
    us = np.where(statuses == Status.OK.value, floats(field("us")), np.nan)
    operations, traffic = np.array(list(map(op.work, found)), dtype=float).reshape(-1, 2)[of_problem].T
    listed = {problem: [result.candidate for result in each.values()] for problem, each in found.items()}
    columns = candidate_rows(op, setup.target, board.dialect or op.table.latest, listed) | {
        "status": statuses,
        "us": us,
        "source": text([source_of(op.table, each) for each in results]),
        "chosen": marked(served_result(board, each) for each in found),
        "baseline": marked(map(board.baseline, found)),
        "left_out": np.array([board.row(each).left_out for each in found], dtype=bool)[of_problem],
        "spread_us": floats(field("spread_us")),
        "samples": np.fromiter(map(len, field("samples")), int, len(results)),
        "timer": text([setup.versions.get(TIMER, PROFILER) * (setup.device == "gpu")] * len(results)),
        "tflops": operations / us / 1e6,
        "bw": traffic / us / 1e3,
        "errRatio": floats(field("err_ratio")),
        "reason": text(field("reason")),
        "fault": text([fault for each in found for fault in board.faults(each)]),
        "verified": text(list(map(board.extent, results))),
    }
    return pd.DataFrame(columns, copy=False).take(np.lexsort((us, of_problem))).reset_index(drop=True)


def no_results(op: Op) -> pd.DataFrame:
    """The columns of this op's results, with no rows."""
    return results_frame(Leaderboard(Started(Setup(op.name, op.default_target, "emulator", "", 0, {}), True, {})), ())
