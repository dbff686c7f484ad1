"""A GPU as a device. AMD and NVIDIA share every line here, through `torch.cuda`."""

import itertools
import math
import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import torch

from engine.compiler import cache
from engine.compiler.launches import LaunchPlan
from engine.core.model import Candidate, Case, Result, Status
from engine.core.trust import WHOLE
from engine.devices.aiter import AiterFailed
from engine.devices.batch import Entry, Measure
from engine.devices.bench import Bench
from engine.devices.hip import load_on_hip
from engine.devices.modules import GpuKernel, Module
from engine.devices.race import Race, summarise
from engine.devices.timer import time_bursts
from engine.devices.verdict import POISON, Verdict, judge_dataset
from engine.devices.watch import Watch, gpu_probe
from engine.ops.runner import Kernel, Sample, Unsupported

_GUARD = 2**16  # bytes of poison on each side of the output
_MOST_COPIES = 101  # AITER's
_ROTATED_BYTES = 2**32  # many times the largest cache, the MI300X's 256 MiB
_KNOWN_OUTPUTS = 4
_ATTEMPTS = 3  # at a race that is disturbed


class GpuBench(Bench):
    """Verifies every output of each kernel on the GPU, and races those that pass."""

    source = "measured"
    torch_device = "cuda"

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(tuple(shape), dtype=dtype, device=self.torch_device)

    def bind(
        self, artefact: str, sizes: Sequence[int], workgroups: Sequence[int]
    ) -> Callable[[Sequence[torch.Tensor]], None]:
        library = load_on_hip(cache.entry(artefact))
        stream = torch.cuda.current_stream().cuda_stream
        return lambda buffers: library.launch([buffer.data_ptr() for buffer in buffers], sizes, stream)

    def bind_launches(self, artefact: str, sample: Sample | None) -> Kernel:
        folder = cache.entry(artefact)
        plan = LaunchPlan.read(folder)
        kernels = [GpuKernel(Module(folder / launch.binary), launch) for launch in plan.launches]
        try:  # configs share a workspace, as they would through torch's allocator
            workspaces = [self._workspace(number, size) for number, size in enumerate(plan.workspaces)]
        except torch.cuda.OutOfMemoryError as error:
            raise Unsupported("its workspace does not fit in the GPU's memory") from error

        def launch(buffers: Sequence[torch.Tensor]) -> None:
            tensors = *buffers, *workspaces
            addresses = [tensor.data_ptr() for tensor in tensors]
            for kernel, step in zip(kernels, plan.launches, strict=True):
                for number in step.clears:
                    tensors[number].zero_()
                kernel.launch(addresses)

        def poison(buffers: Sequence[torch.Tensor]) -> None:
            for number, workspace in enumerate(workspaces, len(buffers)):
                workspace.fill_(0 if number in plan.zeroed else POISON)

        return Kernel(launch, prepare=poison)

    def _workspace(self, number: int, size: int) -> torch.Tensor:
        if (number, size) not in self._workspaces:
            self._workspaces[number, size] = self.empty([size], torch.uint8)
        return self._workspaces[number, size]

    def measure(self, job: Measure, begin: Callable[[int | None], None]) -> Iterator[Result]:
        try:
            if job.case != self._case:
                self._set_up(job.case)
        except torch.cuda.OutOfMemoryError:
            self._case, reason = None, "its operands and their reference do not fit in the GPU's memory"
            for entry in job.entries:
                yield Result(job.case.problem, entry.candidate, Status.CRASHED, self.source, reason=reason)
            return
        passed = []
        for index, entry in enumerate(job.entries):
            begin(index)
            result = (self._verify_aiter if entry.candidate.instance.is_public_op else self._verify)(job.case, entry)
            if result.status is Status.OK and job.timed:
                passed.append((entry, result))
            else:
                yield result
        begin(None)
        try:
            yield from self._race(passed)
        except AiterFailed as failed:
            theirs = [entry for entry, _ in passed if entry.candidate.instance.is_public_op]
            yield from (self._failure(job.case, entry, failed) for entry in theirs)
            yield from self._race([each for each in passed if each[0] not in theirs])

    def copies(
        self, case: Case, originals: Sequence[torch.Tensor], more_bytes: int = 0
    ) -> list[Sequence[torch.Tensor]]:
        """Operands and copies of them, to use in turn so that each call finds the caches cold, as in AITER's tuner.

        `more_bytes` is the size of an output that each call allocates for itself.
        """
        spare = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        size = sum(tensor.nbytes for tensor in originals) + more_bytes
        touched = min(size, self.runner.op.work(case.problem)[1])  # a few tokens reach few of a layer's experts
        count = min(_MOST_COPIES - 1, -(-_ROTATED_BYTES // touched), spare // 2 // size)
        return [*([tensor.clone() for tensor in originals] for _ in range(count)), originals]

    def _verify_aiter(self, case: Case, entry: Entry) -> Result:
        assert self.aiter
        try:
            return self.aiter.verify(case, entry.candidate)
        except AiterFailed as failed:
            return self._failure(case, entry, failed)

    def _failure(self, case: Case, entry: Entry, failed: AiterFailed) -> Result:
        return Result(case.problem, entry.candidate, failed.status, self.source, reason=failed.reason)

    def _set_up(self, case: Case) -> None:
        self._kernels: dict[Candidate, Kernel] = {}
        self._workspaces: dict[tuple[int, int], torch.Tensor] = {}
        self._copies: Iterator[Sequence[torch.Tensor]] | None = None
        self._known: list[list[tuple[torch.Tensor, Verdict]]] = [[], []]  # outputs already judged, by dataset
        self._prepare(case)
        shape, dtype = self.datasets[0].output_shape, self.datasets[0].output_dtype
        self._references = [dataset.reference((slice(None),) * len(shape)) for dataset in self.datasets]
        size = math.prod(shape) * dtype.itemsize
        self._guarded = self.empty([size + 2 * _GUARD], torch.uint8)
        self._output = self._guarded[_GUARD:-_GUARD].view(dtype).view(shape)
        self._guards = self._guarded.as_strided((2, _GUARD), (_GUARD + size, 1))

    def _run_and_judge(self, case: Case, entry: Entry) -> Iterator[tuple[Verdict, str]]:
        if entry.candidate not in self._kernels:
            self._kernels[entry.candidate] = self.runner.kernel(case, entry.candidate, entry.artefact)
        kernel = self._kernels[entry.candidate]
        for dataset, want, known in zip(self.datasets, self._references, self._known, strict=True):
            buffers = [self._output, *dataset.inputs]
            self._guarded.fill_(POISON)
            kernel.run(buffers)
            if self._guards.amin().item() != POISON:
                yield Verdict("it wrote outside its output"), ""
                continue
            # Most instances sum in the same order, and one pass that finds the same bits saves the many of `judge`.
            verdict = next((verdict for output, verdict in known if torch.equal(output, self._output)), None)
            if verdict is None:
                dataset = replace(dataset, unrounded=kernel.unrounded)
                verdict = judge_dataset(self._output, want, dataset, self.options.err_ratio)
                known[:] = [(self._output.clone(), verdict), *known[: _KNOWN_OUTPUTS - 1]]
            yield verdict, WHOLE

    def _race(self, passed: Sequence[tuple[Entry, Result]]) -> Iterator[Result]:
        if not passed:
            return
        assert self._case
        if self._copies is None:
            self._copies = itertools.cycle(self.copies(self._case, [self._output, *self.datasets[1].inputs]))
        copies = self._copies

        def call(kernel: Kernel) -> None:
            kernel.launch(next(copies))

        ours = (pair for pair in enumerate(passed) if not pair[1][0].candidate.instance.is_public_op)
        calls = {entrant: partial(call, self._kernels[entry.candidate]) for entrant, (entry, _) in ours}
        kept = {index for index, (entry, _) in enumerate(passed) if entry.keep}
        unranked = {index for index, (entry, _) in enumerate(passed) if entry.candidate.instance.kernel_id is None}

        def run_race() -> Race:
            race = Race(len(passed), kept, unranked, self.options.iters, laps=bool(self.runner.op.table.aiter))
            for warm in list(calls.values())[:1] * self.options.warmup:
                warm()
            while bursts := race.next_round():
                time.sleep(race.rest_s)
                times = self._time(calls, bursts)
                race.record([(entrant, burst) for (entrant, _), burst in zip(bursts, times, strict=True)])
            return race

        for _ in range(_ATTEMPTS):
            lasting = self._watch.wait()
            race = run_race()
            trouble = lasting or self._watch.trouble()
            if lasting or not trouble:
                break
        doubt = trouble and f"timed while {trouble}"
        for entrant, (_, result) in enumerate(passed):
            samples = array("f", race.reported(entrant))
            us, spread = summarise(samples)
            yield replace(result, us=us, spread_us=spread, samples=samples, rank_us=race.rank_us(entrant), reason=doubt)

    @cached_property
    def _watch(self) -> Watch:
        return Watch(gpu_probe())

    def _time(self, calls: Mapping[int, Callable[[], None]], bursts: Sequence[tuple[int, int]]) -> list[list[float]]:
        """Time a round's bursts in their order. An entrant with no call here is AITER's op."""
        times = []
        for is_ours, some in itertools.groupby(bursts, lambda burst: burst[0] in calls):
            if is_ours:
                times += time_bursts([(calls[entrant], count) for entrant, count in some])
            else:
                assert self.aiter
                times += self.aiter.time([count for _, count in some])
        return times
