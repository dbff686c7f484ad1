"""Emulates a sample of a `LaunchPlan` whose workgroups write scattered rows, as a MoE stage's do."""

from collections.abc import Sequence
from pathlib import Path

import torch

from engine.compiler.launches import LaunchPlan
from engine.compiler.library import EmulatedKernel
from engine.core.model import Target
from engine.devices.guarded import read_only
from engine.ops.runner import Sample


class ScatteredPlan:
    """The plan's first kernel, for the workgroups that write the sample's columns of its first buffer.

    The buffer's rows have `sample.of` columns of tiles. As in `EmulatedPlan`, a workgroup is found by its first store.
    """

    def __init__(self, folder: Path, target: Target, sample: Sample) -> None:
        self._kernel, self._sample = EmulatedKernel(folder, LaunchPlan.read(folder).launches[0], target), sample
        self._chosen: list[int] | None = None

    def launch(self, buffers: Sequence[torch.Tensor]) -> None:
        stored, addresses = buffers[0], [buffer.data_ptr() for buffer in buffers]
        if self._chosen is None:
            with read_only([stored]):
                faults = torch.frombuffer(self._kernel.first_faults(addresses), dtype=torch.int64)
            offsets, row = faults - stored.data_ptr(), stored.shape[-1] * stored.element_size()
            inside = (offsets >= 0) & (offsets < stored.nbytes)
            wanted = torch.isin(offsets % row * self._sample.of // row, torch.tensor(self._sample.workgroups))
            astray = ((faults != 0) & ~inside).nonzero()[:1, 0]  # it is run for its message
            self._chosen = [*astray.tolist(), *(inside & wanted).nonzero()[:, 0].tolist()]
        self._kernel.run(addresses, self._chosen)
