"""The time and memory that the emulator needs to check one built candidate, making its inputs included.

    python -m benchmarks.emulating SHAPES.csv

Each problem's best-ranked candidate is checked once, on one core. The last problem is 16384×16384×16384.
"""

import argparse
import resource
import statistics
import time
from pathlib import Path

import torch

from engine.compiler.aiter_tree import open_tree
from engine.core.commands import Options
from engine.core.model import Case, Problem, Status
from engine.core.targets import amd_targets
from engine.devices.batch import Entry, Measure
from engine.devices.emulator import EmulatorBench
from engine.ops import load_op
from engine.ops.base import Environment
from engine.shapes.read import read_shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=Path)
    op, environment = load_op("a8w8"), Environment(open_tree(), amd_targets()[0], "emulator")
    problems = [*read_shapes([parser.parse_args().shapes], op, None, environment.target).problems]
    problems.append(Problem.of("int8", M=16384, N=16384, K=16384))
    ranking = op.catalog(environment.tree, environment.target).ranking(problems, False, 1)
    calls = [(Case(problem), estimates[0].candidate) for problem, estimates in ranking]
    builder, bench = op.builder(environment, print), EmulatorBench(environment, Options())
    torch.set_num_threads(1)
    first: list[float] = []
    second: list[float] = []
    for case, candidate in calls:
        job = Measure(Options(), case, (Entry(candidate, builder.build([(case, candidate)])[0].artefact),), True)
        for times in (first, second):
            began = time.perf_counter()
            (result,) = bench.measure(job, lambda _: None)
            times.append(time.perf_counter() - began)
            assert result.status is Status.OK, result
    for words, times in (("with new inputs", first), ("with the last candidate's inputs", second)):
        *sample, largest = times
        print(f"{words}: median {statistics.median(sample):.2f} s, most {max(sample):.2f} s; 16384³ {largest:.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
