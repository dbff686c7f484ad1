"""How busy the coordinator keeps several GPUs, and where it would saturate.

Each GPU is simulated, by sleeping for as long as a real one spends on a batch. The engine, its workers, the estimator
and the session file are real. Every build is a hit in the cache, which is the coordinator's worst case.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from engine.core import commands, events
from engine.core.model import Problem
from engine.scheduler.engine import Engine
from tests.support import simulated

CANDIDATE_MS = 6.0  # about what an H100 takes for one in `benchmarks.measuring`, less start-up


def run(gpus: int, candidate_ms: float, shapes: int) -> tuple[float, int, float]:
    """The share of time that the GPUs were busy, the results, and the coordinator's CPU seconds."""
    problems = tuple(Problem.of("int8", M=16 << (at % 8), N=1024 + 256 * (at // 8), K=8192) for at in range(shapes))
    results = 0

    def on_event(event: events.Event) -> None:
        nonlocal results
        if isinstance(event, events.Recorded):
            results += len(event.results)
        elif isinstance(event, events.Failed):
            raise SystemExit(event.message)
        elif isinstance(event, events.Finished):
            engine.post(commands.Quit())

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        before = dict(os.environ)
        os.environ.update(simulated.environment(folder, ["MI300X"] * gpus, candidate_ms / 1000))
        engine, began = Engine(on_event), time.process_time()
        engine.post(commands.UseSession(folder / "session.ckw"))
        engine.post(commands.Sweep(problems, commands.Options(device="gpu")))
        engine.serve()
        cpu, periods = time.process_time() - began, simulated.busy_periods(folder)
        os.environ.clear()
        os.environ.update(before)
    every = [period for gpu in periods for period in gpu]
    span = max(end for _, end in every) - min(start for start, _ in every)
    return sum(end - start for start, end in every) / span / gpus, results, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, nargs="+", default=[8, 16, 32])
    parser.add_argument("--candidate-ms", type=float, default=CANDIDATE_MS)
    parser.add_argument("--shapes-a-gpu", type=int, default=100)
    options = parser.parse_args()
    print("GPUs  busy, from the first job to the last  results  coordinator's CPU a result  GPUs that fill its core")
    for gpus in options.gpus:
        busy, results, cpu = run(gpus, options.candidate_ms, gpus * options.shapes_a_gpu)
        each_ms = 1000 * cpu / results
        print(f"{gpus:4}  {busy:36.1%}  {results:7,}  {each_ms:23.3f} ms  {options.candidate_ms / each_ms:23.0f}")


if __name__ == "__main__":
    main()
