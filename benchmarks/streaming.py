"""A stand-in for the engine that streams made-up results into the window."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from queue import SimpleQueue
from typing import cast

from engine.audit import audit
from engine.compiler.aiter_tree import open_tree
from engine.core import commands, events
from engine.core.model import Check, Estimate, Instance, Plan, Problem, Result, Status
from engine.core.workload import Workload
from engine.ops import load_op
from engine.ops.ck.op import CkOp
from tests.support import made_up_search
from tests.support.made_up import GPU, make_plan, make_result

_ANY = Problem.of("int8", M=1, N=1, K=1)


def workload_results(workload: Workload) -> int:
    return sum(len(_serving(entry.op, problem)) for entry in workload.entries for problem in entry.problems)


def workload_records(workload: Workload) -> Iterator[events.Record]:
    """Its real audit, and then op after op a made-up result for each of AITER's instances, best first."""
    tree, jitter = open_tree(), random.Random(0)
    yield events.WorkloadAudited(workload, audit(workload, tree, GPU.target), GPU.target, "gpu", tree.version)
    for op in map(load_op, dict.fromkeys(entry.op for entry in workload.entries)):
        yield events.Started(replace(GPU, op=op.name, table_layout=op.table.header), bias=False)
        plans = []
        for problem in (each for entry in workload.entries if entry.op == op.name for each in entry.problems):
            instances = _serving(op.name, problem)
            plans.append(make_plan(problem, [10 + 10 * jitter.expovariate(1) for _ in instances], instances))
        yield events.Planned(tuple(plans), op.name)
        for rank in range(max(len(plan.estimates) for plan in plans)):
            for plan, each in ((plan, plan.estimates[rank]) for plan in plans if rank < len(plan.estimates)):
                checks = (Check(case, Status.OK) for case in op.production_cases(plan.problem, each.candidate, False))
                result = make_result(_ANY, each.candidate, each.us, "measured")
                yield events.Recorded(
                    (replace(result, problem=plan.problem, checks=tuple(checks), found_s=rank),), op.name
                )


def _serving(name: str, problem: Problem) -> list[Instance]:
    op = cast(CkOp, load_op(name))
    return [each for each in _instances(op) if each.kernel_id is not None and op.serves(problem, each)]


@cache
def _instances(op: CkOp) -> list[Instance]:
    return list(dict.fromkeys(op.instances(open_tree(), GPU.target)))


class StreamingEngine:
    """Answers a sweep with `candidates` results a problem, one to an event, at a steady rate."""

    def __init__(self, emit: Callable[[events.Event], None], candidates: int, per_second: float) -> None:
        self._emit, self._candidates, self._per_second = emit, candidates, per_second
        self._commands: SimpleQueue[commands.Command] = SimpleQueue()
        self._random = random.Random(0)

    def post(self, command: commands.Command) -> None:
        self._commands.put(command)

    def serve(self) -> None:
        while not isinstance(command := self._commands.get(), commands.Quit):
            if isinstance(command, commands.FindGpu):
                self._emit(events.GpuFound(GPU.target))
            elif isinstance(command, commands.Sweep):
                (self._search if command.options.space == "wide" else self._sweep)(command.problems)
            elif isinstance(command, commands.Tune):
                self._tune(command.workload)

    def _tune(self, workload: Workload) -> None:
        total, began, sent = workload_results(workload), time.monotonic(), 0
        for record in workload_records(workload):
            self._emit(record)
            if isinstance(record, events.Recorded) and (sent := sent + 1) % 10 == 0:
                self._emit(events.Progress(1, 1, sent, total, None))
                time.sleep(max(0.0, began + sent / self._per_second - time.monotonic()))
        self._emit(events.Finished(stopped=False))

    def _search(self, problems: Sequence[Problem]) -> None:
        """In rounds, each of which makes the plans longer."""
        records = made_up_search.search(problems, self._candidates, 1 / self._per_second)
        self._emit(made_up_search.STARTED)
        began, sent, planned = time.monotonic(), 0, dict[Problem, int]()
        for record in records:
            self._emit(record)
            if isinstance(record, events.Planned):
                planned |= {plan.problem: len(plan.estimates) + 1 for plan in record.plans}
            elif (sent := sent + 1) % 20 == 0:
                self._emit(events.Progress(sent, sum(planned.values()), sent, sum(planned.values()), None))
                time.sleep(max(0.0, began + sent / self._per_second - time.monotonic()))
            if not self._commands.empty():
                break
        self._emit(events.Finished(stopped=not self._commands.empty()))

    def _sweep(self, problems: Sequence[Problem]) -> None:
        self._emit(events.Started(GPU, bias=True))
        plans = [self._plan(problem) for problem in problems]
        self._emit(events.Planned(tuple(plans)))
        # Best first across all problems, as a sweep goes: every row keeps changing, which is the window's worst case.
        queue = ((plan, plan.estimates[rank]) for rank in range(self._candidates) for plan in plans)
        began, sent, total = time.monotonic(), 0, len(plans) * self._candidates
        while sent < total and self._commands.empty():
            time.sleep(0.005)
            for plan, estimate in islice(queue, int((time.monotonic() - began) * self._per_second) - sent):
                result = replace(self._result(plan.problem, estimate), found_s=time.monotonic() - began)
                self._emit(events.Recorded((result,)))
                sent += 1
            self._emit(events.Progress(1, 1, sent, total, (total - sent) / self._per_second))
        self._emit(events.Finished(stopped=sent < total))

    def _plan(self, problem: Problem) -> Plan:
        floor = 5 + math.prod(problem.shape) / 4e8
        return make_plan(problem, [floor * (1 + self._random.expovariate(1)) for _ in range(self._candidates)])

    def _result(self, problem: Problem, estimate: Estimate) -> Result:
        if self._random.random() < 0.03:
            return Result(problem, estimate.candidate, Status.WRONG, "measured", reason="made up")
        return make_result(problem, estimate.candidate, estimate.us * self._random.uniform(0.9, 1.1), "measured")
