"""Times every config of the wide space of `a8w8-triton` on every benchmark shape, for the search to be replayed on.

    python -m benchmarks.exhaustive AITER FILE.npz

AITER's kernel has four compile-time constants that change with the shape, so that this would take hours. Here a copy of
it takes them at run time, and one binary serves all shapes. Nothing is verified. So these times only screen configs:
`benchmarks.measuring` compiles the best of them as AITER does, and times those.
"""

import hashlib
import itertools
import multiprocessing
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.shapes import DEVELOPMENT, HELD_OUT
from engine.compiler.aiter_tree import AiterTree
from engine.compiler.launches import Launch
from engine.core.model import Case, Problem, Target
from engine.core.space import Space
from engine.ops.a8w8_triton.spec import OP
from engine.ops.base import Environment
from engine.ops.triton.build import TritonBuilder
from engine.ops.triton.recording import Recording
from engine.ops.triton.source import as_launched
from engine.ops.triton.space import ConfigSpace
from engine.tables.triton_dialect import TILE, assumed_dialect
from engine.tables.triton_probes import UNSPLIT, kernel_files

PROBLEMS = [*DEVELOPMENT, *HELD_OUT]
_AT_RUN_TIME = ["GRID_MN", "SPLITK_BLOCK_SIZE", "NUM_KSPLIT", "GROUP_SIZE_M"]
_BURSTS_AT_ONCE = 500
Point = tuple[int, int]  # a problem's index, and a point of its space


@cache
def space_of(target: Target, problem: Problem) -> Space:
    """The problem's wide space, in an AITER whose kernel can split K."""
    dialect = replace(assumed_dialect(target.gfx, OP.family), keys=tuple(UNSPLIT))
    return ConfigSpace(OP, target, dialect, (), problem)


def _generic_copy(aiter: Path, folder: Path) -> AiterTree:
    shutil.copytree(aiter / "aiter/ops/triton", folder / "aiter/ops/triton")
    kernel = kernel_files(tree := AiterTree(folder, "option"), OP.family)[1]
    text = re.sub(rf"\b({'|'.join(_AT_RUN_TIME)}): tl.constexpr", r"\1", kernel.read_text())
    options = "do_not_specialize=['M', 'GRID_MN'], do_not_specialize_on_alignment=['NUM_KSPLIT', 'GROUP_SIZE_M']"
    kernel.write_text(re.sub(r"@triton.jit\(repr=\w+\)", f"@triton.jit({options})", text))
    grid = kernel.parents[3] / "utils/_triton/pid_preprocessing.py"
    grid.write_text(re.sub(r"(GROUP_SIZE_M): tl.constexpr", r"\1", grid.read_text()))
    return tree


@cache
def _wrapper(tree: AiterTree, target: Target) -> Any:
    return TritonBuilder(OP, Environment(tree, target, "gpu"), print).wrapper


def _compile(tree: AiterTree, target: Target, points: Sequence[Point]) -> dict[Point, Sequence[Launch]]:
    """The launches of those points that compile. Their binaries are left in the tree's folder."""
    launches: dict[Point, Sequence[Launch]] = {}
    for index, point in points:
        recording = Recording(OP.buffers(Case(problem := PROBLEMS[index]), target))
        try:
            with recording.active():
                config = as_launched(_wrapper(tree, target), space_of(target, problem).values(point), problem.shape)
                OP.call(_wrapper(tree, target), recording.buffers, config)
        except Exception as error:
            print(f"{space_of(target, problem).values(point)}: {str(error)[-200:]}", file=sys.stderr)
            break
        names = [hashlib.sha1(each.kernel).hexdigest() for each in recording.compiled]
        for name, compiled in zip(names, recording.compiled, strict=True):
            if not (tree.root / name).exists():
                (tree.root / name).write_bytes(compiled.kernel)
        launches[index, point] = [a._replace(binary=b) for a, b in zip(recording.launches, names, strict=True)]
    return launches


def compile_all(tree: AiterTree, target: Target) -> dict[Point, Sequence[Launch]]:
    alike: dict[tuple[float, ...], list[Point]] = {}
    for index, problem in enumerate(PROBLEMS):
        columns = space_of(target, problem).columns
        keys = zip(*(columns[name].tolist() for name in (*TILE, "num_warps", "num_stages")), strict=True)
        for point, key in enumerate(keys):
            alike.setdefault(key, []).append((index, point))
    jobs = [alike[key] for key in sorted(alike, key=lambda key: -key[0] * key[1] * key[2] / key[3])]  # slowest first
    with multiprocessing.get_context("spawn").Pool() as pool:
        parts = pool.imap_unordered(partial(_compile, tree, target), jobs)
        return {point: launches for part in parts for point, launches in part.items()}


def _time_problem(runner: Any, problem: Problem, launches: dict[int, Sequence[Launch]], load: Any) -> dict[int, float]:
    """Two samples of each config, and twenty of those within 30% of the best, in turns."""
    import torch

    from engine.devices.modules import GpuKernel
    from engine.devices.timer import time_bursts
    from engine.ops.runner import Unsupported

    dataset = runner.dataset(Case(problem), exact=False)
    operands = [torch.empty(dataset.output_shape, dtype=dataset.output_dtype, device="cuda"), *dataset.inputs]
    count = max(2, min(100, 2**30 // sum(each.nbytes for each in operands)))
    copies, workspace = [[each.clone() for each in operands] for _ in range(count)], torch.empty(2**26, device="cuda")
    addresses = itertools.cycle([[each.data_ptr() for each in (*copy, workspace)] for copy in copies])

    def call(kernels: Sequence[GpuKernel]) -> None:
        at = next(addresses)
        for kernel in kernels:
            kernel.launch(at)

    calls: dict[int, Callable[[], None]] = {}
    for point, some in launches.items():
        try:
            calls[point] = partial(call, [GpuKernel(load(each.binary), each) for each in some])
        except Unsupported:
            continue
    samples: dict[int, list[float]] = {point: [] for point in calls}

    def take(points: list[int], length: int) -> dict[int, float]:
        random.Random(len(points)).shuffle(points)
        for first in range(0, len(points), _BURSTS_AT_ONCE):
            some = points[first : first + _BURSTS_AT_ONCE]
            for point, times in zip(some, time_bursts([(calls[each], length + 1) for each in some]), strict=True):
                samples[point] += times[1:]
        return {point: statistics.median(times) for point, times in samples.items()}

    rough = take(list(calls), 2)
    limit = 1.3 * min(rough.values())
    return take(4 * [point for point, us in rough.items() if us <= limit], 5)


def main(aiter: Path, file: Path) -> None:
    from engine.core.commands import Options
    from engine.devices.detect import find_gpus
    from engine.devices.gpu import GpuBench
    from engine.devices.modules import Module

    target, began = find_gpus()[0], time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        tree = _generic_copy(aiter, Path(folder))
        launches = compile_all(tree, target)
        print(f"{len(launches)} configs compiled after {time.monotonic() - began:.0f} s", flush=True)
        runner = GpuBench(Environment(tree, target, "gpu"), Options(op=OP.name)).runner
        load = cache(lambda name: Module(tree.root / name))
        recorded: dict[str, Any] = {}
        for index, problem in enumerate(PROBLEMS):
            own = {point: some for (at, point), some in launches.items() if at == index}
            times, space = _time_problem(runner, problem, own, load), space_of(target, problem)
            recorded[str(problem)] = np.array([times.get(point, np.nan) for point in range(len(space))], np.float32)
            np.savez_compressed(file, **recorded)
    print(f"{target}: all timed after {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
