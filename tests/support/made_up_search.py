"""A made-up wide search of a Triton op: plans that grow in rounds, with large sparse ids, on an invented GPU."""

import math
import random
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.core.events import Planned, Recorded, Started
from engine.core.model import Candidate, Check, Estimate, Instance, Plan, Problem, Result, Status
from engine.insight.parameters import PLAIN
from engine.ops import load_op
from engine.session.leaderboard import Leaderboard
from engine.session.store import Session
from tests.support.made_up import GPU

WIDE = replace(GPU, op="a8w8-triton", table_layout="buckets")
STARTED = Started(WIDE, True, {"space": "wide", "budget_s": 0.0})
SPACE: dict[str, Sequence[Any]] = {
    "BLOCK_SIZE_M": (16, 32, 64, 128, 256),
    "BLOCK_SIZE_N": (16, 32, 64, 128, 256),
    "BLOCK_SIZE_K": (64, 128, 256, 512),
    "GROUP_SIZE_M": (4, 1, 16),
    "num_warps": (4, 1, 2, 8),
    "num_stages": (2, 1, 3),
    "NUM_KSPLIT": (1, 2, 4, 8, 16),
    "cache_modifier": (None, ".cg"),
    "waves_per_eu": (2, 1, 4),
    "matrix_instr_nonkdim": (16, 32),
}
_ROUND = 20  # candidates


def config(**values: Any) -> Candidate:
    """A point of the space. A parameter that is not named takes its first value."""
    values, number = {name: values.get(name, options[0]) for name, options in SPACE.items()}, 0
    for name, options in SPACE.items():
        number = number * len(options) + options.index(values[name])
    params = {name: value for name, value in values.items() if (name, value) not in PLAIN.items()}
    return Candidate(Instance(params, 100_000 + 13 * number, f"made_up_{number}"))


def timed(problem: Problem, candidate: Candidate, us: float, found_s: float | None = None) -> Result:
    """A measurement that has passed every check."""
    checks = tuple(Check(case, Status.OK) for case in load_op(WIDE.op).production_cases(problem, candidate, True))
    result = Result(problem, candidate, Status.OK, "measured", us, us / 100, 0.0, checks=checks, found_s=found_s)
    return replace(result, samples=array("f", [us]) * 21)


def board_with(results: Sequence[Result], baseline: Candidate | None = None, started: Started = STARTED) -> Leaderboard:
    board = Leaderboard(started)
    estimates = tuple(Estimate(each.candidate, 1.0) for each in results)
    board.apply(Planned((Plan(results[0].problem, estimates, baseline),)))
    board.apply(Recorded(tuple(results)))
    return board


def search(problems: Sequence[Problem], candidates: int, each_s: float = 0.02) -> Iterator[Planned | Recorded]:
    """The records that follow `STARTED`. Each round changes the best configs so far in a parameter or two."""
    chance, now, op = random.Random(0), 2.0, load_op(WIDE.op)
    baseline = config(BLOCK_SIZE_M=64, BLOCK_SIZE_N=128, BLOCK_SIZE_K=128)
    known: dict[Problem, dict[Candidate, float]] = {problem: {} for problem in problems}
    for size in range(_ROUND, candidates + 1, _ROUND):
        for at, (problem, times) in enumerate(known.items()):
            winners = [
                min(known[near], key=known[near].__getitem__)
                for near in problems[max(0, at - 1) : at + 2]
                if known[near]
            ]
            new = dict.fromkeys(each for each in (baseline, *winners) if each not in times)
            parents = sorted(times, key=times.__getitem__)[:6]
            while len(times) + len(new) < size:
                start = chance.choice(parents).instance.params if parents else {}
                changed = chance.sample(list(SPACE), chance.randint(1, 3)) if parents else SPACE
                if (
                    child := config(**{**start, **{name: chance.choice(SPACE[name]) for name in changed}})
                ) not in times:
                    new[child] = None
            times |= {each: _latency(problem, each.instance.params) * chance.gauss(1, 0.008) for each in new}
            estimates = (Estimate(each, 1.1 * min(us, 1e4)) for each, us in times.items())
            plan = Plan(problem, tuple(sorted(estimates, key=lambda each: each.us)), baseline, search="growing")
            yield Planned((replace(plan, search="ended") if size + _ROUND > candidates else plan,))
            if size == _ROUND and (vendor := op.vendor_baseline(problem)):
                yield Recorded((replace(timed(problem, vendor, 0.8 * times[baseline], now), checks=()),))
            for each in new:
                now += chance.expovariate(1 / each_s)
                result = timed(problem, each, times[each], now)
                if math.isinf(times[each]):
                    result = Result(problem, each, Status.UNSUPPORTED, "measured", reason="out of LDS", found_s=now)
                elif each != baseline and chance.random() < 0.015:
                    result = Result(problem, each, Status.WRONG, "measured", reason="made up", found_s=now)
                yield Recorded((result,))


def write_search(path: Path, problems: Sequence[Problem], candidates: int) -> None:
    with closing(Session(path)) as session:
        session.append(STARTED)
        for record in search(problems, candidates):
            session.append(record)
        session.commit()


def _latency(problem: Problem, params: Mapping[str, Any]) -> float:
    (m, n, k), (down, across, deep) = problem.shape, (params[f"BLOCK_SIZE_{axis}"] for axis in "MNK")
    splits, stages = params.get("NUM_KSPLIT", 1), params["num_stages"]
    if (down + across) * deep * max(1, stages - 1) > 128 * 1024:
        return math.inf
    rounds = math.ceil(math.ceil(m / down) * math.ceil(n / across) * splits / WIDE.target.cu_num)
    step = 0.12 / stages**0.5 + deep * ((down + across) / 9e4 + down * across / 9e6)
    warps = 1 + 0.06 * abs(math.log2(params["num_warps"] * 1024 / max(1024, min(8192, down * across))))
    cached = (0.95 if m <= 2 * down else 1.1) if "cache_modifier" in params else 1
    return float(
        3 + rounds * math.ceil(k / deep / splits) * step * warps * cached + (splits > 1) * (1.5 + m * n * splits / 1e6)
    )
