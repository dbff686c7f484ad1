"""The procedures that a sweep is compared with, on the same Triton kernel, candidates and inputs."""

import copy
import statistics
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import triton

from engine.compiler.aiter_tree import open_tree
from engine.core.commands import Options
from engine.core.model import Candidate, Case, Problem
from engine.devices.detect import find_gpus
from engine.devices.gpu import GpuBench
from engine.devices.timer import time_bursts
from engine.ops import load_op
from engine.ops.base import Environment
from engine.ops.triton.source import KernelSource
from engine.tables.triton_dialect import A8W8_FAMILY

OP = "a8w8-triton"
_WARM_UP, _ITERATIONS = 5, 101
_LAUNCH_OPTIONS = ("num_warps", "num_stages")


class Peers:
    def __init__(self) -> None:
        assert find_gpus(), "this benchmark needs a GPU"
        target, tree = find_gpus()[0], open_tree()
        self.candidates = [Candidate(instance) for instance in load_op(OP).catalog(tree, target).instances]
        self._runner = GpuBench(Environment(tree, target, "gpu"), Options(op=OP)).runner
        self._source, self._target = KernelSource(tree, A8W8_FAMILY), target

    def operands(self, problem: Problem) -> list[torch.Tensor]:
        dataset = self._runner.dataset(Case(problem), exact=False)
        return [torch.empty(dataset.output_shape, dtype=dataset.output_dtype, device="cuda"), *dataset.inputs]

    def autotune(self, problems: Sequence[Problem]) -> list[int]:
        """`triton.autotune` with its defaults around the kernel. Returns the id that it picks for each problem."""
        module = self._source.load(self._target)
        configs = [
            triton.Config(
                {name: value for name, value in each.instance.params.items() if name not in _LAUNCH_OPTIONS},
                **{name: each.instance.params[name] for name in _LAUNCH_OPTIONS},
            )
            for each in self.candidates
        ]
        tuned = triton.autotune(configs, key=["M", "N", "K"])(module._gemm_a8w8_kernel)
        picks = []
        for problem in problems:
            y, x, w, w_scale, x_scale = self.operands(problem)
            strides = (*x.stride(), *w.T.stride(), *y.stride())
            tuned[_grid](
                x, w.T, x_scale, w_scale, None, y, *problem.shape, *strides, False, NUM_XCDS=module.get_num_xcds()
            )
            picks.append(configs.index(tuned.best_config))
        return picks

    def aiter_us(self, problem: Problem, candidate: Candidate, operands: list[torch.Tensor]) -> float:
        """AITER's timing of one candidate: rotated copies, 5 warm-ups and 101 profiled calls.

        Its tuner also makes the inputs and checks the output. That is left out here, which flatters it.
        """
        launch = self._runner.kernel(Case(problem), candidate, "").launch
        launch(operands)
        room = min(8192 * torch.cuda.get_device_properties(0).L2_cache_size, 0.9 * torch.cuda.mem_get_info()[0])
        count = min(_ITERATIONS, int(room // sum(tensor.nbytes for tensor in operands)))
        rotation = [*(copy.deepcopy(operands) for _ in range(count - 1)), operands]
        for _ in range(_WARM_UP):
            launch(operands)
        torch.cuda.synchronize()
        activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with torch.profiler.profile(activities=activities) as session:
                for call in range(_ITERATIONS):
                    launch(rotation[call % count])
                torch.cuda.synchronize()
        on_gpu = [event for event in session.events() if event.device_type == torch.autograd.DeviceType.CUDA]
        times = [event.device_time_total for event in on_gpu][1:]
        low, _, high = statistics.quantiles(times, n=4, method="inclusive")
        return float(statistics.mean(us for us in times if low - 1.5 * (high - low) <= us <= high + 1.5 * (high - low)))

    def long_measurement(self, problem: Problem) -> list[list[float]]:
        """Samples of every candidate, taken in turns with no early stop: 40 of each, and 400 of those near the best."""
        operands = self.operands(problem)
        count = max(2, min(_ITERATIONS, 2**33 // sum(tensor.nbytes for tensor in operands)))
        rotation = [copy.deepcopy(operands) for _ in range(count)]
        launches = [self._runner.kernel(Case(problem), each, "").launch for each in self.candidates]
        samples: list[list[float]] = [[] for _ in launches]

        def call(launch: Callable[[Sequence[torch.Tensor]], None]) -> None:
            rotation.append(rotation.pop(0))
            launch(rotation[0])

        def take(ids: Sequence[int], turns: int) -> None:
            order = [*ids] * turns
            for number, times in zip(
                order, time_bursts([(partial(call, launches[i]), 11) for i in order]), strict=True
            ):
                samples[number] += times[1:]

        take(range(len(launches)), 4)
        medians = [statistics.median(each) for each in samples]
        near = [number for number, us in enumerate(medians) if us <= 1.1 * min(medians)]
        for number in near:
            samples[number] = []
        take(near, 40)
        return samples


def _grid(meta: dict[str, Any]) -> tuple[int]:
    return (triton.cdiv(meta["M"], meta["BLOCK_SIZE_M"]) * triton.cdiv(meta["N"], meta["BLOCK_SIZE_N"]),)
