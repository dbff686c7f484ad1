"""Boards built from records, for the tests of what is exported."""

import csv
from dataclasses import replace

from engine.core.commands import ExportOptions
from engine.core.events import Planned, Recorded, Started
from engine.core.model import Candidate, Check, Estimate, Plan, Problem, Result, Setup, Status, Target
from engine.export import writers
from engine.ops.a8w8.spec import OP
from engine.session.leaderboard import Leaderboard
from engine.tables.a8w8 import default_id
from engine.tables.tuned_csv import HEADER

SLOW = 999.0
MI300X = Target("gfx942", 304, "MI300X")


def gemm(m, dtype="int8", n=1280, k=8192):
    return Problem.of(dtype, M=m, N=n, K=k)


def board_of(
    timings,
    instances=(),
    *,
    device="gpu",
    target=MI300X,
    dialect=HEADER,
    checked=True,
    raced=True,
    shipped=(),
    settings=None,
):
    """`timings` maps each problem to {candidate: µs or a failing status}. An id or (id, splitK) names a candidate.

    If `raced`, AITER's default kernels took part too, and lost.
    """
    by_id = {instance.kernel_id: instance for instance in instances}
    rules = replace(OP.table.dialect_of(dialect.split(",")), required=())
    board = Leaderboard(
        Started(Setup("a8w8", target, device, dialect, 0.05, {}), True, settings or {}, rules, tuple(instances))
    )
    estimates = tuple(Estimate(Candidate(instance), SLOW) for instance in instances)
    board.apply(Planned(tuple(Plan(problem, estimates, shipped=tuple(shipped)) for problem in timings)))
    for problem, outcomes in timings.items():
        m, n, k = problem.shape
        passed = any(key is not None and not isinstance(us, Status) for key, us in outcomes.items())
        defaults = (
            dict.fromkeys((default_id(each, n, k) for each in (m, m // 2 + 1)), SLOW) if passed and 76 in by_id else {}
        )
        outcomes = {**defaults, **outcomes} if raced and passed and device == "gpu" else outcomes
        for key, outcome in outcomes.items():
            kernel_id, split_k = key if isinstance(key, tuple) else (key, 0)
            result = Result(problem, Candidate(by_id[kernel_id], split_k), Status.OK, board.setup.source)
            if isinstance(outcome, Status):
                result = replace(result, status=outcome, reason="it failed")
            else:
                checks = tuple(Check(case, Status.OK) for case in board.unchecked(result) if checked)
                result = replace(result, us=outcome, err_ratio=0.0, checks=checks)
            board.apply(Recorded((result,)))
    return board


def export(board, path, allow_estimates=False, **export_options):
    return writers.export(board, list(board.plans), path, allow_estimates, ExportOptions(**export_options))


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))
