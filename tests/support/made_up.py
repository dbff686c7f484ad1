"""Made-up plans, results and sessions, for exercising the window with no compiler and no GPU."""

from array import array
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path

from engine.core import events
from engine.core.model import Candidate, Check, Estimate, Instance, Plan, Problem, Result, Setup, Source, Status
from engine.core.targets import amd_targets
from engine.ops import load_op
from engine.session.store import Session

GPU = Setup("a8w8", amd_targets()[0], "gpu", "made-up", 0.05, {})
_TILES = product((16, 32, 64, 128, 256), (32, 64, 128, 256), (64, 128, 256, 512), (3, 4, 5, 1, 2))
INSTANCES = [
    Instance(
        {"MPerBLOCK": m, "NPerBLOCK": n, "KPerBLOCK": k, "LOOP_SCHED": "Intrawave", "PIPELINE_VERSION": version}
        | {"BLOCK_SIZE": 256, "WAVE_TILE_M": 16},
        kernel_id,
        f"made_up_{m}x{n}x{k}_v{version}",
    )
    for kernel_id, (m, n, k, version) in enumerate(_TILES)
]


def make_plan(problem: Problem, latencies: Sequence[float], instances: Sequence[Instance] = INSTANCES) -> Plan:
    """Instance i is expected to take `latencies[i]`, and AITER runs the last of them today."""
    estimates = [Estimate(Candidate(instance), us) for instance, us in zip(instances, latencies, strict=False)]
    return Plan(problem, tuple(sorted(estimates, key=lambda each: each.us)), baseline=estimates[-1].candidate)


def make_result(problem: Problem, candidate: Candidate, us: float, source: Source) -> Result:
    """One that has passed every check."""
    checks = tuple(Check(case, Status.OK) for case in load_op(GPU.op).production_cases(problem, candidate, True))
    if source == "estimated":
        return Result(problem, candidate, Status.OK, source, us, err_ratio=0.0, checks=checks)
    return Result(
        problem, candidate, Status.OK, source, us, us / 50, 0.0, checks=checks, samples=array("f", [us]) * 101
    )


def write_session(
    path: Path, problems: Sequence[Problem], candidates: int, instances: Sequence[Instance] = INSTANCES
) -> None:
    """A measured session with this many results for each problem."""
    with closing(Session(path)) as session:
        table = load_op(GPU.op).table
        session.append(
            events.Started(replace(GPU, table_layout=table.header), True, {}, table.latest, tuple(instances))
        )
        for problem in problems:
            add_problem(session, problem, candidates, instances)
        session.commit()


def add_problem(session: Session, problem: Problem, candidates: int, instances: Sequence[Instance] = INSTANCES) -> None:
    m = problem.shape[0]  # the winner changes with it, and the runner-up is within the tie band
    latencies = [10 + ((at - m // 16 % 12) % candidates) ** 2 / 100 for at in range(candidates)]
    plan = make_plan(problem, latencies, instances)
    results = (make_result(problem, each.candidate, each.us, "measured") for each in plan.estimates)
    session.append(events.Planned((plan,)))
    found = (replace(each, found_s=float(candidates - at)) for at, each in enumerate(results))
    session.append(events.Recorded(tuple(found)))
