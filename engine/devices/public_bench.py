"""Verifies and times AITER's public op, in the process that has imported AITER."""

import itertools
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import torch

from engine.core.commands import Options
from engine.core.model import Candidate, Case, Result, Status
from engine.core.trust import WHOLE, times_among
from engine.devices.gpu import GpuBench
from engine.devices.timer import time_bursts
from engine.devices.verdict import judge_dataset
from engine.ops import op_module
from engine.ops.base import Environment
from engine.ops.public import Inputs, LayerOp, PublicOp


class PublicBench:
    """Its datasets, its check and its timer are those of the op's own candidates."""

    def __init__(self, environment: Environment, options: Options) -> None:
        self._bench = GpuBench(environment, options)
        self._op: PublicOp = op_module(options.op, "public").PUBLIC(self._bench.runner)
        self._err_ratio = self._op.err_ratio or options.err_ratio
        self._inputs: Inputs = ()
        self._copies: Iterator[Inputs] | None = None
        self._outputs: deque[torch.Tensor] = deque()

    def verify(self, case: Case, candidate: Candidate, building: Callable[[], AbstractContextManager[None]]) -> Result:
        """Whatever AITER has to compile for this case, it does here, within `building`."""
        self._case, self._inputs, self._copies, self._outputs = case, (), None, deque()
        result, op = Result(case.problem, candidate, Status.OK, "measured", verified=WHOLE), self._op
        for dataset in op.datasets(case):
            with building():
                got = op.call(case, dataset.inputs)  # before the reference, which freed memory could still hold
                if isinstance(op, LayerOp):
                    op.call_without_kernels(case, dataset.inputs)
            if (tuple(got.shape), got.dtype) != (dataset.output_shape, dataset.output_dtype):
                return replace(result, status=Status.WRONG, reason=f"its output is {got.dtype} of {tuple(got.shape)}")
            want = dataset.reference((slice(None),) * got.dim())
            verdict = judge_dataset(got, want, dataset, self._err_ratio)
            result = replace(result, err_ratio=verdict.err_ratio, reason=verdict.fault, error_map=verdict.error_map)
            if verdict.fault:
                return replace(result, status=Status.WRONG)
            self._inputs, self._output_bytes = dataset.inputs, got.nbytes
        return result

    def time(self, counts: Sequence[int], whole: bool) -> list[list[float]]:
        """The µs of each call in each burst: all its activity on the GPU, which has no part in allocating an output."""
        op = self._op
        if whole or not isinstance(op, LayerOp):
            return time_bursts([(self._caller(op.call), count) for count in counts])
        calls = self._caller(op.call), self._caller(op.call_without_kernels)
        times, share = time_bursts([(call, count) for count in counts for call in calls]), op.share(self._case)
        around = (statistics.median(times_among(burst)) for burst in times[1::2])
        return [[(us - less) * share for us in burst] for burst, less in zip(times[::2], around, strict=True)]

    def _caller(self, call: Callable[[Case, Inputs], torch.Tensor]) -> Callable[[], None]:
        """Each call has other operands. Its output is kept for a while, or torch would hand it the same warm memory."""
        if self._copies is None:
            copies = self._bench.copies(self._case, self._inputs, self._output_bytes)
            self._copies, self._outputs = itertools.cycle(copies), deque(maxlen=len(copies))
        rotation, outputs, case = self._copies, self._outputs, self._case
        return lambda: outputs.append(call(case, next(rotation)))
