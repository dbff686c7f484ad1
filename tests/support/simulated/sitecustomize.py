"""Python runs this as it starts, if this folder is on its path. In a worker, it puts the made-up GPUs in place.

The faults that the variable SIMULATED may name:
    breaks: [GPU, jobs, how]  after so many jobs, each kernel there "dies", "hangs" or is "wrong"
    crashes: [ids]            these instances take their worker down, on any GPU
    late: [ids]               these do too, but only as the next kernel starts or the job ends
    spins: [ids]              these never end, and hold the GIL
    timer: "events"           torch's profiler sees nothing
    blind: [GPUs]             it sees nothing in the workers of these GPUs alone
    shared: true              another process uses every GPU, which triples the times
    together: count           no GPU gets on with its first job until so many have one
    build_s: seconds          each build takes so long
    optimum: {key: value}     a Triton config is 10% slower for each doubling that it is away from these values
    at_m: {M: {key: value}}   at this M, the optimum is this one instead
    refused: {key: value}     configs with these values do not compile
    lacks: [ops]              these have no compiler
    in_full: true             the real bench verifies and races, on the card of cpu_card.py; no fault above applies
"""

import ctypes
import json
import math
import os
import sys
import time
from array import array
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any


def _install(script: dict[str, Any]) -> None:
    from engine.compiler import cache
    from engine.core.errors import UserError
    from engine.core.model import Result, Status
    from engine.core.paths import cache_dir
    from engine.core.targets import find_target
    from engine.devices import detect
    from engine.devices.batch import Entry, Measure
    from engine.ops.base import Built
    from engine.workers import service

    given = os.environ.get("CUDA_VISIBLE_DEVICES")  # as Ray sets it
    seen = [int(number) for number in given.split(",")] if given else list(range(len(script["gpus"])))
    used: list[int] = []

    def verify(job: Measure, entry: Entry, how: str) -> Result:
        number = entry.candidate.instance.kernel_id
        if how == "dies" or number in script.get("crashes", ()):
            os.abort()
        if how == "hangs" or number in script.get("spins", ()):
            (cache_dir() / f"hung-{os.getpid()}").touch()
            ctypes.PyDLL(None).sleep(600)
        status = Status.WRONG if how == "wrong" else Status.OK
        return Result(job.case.problem, entry.candidate, status, "measured", err_ratio=0.0, artefact=entry.artefact)

    def latency(job: Measure, entry: Entry) -> float:
        instance = entry.candidate.instance
        if "optimum" not in script:
            return 10 + (instance.kernel_id or 99)
        optimum = script.get("at_m", {}).get(str(dict(job.case.problem.sizes)["M"]), script["optimum"])
        return 10 + sum(abs(math.log2(instance.params.get(key, 1) / value)) for key, value in optimum.items())

    def measure(job: Measure, begin: Callable[[int | None], None]) -> Iterator[Result]:
        log = cache_dir() / f"busy-{used[-1]}"
        gpu, after, how = script.get("breaks", (None, 0, ""))
        log.touch()
        while len(list(cache_dir().glob("busy-*"))) < script.get("together", 0):
            time.sleep(0.01)
        broken = gpu == used[-1] and log.read_text().count("\n") >= after
        results = []
        for index, entry in enumerate([*job.entries, None]):
            begin(index if entry else None)
            if index and job.entries[index - 1].candidate.instance.kernel_id in script.get("late", ()):
                os.abort()
            if entry:
                results.append(verify(job, entry, how if broken else ""))
        time.sleep(script["candidate_s"] * len(results))
        with log.open("a") as file:
            print(json.dumps([time.monotonic() - script["candidate_s"] * len(results), time.monotonic()]), file=file)
        doubt = "timed while another process was using the GPU" if script.get("shared") else ""
        slowdown = (1 + used[-1] / 100) * (3 if doubt else 1)  # no two GPUs are alike
        times = [latency(job, entry) * slowdown for entry in job.entries]
        for entry, result, us in zip(job.entries, results, times, strict=True):
            finalist = entry.keep or us < 16 or us == min(times)  # as in a real race, the leader runs to the end
            samples = array("f", [us + turn / 1e4 for turn in range(101 if finalist else 5)])
            timed = job.timed and result.status is Status.OK
            yield replace(result, us=us, spread_us=0.01, samples=samples, reason=doubt) if timed else result

    def build(calls: list[Any]) -> list[Built]:
        (cache_dir() / "building").touch()
        time.sleep(script.get("build_s", 0))
        built, refused = Built(cache.ensure(cache.digest("simulated"), lambda _: None).name), script.get("refused")
        failed = (refused and refused.items() <= candidate.instance.params.items() for _, candidate in calls)
        return [Built(unsupported="it does not compile") if each else built for each in failed]

    def builder(context: Any) -> SimpleNamespace:
        if context.op.name in script.get("lacks", ()):
            raise UserError("there is no compiler for it")
        return SimpleNamespace(versions={"compiler": "simulated"}, build=build, remark="", left_out=())

    vars(detect).update(
        find_gpus=lambda: tuple(find_target(script["gpus"][number], None, None) for number in seen),
        gpu_name=lambda number: str(seen[number]),
        gpu_runtime=lambda: "simulated",
        gpu_timer=lambda _: "events" if {*used} & {*script.get("blind", ())} else script.get("timer", "profiler"),
        use_gpu=lambda number: used.append(seen[number]),
    )
    context: Any = service.OpContext
    context.builder = property(builder)
    if script.get("in_full"):
        from tests.support.simulated import cpu_card

        cpu_card.install()
    else:
        context.bench = SimpleNamespace(measure=measure)


if "SIMULATED" in os.environ and "engine.workers.__main__" in " ".join(sys.orig_argv[:3]):
    sys.path.insert(0, sys.orig_argv[3])
    _install(json.loads(os.environ["SIMULATED"]))
