"""Kernel time as AITER defines it: the sum of a call's activity on the GPU, with no launch overhead."""

import itertools
import time
from collections.abc import Callable, Sequence
from functools import cache

import torch

from engine.core.errors import UserError
from engine.core.trust import times_among

Bursts = Sequence[tuple[Callable[[], None], int]]

# At both ends of each attempt. The profiler drops what seems to lie outside its window, by a clock that it matches to
# ROCm's only roughly, and it does not wait for rocprofiler to hand over the last records.
_PAUSES_S = (0.0, 0.01, 0.1)
_ATTEMPTS = 3  # at bursts whose readings are mostly no times
_BALLAST = 2**25  # floats. Summing them takes about as long as Python needs to queue a call.


def time_bursts(bursts: Bursts) -> list[list[float]]:
    """Make each call so many times in a row, and return the µs that each time took.

    At least half of each burst's readings are times. The others, such as zeros, are for the caller to leave out.
    """
    for _ in range(_ATTEMPTS):
        readings = _by_events(bursts) if needs_events() else _by_profiler(bursts)
        if all(2 * len(times_among(burst)) >= len(burst) for burst in readings):
            return readings
    raise UserError("the GPU's timer keeps reading zero, or no number, so nothing can be timed")


@cache
def needs_events() -> bool:
    """Whether this is a ROCm build of torch whose profiler sees no kernels, as when it has no tracer or lost it."""
    if not torch.version.hip:
        return False
    if torch.autograd.ProfilerActivity.CUDA not in torch.profiler.supported_activities():
        return True
    values = torch.zeros(1, device="cuda")
    return not any(_profile([(values.neg_, 2)], pause) for pause in _PAUSES_S)


def _by_profiler(bursts: Bursts) -> list[list[float]]:
    """Time with the GPU's own time stamps, which a busy CPU does not disturb. Starting and reading the profiler is
    most of what AITER's tuner pays for a short kernel, so one session covers all the bursts.
    """
    for pause in _PAUSES_S:
        activity = _profile(bursts, pause)
        pairs = [(times, count) for times, (_, count) in zip(activity, bursts, strict=False)]
        if len(activity) == len(bursts) and all(times and len(times) % count == 0 for times, count in pairs):
            return [_per_call(times, count) for times, count in pairs]
    raise UserError("torch's profiler keeps losing kernels, so nothing can be timed; is another profiler attached?")


def _profile(bursts: Bursts, pause_s: float) -> list[list[float]]:
    """The durations of the GPU's activities, split where a marker kernel ran."""
    marker = torch.empty(1, dtype=torch.int16, device="cuda")
    # `torch.profiler` wraps this class, and spends seconds importing torch's compiler.
    with torch.autograd.profiler.profile(use_cpu=False, use_device="cuda", use_kineto=True) as session:
        time.sleep(pause_s)
        for call, count in bursts:
            marker.bitwise_not_()
            for _ in range(count):
                call()
        marker.bitwise_not_()
        torch.cuda.synchronize()
        time.sleep(pause_s)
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


def _by_events(bursts: Bursts) -> list[list[float]]:
    """Time with events, which also count the gaps between kernels. Python's launching is hidden behind other work."""
    ballast, times = torch.zeros(_BALLAST, device="cuda"), []
    for call, count in bursts:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
        ballast.expand(4 * len(events), -1).sum()
        events[0].record()
        for event in events[1:]:
            call()
            event.record()
        events[-1].synchronize()
        times.append([start.elapsed_time(end) * 1000 for start, end in itertools.pairwise(events)])
    return times
