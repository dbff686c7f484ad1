"""The wide search, replayed with no GPU on the times that `benchmarks.exhaustive` recorded on an H200.

    python -m benchmarks.replaying [--held-out]

It prints how near the search comes to the best config of each shape, and after how many candidates: in one sweep of all
the shapes, and for each shape alone. Beside it are the fixed list, and as many random candidates as the search took.
"""

import argparse
import statistics
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.exhaustive import space_of
from benchmarks.shapes import DEVELOPMENT, HELD_OUT
from engine.compiler.aiter_tree import open_tree
from engine.core.commands import Options
from engine.core.events import Planned, Recorded, Started
from engine.core.model import Plan, Problem, Result, Setup, Status, Target
from engine.ops.a8w8_triton.spec import OP
from engine.search.proposer import Proposer
from engine.search.rounds import Rounds
from engine.session.leaderboard import Leaderboard
from engine.tables.triton_dialect import assumed_dialect

H200 = Target("sm_90", 132, "H200")
RECORDING = Path(__file__).parent / "data/h200-a8w8-triton.npz"
_BUILDERS, _SEEDS = 16, 3
_NOISE = 0.005  # added to each time, so that the seeds differ
Times = Mapping[Problem, np.ndarray]


def replay(problems: Sequence[Problem], times: Times, seed: int) -> list[tuple[float, int]]:
    """For each problem, the recorded time of the winner, and the number of candidates that were tried."""
    setup = Setup(OP.name, H200, "gpu", str(assumed_dialect(H200.gfx, OP.family)), Options.err_ratio, {})
    board, random = Leaderboard(Started(setup, bias=False)), np.random.default_rng(seed)
    board.apply(Planned(tuple(Plan(problem, ()) for problem in problems)))
    rounds, proposer = Rounds(board, Options(), _BUILDERS), Proposer(partial(space_of, H200), {})
    rounds.add(problems[at] for at in random.permutation(len(problems)))

    def recorded(result: Result) -> float:
        point = space_of(H200, result.problem).find(result.candidate.instance.params)
        return float("inf") if point is None else float(times[result.problem][point])

    while request := rounds.next_request(is_busy=lambda _: False):
        for plan in rounds.take(request.problem, proposer.propose(request)):
            board.apply(Planned((plan,)))
            for estimate in (each for each in plan.estimates if each.candidate not in board.results(plan.problem)):
                result = Result(plan.problem, estimate.candidate, Status.OK, "measured")
                us = recorded(result) * random.normal(1, _NOISE)
                board.apply(Recorded((Result(plan.problem, estimate.candidate, Status.OK, "measured", us),)))
    return [(recorded(board.contenders(each)[0]), len(board.results(each))) for each in problems]


def _report(name: str, found: Sequence[tuple[float, int]], best: Sequence[float]) -> None:
    losses = [us / least - 1 for (us, _), least in zip(found, best, strict=True)]
    near = f"within 2% on {statistics.fmean(loss <= 0.02 for loss in losses):.0%}"
    slower = f"{statistics.fmean(losses):.1%} slower on average and {max(losses):.1%} at worst"
    print(f"{name}: {near}, {slower}, after {statistics.fmean(count for _, count in found):.0f} candidates")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="the shapes that the search was not developed on")
    problems = HELD_OUT if parser.parse_args().held_out else DEVELOPMENT
    with np.load(RECORDING) as recording:
        times = {problem: recording[str(problem)] for problem in problems}
    best, random = [float(times[each].min()) for each in problems], np.random.default_rng(0)
    together = [found for seed in range(_SEEDS) for found in replay(problems, times, seed)]
    _report("one sweep", together, best * _SEEDS)
    alone = [found for seed in range(_SEEDS) for each in problems for found in replay([each], times, seed)]
    _report("each alone", alone, best * _SEEDS)
    pairs = zip(problems * _SEEDS, together, strict=True)
    _report("at random", [(random.choice(times[p], n, replace=False).min(), n) for p, (_, n) in pairs], best * _SEEDS)
    listed = OP.catalog(open_tree(), H200).instances
    points = {p: [at for each in listed if (at := space_of(H200, p).find(each.params)) is not None] for p in problems}
    _report("the fixed list", [(times[p][points[p]].min(), len(listed)) for p in problems], best)


if __name__ == "__main__":
    main()
