"""The tuners that a sweep is compared with, and the timer that judges all their winners.

Each calls AITER's own wrapper of `a8w8-triton`, through Triton's own launcher, on the inputs that a sweep uses.
"""

import itertools
import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import triton

from benchmarks.exhaustive import space_of
from engine.compiler.aiter_tree import open_tree
from engine.core.commands import Options
from engine.core.model import Case, Problem
from engine.devices.detect import find_gpus
from engine.devices.gpu import GpuBench
from engine.ops.a8w8_triton.spec import OP
from engine.ops.base import Environment
from engine.ops.triton.configs import USUAL_GROUP, params_of
from engine.ops.triton.source import KernelSource, as_launched

Config = Mapping[str, Any]
_LAUNCH_OPTIONS = ("num_warps", "num_stages")
_ROTATED_BYTES, _ROUNDS = 2**29, 21


class Peers:
    """One AITER's kernel, loaded on this machine's GPU."""

    def __init__(self, aiter: Path) -> None:
        assert find_gpus(), "this benchmark needs a GPU"
        self._target, self._tree = find_gpus()[0], open_tree(aiter)
        self._runner = GpuBench(Environment(self._tree, self._target, "gpu"), Options(op=OP.name)).runner
        self._wrapper = KernelSource(self._tree, OP.family).load(self._target)

    def autotune(self, problems: Sequence[Problem], listed: Sequence[Config]) -> list[Config]:
        """What `triton.autotune` picks of these configs, with a `do_bench` of 1 ms to warm up and 3 ms to time."""
        configs = [
            triton.Config(
                {name: value for name, value in each.items() if name not in _LAUNCH_OPTIONS},
                **{name: each[name] for name in _LAUNCH_OPTIONS},
            )
            for each in listed
        ]
        do_bench = partial(triton.testing.do_bench, warmup=1, rep=3)
        tuned = triton.autotune(configs, key=["M", "N", "K"], do_bench=do_bench)(self._wrapper._gemm_a8w8_kernel)
        self._wrapper._gemm_a8w8_kernel, picks = tuned, []
        for problem in problems:
            unsplit = {"NUM_KSPLIT": 1, "SPLITK_BLOCK_SIZE": problem.shape[2], "cache_modifier": None}
            OP.call(self._wrapper, self._operands(problem), unsplit)
            picks.append(listed[configs.index(tuned.best_config)])
        return picks

    def helion(self, problem: Problem) -> Config:
        """What Helion's LFBO search finds in our wide space, with its defaults. A config outside it fails at once."""
        vars(import_module("torch._inductor.runtime.triton_compat")).setdefault("IntelGPUError", _NeverRaised)
        autotuner, space = import_module("helion.autotuner"), space_of(self._target, problem)
        middle = space.values(len(space) // 2)
        tunables = {
            name: autotuner.IntegerFragment(0, len(values) - 1, values.index(middle[name]))
            for name, values in self._values(problem).items()
        }

        def config_of(positions: Config) -> Config:
            config = {name: values[positions[name]] for name, values in self._values(problem).items()}
            spellings = (config, {**config, "GROUP_SIZE_M": USUAL_GROUP})  # where the group makes no difference
            return next(each for each in spellings if space.find(params_of(self._target, each)) is not None)

        def kernel(positions: Config) -> Callable[..., torch.Tensor]:
            def run(*operands: torch.Tensor) -> torch.Tensor:
                try:
                    config = launched.get("config") or self._launched(config_of(positions), problem)
                except StopIteration:
                    raise ValueError("outside the space") from None
                launched["config"], output = config, torch.empty_like(y)
                OP.call(self._wrapper, [output, *operands], config)
                return output

            launched: dict[str, dict[str, Any]] = {}
            return run

        dataset = self._runner.dataset(Case(problem), exact=False)
        y = dataset.reference((slice(None), slice(None)))
        best = autotuner.autotune(
            tunables,
            kernel,
            dataset.inputs,
            baseline_fn=lambda *_: y,
            algorithm="LFBOPatternSearch",
            autotune_ignore_errors=True,
            autotune_benchmark_subprocess=False,
            autotune_progress_bar=False,
            autotune_random_seed=0,
            autotune_baseline_atol=0.02 * float(y.abs().max()),
            autotune_baseline_rtol=0.02,
        )
        return config_of(best)

    def judge(self, problem: Problem, configs: Sequence[Config]) -> list[float]:
        """Each config's µs a call: the median of many replays of a graph, taken in turns and timed by events.

        A graph's calls rotate through more operands than the cache holds. Nothing here is shared with a sweep's timer.
        """
        operands = self._operands(problem)
        count = max(4, min(100, _ROTATED_BYTES // sum(each.nbytes for each in operands)))
        copies = [[each.clone() for each in operands] for _ in range(count)]
        graphs = [torch.cuda.CUDAGraph() for _ in configs]
        for graph, config in zip(graphs, (self._launched(each, problem) for each in configs), strict=True):
            OP.call(self._wrapper, operands, config)
            with torch.cuda.stream(torch.cuda.Stream()):
                graph.capture_begin()
                for copy in copies:
                    OP.call(self._wrapper, copy, config)
                graph.capture_end()
        shuffle = random.Random(0).sample
        order = [at for _ in range(_ROUNDS) for at in shuffle(range(len(graphs)), len(graphs))]
        events = [torch.cuda.Event(enable_timing=True) for _ in range(len(order) + 1)]
        for graph in graphs:
            graph.replay()
        events[0].record()
        for at, event in zip(order, events[1:], strict=True):
            graphs[at].replay()
            event.record()
        torch.cuda.synchronize()
        samples: list[list[float]] = [[] for _ in graphs]
        for at, (start, end) in zip(order, itertools.pairwise(events), strict=True):
            samples[at].append(start.elapsed_time(end) * 1000 / count)
        return [statistics.median(each) for each in samples]

    def _values(self, problem: Problem) -> dict[str, list[Any]]:
        """The values that each parameter has anywhere in the problem's space."""
        space = space_of(self._target, problem)
        used = {name: set(column.tolist()) for name, column in space.columns.items()}
        return {name: [v for v in values if v in used[name]] or [*values] for name, values in space.parameters.items()}

    def _launched(self, config: Config, problem: Problem) -> dict[str, Any]:
        return as_launched(self._wrapper, config, problem.shape)

    def _operands(self, problem: Problem) -> list[torch.Tensor]:
        dataset = self._runner.dataset(Case(problem), exact=False)
        return [torch.empty(dataset.output_shape, dtype=dataset.output_dtype, device="cuda"), *dataset.inputs]


class _NeverRaised(Exception):
    """Helion imports an exception that torch 2.11 lacks."""
