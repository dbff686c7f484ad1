"""The emulator as a device: the compiled kernel runs on the CPU, so its output is real and its latency unknown."""

from collections.abc import Callable, Iterator, Sequence

import torch

from engine.compiler import cache
from engine.compiler.library import EmulatedLibrary
from engine.devices.bench import Bench
from engine.devices.guarded import GuardedBuffer, make_read_only
from engine.devices.verdict import Verdict, judge
from engine.model import Case, Result
from engine.ops.runner import Sample, Workload
from engine.workers.jobs import Entry, Measure

OPERATIONS = 2**28  # what one run may cost before workgroups are sampled; K is never shortened


class EmulatorBench(Bench):
    source = "estimated"
    torch_device = "cpu"
    _output: GuardedBuffer

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return GuardedBuffer(shape, dtype).tensor

    def bind(
        self, artefact: str, sizes: Sequence[int], workgroups: Sequence[int]
    ) -> Callable[[Sequence[torch.Tensor]], None]:
        library = EmulatedLibrary(cache.entry(artefact), self.environment.target, workgroups)
        return lambda buffers: library.launch([buffer.data_ptr() for buffer in buffers], sizes)

    def measure(self, job: Measure, begin: Callable[[int | None], None]) -> Iterator[Result]:
        if self._prepare(job.case):
            self._output = GuardedBuffer(self.workloads[0].output_shape, self.workloads[0].output_dtype)
            for workload in self.workloads:
                for tensor in workload.inputs:
                    make_read_only(tensor)
        for index, entry in enumerate(job.entries):
            begin(index)
            yield self._verify(job.case, entry)

    def _run_and_judge(self, case: Case, entry: Entry) -> Iterator[tuple[Verdict, str]]:
        sample = self.runner.sample(case, entry.candidate, OPERATIONS)
        kernel = self.runner.kernel(case, entry.candidate, entry.artefact, sample)
        output = self._output.tensor
        for workload in self.workloads:
            self._output.poison()
            kernel.launch([output, *workload.inputs])
            if not self._output.margins_intact():
                yield Verdict("it wrote outside its output"), ""
            elif sample:
                yield self._judge_sample(output, workload, sample)
            else:
                want = workload.reference((slice(None),) * output.dim())
                yield judge(output, want, workload.exact, self.options.err_ratio), "every output"

    def _judge_sample(self, output: torch.Tensor, workload: Workload, sample: Sample) -> tuple[Verdict, str]:
        """Each workgroup must have written one tile, all of it, and nothing else may have changed."""
        blocks = _written_tiles(output, sample.tile)
        if len(blocks) != len(sample.workgroups):
            return Verdict(f"{len(sample.workgroups)} workgroups wrote to {len(blocks)} tiles"), ""
        got = torch.cat([output[block].flatten() for block in blocks])
        want = torch.cat([workload.reference(block).flatten() for block in blocks])
        edges = all(any(block[axis].stop >= size for block in blocks) for axis, size in enumerate(output.shape))
        extent = f"{len(blocks)} of {sample.of} tiles{', edges included' if edges else ''}"
        return judge(got, want, workload.exact, self.options.err_ratio), extent


def _written_tiles(output: torch.Tensor, tile: tuple[int, int]) -> list[tuple[slice, slice]]:
    """The tiles that hold anything but poison or, where the host cleared the output for split-K, zero."""
    bits = output.view(torch.int16 if output.element_size() == 2 else torch.int32)
    blocks = []
    for top in range(0, len(bits), tile[0]):
        rows = slice(top, top + tile[0])
        low, high = torch.aminmax(bits[rows])
        if low < -1 or high > 0:
            written = (bits[rows].amin(0) < -1) | (bits[rows].amax(0) > 0)
            lefts = (written.nonzero() // tile[1]).unique() * tile[1]
            blocks += [(rows, slice(left, left + tile[1])) for left in lefts.tolist()]
    return blocks
