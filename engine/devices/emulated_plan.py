"""Makes the launches of a `LaunchPlan` on the emulator: all their workgroups, or those that a sample's tiles need.

Which workgroup has which tile is the kernel's own affair, and differs by family and by version. So it is observed: with
the output and the workspaces read-only, a workgroup's first work-item runs alone, and faults at its first store.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from engine.compiler.launches import Launch, LaunchPlan
from engine.compiler.library import EmulatedKernel, KernelFault
from engine.core.model import Target
from engine.devices.guarded import GUARD, GuardedBuffer, read_only
from engine.devices.sampled import written_tiles
from engine.devices.verdict import POISON
from engine.ops.runner import Sample, Unsupported, bits_of

_MOST_WORKSPACE = 2**31  # bytes, all of which are poisoned and searched
_DTYPES = {"*fp32": torch.float32, "*bf16": torch.bfloat16, "*fp16": torch.float16, "*i32": torch.int32}


class Misplaced(Exception):
    """A kernel writes where it should not, or leaves a tile out. The message is one line."""


class EmulatedPlan:
    """The kernels of one artefact, with its workspaces. In a sample, any not zeroed has sums shaped as the output."""

    def __init__(
        self, folder: Path, target: Target, sample: Sample | None, on_clear: Callable[[int, int], None] | None = None
    ) -> None:
        """`on_clear` is given the address and the size of each buffer that the call sets to zero."""
        self._plan, self._sample, self._on_clear = LaunchPlan.read(folder), sample, on_clear
        if sum(self._plan.workspaces) > _MOST_WORKSPACE:
            raise Unsupported(f"its workspace is larger than the {_MOST_WORKSPACE >> 30} GiB that the emulator allows")
        self._kernels = [EmulatedKernel(folder, launch, target) for launch in self._plan.launches]
        self._workspaces = [GuardedBuffer([size], torch.uint8) for size in self._plan.workspaces]
        self._chosen: list[Sequence[int]] = [] if sample else [kernel.workgroups for kernel in self._kernels]
        self._gap, self._is_new = "", True

    def launch(self, buffers: Sequence[torch.Tensor]) -> None:
        """Launch on the output and the inputs, which are tensors of `GuardedBuffer`s."""
        tensors, zeroed = [*buffers, *self._partial_sums(len(buffers))], self._plan.zeroed
        for number, workspace in enumerate(self._workspaces, len(buffers)):
            if self._is_new or number not in zeroed:  # a second call finds a semaphore as the first has left it
                workspace.poison()
        cleared = {*zeroed, *(number for launch in self._plan.launches for number in launch.clears)}
        sums = [tensors[number] for number in range(len(buffers), len(tensors)) if number not in cleared]
        output, written, addresses = buffers[0], [buffers[0], *sums], [tensor.data_ptr() for tensor in tensors]
        if not self._chosen:
            with read_only(written):
                pairs = zip(self._plan.launches, self._kernels, strict=True)
                self._chosen = [self._choose(launch, kernel, addresses, written) for launch, kernel in pairs]
        for number in zeroed if self._is_new else ():  # only now, so that no lone work-item waited for a signal
            tensors[number].zero_()
        self._is_new = False
        for launch, kernel, workgroups in zip(self._plan.launches, self._kernels, self._chosen, strict=True):
            for number in launch.clears:
                tensors[number].view(torch.uint8).zero_()
                if self._on_clear:
                    self._on_clear(addresses[number], tensors[number].nbytes)
            try:
                kernel.run(addresses, workgroups)
            except KernelFault as fault:
                raise KernelFault(f"{fault}{_near(fault.address, buffers, tensors[len(buffers) :])}") from fault
        if self._gap:
            raise Misplaced(self._gap)
        if not all(workspace.margins_intact() for workspace in self._workspaces):
            raise Misplaced("it wrote outside its workspace")
        if self._sample and any(self._strays_in(each, output.shape) for each in sums):
            raise Misplaced("it wrote partial sums that belong to other workgroups")

    def _partial_sums(self, first: int) -> list[torch.Tensor]:
        """The workspaces, as the types that the kernels take them for. `first` is the number of the first."""
        kinds = {value: kind for each in self._plan.launches for kind, value in each.arguments if kind in _DTYPES}
        numbered = enumerate(self._workspaces, first)
        return [each.tensor.view(_DTYPES.get(kinds.get(number, ""), torch.uint8)) for number, each in numbered]

    def _choose(
        self, launch: Launch, kernel: EmulatedKernel, addresses: Sequence[int], written: Sequence[torch.Tensor]
    ) -> list[int]:
        """The workgroups that write to the sample's tiles. Notes any tile of the whole output that none writes to."""
        assert self._sample
        faults = torch.frombuffer(kernel.first_faults(addresses), dtype=torch.int64)
        shape, elements = written[0].shape, torch.full_like(faults, -1)
        for tensor in written:
            offsets = faults - tensor.data_ptr()
            inside = (offsets >= 0) & (offsets < tensor.nbytes)
            elements[inside] = offsets[inside] // tensor.element_size() % shape.numel()
        placed = elements >= 0
        tiles, counts = _tile_numbers(elements, shape, launch.tile)
        if missing := counts - len(tiles[placed].unique()):
            self._gap = f"no workgroup writes to {missing} of {counts} tiles"
        wanted = torch.isin(_tile_numbers(elements, shape, self._sample.tile)[0], torch.tensor(self._sample.workgroups))
        # One that faults elsewhere is run for its message, and one that stores nothing in case other lanes do.
        odd = [(~placed & kind).nonzero().flatten()[:1] for kind in (faults != 0, faults == 0)]
        return [int(number) for number in torch.cat([*odd, (placed & wanted).nonzero().flatten()])]

    def _strays_in(self, sums: torch.Tensor, shape: torch.Size) -> bool:
        assert self._sample
        parts = sums.view(-1, shape[:-2].numel(), *shape[-2:])
        blank = int(bits_of(torch.full([sums.element_size()], POISON, dtype=torch.uint8).view(sums.dtype)))
        starts = [
            (matrix.start * shape[-2] + rows.start) * shape[-1] + columns.start
            for _, matrix, rows, columns in written_tiles(parts, self._sample.tile, blank)
        ]
        tiles, _ = _tile_numbers(torch.tensor(starts, dtype=torch.int64), shape, self._sample.tile)
        return not set(tiles.tolist()) <= set(self._sample.workgroups)


def _near(address: int, buffers: Sequence[torch.Tensor], workspaces: Sequence[torch.Tensor]) -> str:
    """Which buffer a kernel has strayed from, as the end of a sentence; empty if the address is near none."""
    names = ["its output", *["an input"] * (len(buffers) - 1), *["its workspace"] * len(workspaces)]
    for name, tensor in zip(names, (*buffers, *workspaces), strict=True):
        if -GUARD <= (offset := address - tensor.data_ptr()) < tensor.nbytes + GUARD:
            side = "before" if offset < 0 else "in" if offset < tensor.nbytes else "past the end of"
            shape, dtype = "×".join(map(str, tensor.shape)), str(tensor.dtype).removeprefix("torch.")
            return f", {side} {name} of {shape} {dtype}"
    return ""


def _tile_numbers(elements: torch.Tensor, shape: torch.Size, tile: Sequence[int]) -> tuple[torch.Tensor, int]:
    """The tile of each of these elements, counted by matrix, row and column, and how many tiles there are."""
    m, n = shape[-2:]
    rows, columns = -(-m // tile[0]), -(-n // tile[1])
    matrix, row, column = elements // (m * n), elements // n % m // tile[0], elements % n // tile[1]
    return (matrix * rows + row) * columns + column, shape[:-2].numel() * rows * columns
