"""Kernel time as AITER defines it: the sum of a call's activity on the GPU, with no launch overhead."""

from collections.abc import Callable, Sequence

import torch

from engine.errors import UserError

_ATTEMPTS = 3


def time_bursts(bursts: Sequence[tuple[Callable[[], None], int]]) -> list[list[float]]:
    """Make each call so many times in a row, and return the µs that each time took.

    Starting and reading the profiler is most of what AITER's tuner pays for a short kernel, so one session covers
    all the bursts. The GPU's own time stamps are read, which a busy CPU does not disturb.
    """
    for _ in range(_ATTEMPTS):
        activity = _profile(bursts)
        if len(activity) == len(bursts) and all(
            times and len(times) % count == 0 for times, (_, count) in zip(activity, bursts, strict=True)
        ):
            return [_per_call(times, count) for times, (_, count) in zip(activity, bursts, strict=True)]
    raise UserError("torch's profiler keeps losing kernels, so nothing can be timed; is another profiler attached?")


def _profile(bursts: Sequence[tuple[Callable[[], None], int]]) -> list[list[float]]:
    """The durations of the GPU's activities, split where a marker kernel ran."""
    marker = torch.empty(1, dtype=torch.int16, device="cuda")
    # `torch.profiler` wraps this class, and spends seconds importing torch's compiler.
    with torch.autograd.profiler.profile(use_cpu=False, use_device="cuda", use_kineto=True) as session:
        for call, count in bursts:
            marker.bitwise_not_()
            for _ in range(count):
                call()
        marker.bitwise_not_()
        torch.cuda.synchronize()
    on_gpu = torch.autograd.DeviceType.CUDA
    events = [event for event in session.kineto_results.events() if event.device_type() == on_gpu]
    events.sort(key=lambda event: event.start_ns())
    groups: list[list[float]] = [[]]
    marker_name = events[-1].name() if events else ""
    for event in events:
        if event.name() == marker_name:
            groups.append([])
        else:
            groups[-1].append(event.duration_ns() / 1000)
    return groups[1:-1]


def _per_call(times: list[float], calls: int) -> list[float]:
    each = len(times) // calls  # a split-K call clears its output first
    return [sum(times[first : first + each]) for first in range(0, len(times), each)]
