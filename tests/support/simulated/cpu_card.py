"""A made-up GPU for the real bench: its memory is the CPU's, and its clock shows what kernels have said they took."""

import os

import torch

from engine.devices import gpu, timer, watch
from engine.ops.runner import Kernel

_spent: list[float] = []


def spend(us: float) -> None:
    _spent.append(us)


def install() -> None:
    gpu.GpuBench.torch_device = "cpu"
    gpu.gpu_probe, watch._PAUSE_S = lambda: float, 0
    timer.needs_events, timer._by_profiler = lambda: False, _by_clock
    torch.cuda.mem_get_info = lambda: (2**24, 2**24)
    make = gpu.GpuBench.__init__

    def with_made_up_kernels(bench, *arguments):
        make(bench, *arguments)
        bench.runner.kernel = lambda case, candidate, _: _kernel(bench, 10 + (candidate.instance.kernel_id or 99))

    gpu.GpuBench.__init__ = with_made_up_kernels


def _kernel(bench, us):
    """It gives the reference's output."""

    def launch(buffers):
        spend(us)
        for dataset, want in zip(bench.datasets, bench._references, strict=True):
            if buffers[1] is dataset.inputs[0]:
                buffers[0].copy_(want)

    return Kernel(launch)


def _by_clock(bursts):
    def us(call):
        _spent.clear()
        call()
        return sum(_spent) or _emulated_us()

    return [[us(call) for _ in range(count)] for call, count in bursts]


def _emulated_us():
    """For the real AITER: the kernel that it has just run on the emulator takes its tile's K, in µs."""
    assert "EMULATED_AITER" in os.environ, "no kernel ran"
    from tests.support import emulated_aiter

    return float(emulated_aiter.launches(emulated_aiter.settings()[0])[-1].function.split("_")[2].split("x")[3])
