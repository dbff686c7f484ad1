"""Times each call of the Python API, in CPU seconds of this process, on a usual input and on one ten times that.

    python -m benchmarks.api

A first run also fits an estimator and builds a kernel: run it twice.
"""

import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import made_up_table
from engine.core.events import Planned, Recorded
from engine.core.model import Problem
from engine.core.paths import ASSETS
from engine.session.store import Session, read_board
from tests.support.made_up import write_session
from workbench import api


def _repeated(path: Path, results: int) -> Path:
    """The example's measured results, again and again at other sizes, until there are so many."""
    board = read_board(ASSETS / "sessions/h100-a8w8-triton.ckw")
    each_time = sum(len(board.results(each)) for each in board.plans)
    with closing(Session(path)) as session:
        session.append(board.started)
        for at in range(round(results / each_time)):

            def moved(problem: Problem, more: int = 16 * at) -> Problem:
                return problem.resized(K=dict(problem.sizes)["K"] + more)

            for problem, plan in board.plans.items():
                session.append(Planned((replace(plan, problem=moved(problem)),)))
                for each in board.results(problem).values():
                    checks = (replace(c, case=replace(c.case, problem=moved(c.case.problem))) for c in each.checks)
                    session.append(Recorded((replace(each, problem=moved(problem), checks=tuple(checks)),)))
        session.commit()
    return path


def _calls(folder: Path, scale: int) -> dict[str, Callable[[], object]]:
    """Each label gives the size at a scale of 1."""
    session, sizes = folder / "made-up.ckw", np.random.default_rng(scale).integers(4, 64, (500 * scale, 3))
    write_session(session, [Problem.of("int8", M=1 + at, N=1280, K=8192) for at in range(125 * scale)], 80)
    measured, table = _repeated(folder / "measured.ckw", 10_000 * scale), folder / "table.csv"
    rows, results = pd.read_csv(made_up_table(table, range(5000 * scale))), api.read_session(session)
    shapes = pd.DataFrame(sizes * [37, 128, 256], columns=[*"MNK"])
    return {
        "`read_session`, 10,000 made-up results": lambda: api.read_session(session),
        "`read_session`, 10,000 of the example's results": lambda: api.read_session(measured),
        "`audit`, a frame of 500 shapes": lambda: api.audit(shapes, op="a8w8", gpu="MI300X"),
        "`audit`, a frame of 10,000 results": lambda: api.audit(results),
        "`rank`, all candidates of 500 shapes": lambda: api.rank(shapes),
        "`sweep` of one built instance, 10 shapes": lambda: api.sweep(
            shapes.head(10 * scale), device="emulator", instances=[78], progress=False
        ),
        "`check`, a file of 5,000 rows": lambda: api.check(table),
        "`check`, a frame of 5,000 rows": lambda: api.check(rows),
        "`compare`, two frames of 5,000 rows": lambda: api.compare(rows, rows),
        "`compare`, two frames of 10,000 results": lambda: api.compare(results, results),
        "`compare`, two sessions of 10,000 results": lambda: api.compare(session, session),
    }


def _timed(call: Callable[[], object]) -> str:
    began = time.process_time()
    call()
    return f"{time.process_time() - began:.2f} s"


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        usual, large = (_calls(Path(tempfile.mkdtemp(dir=name)), scale) for scale in (1, 10))
        print("| call, and its usual size | usual | ten times |\n|---|---|---|")
        for label in usual:
            print(f"| {label} | {_timed(usual[label])} | {_timed(large[label])} |", flush=True)


if __name__ == "__main__":
    main()
