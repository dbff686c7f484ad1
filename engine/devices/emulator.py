"""The emulator as a device: the compiled kernel runs on the CPU, so its output is real and its latency unknown."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch

from engine.compiler import cache
from engine.compiler.library import EmulatedLibrary
from engine.core.model import Case, Result
from engine.core.trust import WHOLE
from engine.devices.batch import Entry, Measure
from engine.devices.bench import Bench
from engine.devices.emulated_plan import EmulatedPlan, Misplaced
from engine.devices.guarded import GuardedBuffer, make_read_only
from engine.devices.sampled import judge_scattered, judge_tiles, written_tiles
from engine.devices.scattered_plan import ScatteredPlan
from engine.devices.verdict import POISON, Verdict, judge_dataset
from engine.ops.runner import Dataset, Kernel, Sample, bits_of

OPERATIONS = 2**28  # what one run may cost before workgroups are sampled; K is never shortened
# For each dataset, the byte that fills the output, and the zero that it holds if the kernel clears it for atomic adds.
# The two runs differ in both, so that a stray write shows in one of them whatever its value.
_BLANKS = ((POISON, -0.0), (0xFE, 0.0))


class EmulatorBench(Bench):
    """Verifies kernels on the CPU: every workgroup of a small problem, and a sample of a large one's."""

    source = "estimated"
    torch_device = "cpu"
    _output: GuardedBuffer
    _zero: float | None  # of this run, if it is a sample
    _blank: int  # the bits of an output that no workgroup has written

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return GuardedBuffer(shape, dtype).tensor

    def bind(
        self, artefact: str, sizes: Sequence[int], workgroups: Sequence[int]
    ) -> Callable[[Sequence[torch.Tensor]], None]:
        library = _WatchedLibrary(cache.entry(artefact), self.environment.target, workgroups)

        def launch(buffers: Sequence[torch.Tensor]) -> None:
            with library.on_clear(self._mark_cleared):
                library.launch([buffer.data_ptr() for buffer in buffers], sizes)

        return launch

    def bind_launches(self, artefact: str, sample: Sample | None) -> Kernel:
        if sample and sample.scattered:
            return Kernel(ScatteredPlan(cache.entry(artefact), self.environment.target, sample).launch)
        return Kernel(EmulatedPlan(cache.entry(artefact), self.environment.target, sample, self._mark_cleared).launch)

    def measure(self, job: Measure, begin: Callable[[int | None], None]) -> Iterator[Result]:
        if self._prepare(job.case):
            self._output = GuardedBuffer(self.datasets[0].output_shape, self.datasets[0].output_dtype)
            for dataset in self.datasets:
                for tensor in dataset.inputs:
                    make_read_only(tensor)
        for index, entry in enumerate(job.entries):
            begin(index)
            yield self._verify(job.case, entry)

    def _run_and_judge(self, case: Case, entry: Entry) -> Iterator[tuple[Verdict, str]]:
        is_small = self.runner.op.small_problem(case.problem, entry.candidate) == case.problem
        sample = None if is_small else self.runner.sample(case, entry.candidate, entry.artefact, OPERATIONS)
        kernel = self.runner.kernel(case, entry.candidate, entry.artefact, sample)
        for dataset, (poison, zero) in zip(self.datasets, _BLANKS, strict=True):
            self._output.poison(poison)
            self._zero, self._blank = zero if sample else None, _first_bits(self._output.tensor)
            yield self._judge(kernel, replace(dataset, unrounded=kernel.unrounded), sample)

    def _judge(self, kernel: Kernel, dataset: Dataset, sample: Sample | None) -> tuple[Verdict, str]:
        output, limit = self._output.tensor, self.options.err_ratio
        buffers = [output, *dataset.inputs]
        try:
            replace(kernel, finish=None).run(buffers)
        except Misplaced as fault:
            return Verdict(str(fault)), ""
        written = written_tiles(output, sample.tile, self._blank) if sample and not sample.scattered else []
        if kernel.finish:  # only now, since what it writes is not the kernel's doing
            kernel.finish(buffers)
        if not self._output.margins_intact():
            return Verdict("it wrote outside its output"), ""
        if sample is None:
            return judge_dataset(output, dataset.reference((slice(None),) * output.dim()), dataset, limit), WHOLE
        if sample.scattered:
            return judge_scattered(output, self._blank, dataset, sample, limit)
        return judge_tiles(output, written, dataset, sample, limit)

    def _mark_cleared(self, address: int, size: int) -> None:
        """Host code has set this memory to zero. If it is a sample's output, it gets this run's kind of zero."""
        output = self._output.tensor
        if self._zero is not None and (address, size) == (output.data_ptr(), output.nbytes):
            self._blank = _first_bits(output.fill_(self._zero))


def _first_bits(tensor: torch.Tensor) -> int:
    return int(bits_of(tensor).view(-1)[0])


class _WatchedLibrary(EmulatedLibrary):
    @contextmanager
    def on_clear(self, listener: Callable[[int, int], None]) -> Iterator[None]:
        """Meanwhile, `listener` is given the address and the size of any memory that the host code sets to zero."""
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(listener)
        self._library.ckw_emulator_on_clear(callback)
        try:
            yield
        finally:
            self._library.ckw_emulator_on_clear(None)
