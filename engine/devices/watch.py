"""Notices when a GPU is not fit to time on: another process is using it, or its clock has fallen."""

import math
import time
from collections.abc import Callable

import torch

from engine.core.trust import is_time, times_among

# Passes over the same memory. The long probe outlasts any time slice, and the short one does not.
_SHORT, _LONG = 1, 24
_SHARED, _SLOWED = 1.3, 1.1
_PAUSE_S, _TIMEOUT_S = 0.1, 5.0


class Watch:
    """Detects disturbance by timing a fixed probe. `probe` gives the time that so many passes over memory take."""

    def __init__(self, probe: Callable[[int], float]) -> None:
        self._probe = probe
        self._pass = min(times_among(probe(_SHORT) for _ in range(8)), default=math.inf)
        self._best, self._gave_up = math.inf, False

    def trouble(self) -> str:
        """What is wrong now, if anything. It must last: a hiccup is an outlier, and our own load fades in a moment."""
        found = ""
        for pause in (0, 0, _PAUSE_S, _PAUSE_S):
            time.sleep(pause)
            if not is_time(took := self._probe(_LONG)):
                continue
            self._best = min(self._best, took)
            if took > _SHARED * self._pass * _LONG / _SHORT:
                found = "another process was using the GPU"
            elif took > _SLOWED * self._best:
                found = "the GPU had slowed down since the sweep began"
            else:
                self._gave_up = False
                return ""
            if self._gave_up:
                break
        return found

    def wait(self) -> str:
        """Give trouble time to pass, once for each spell of it. Returns what is left."""
        deadline = time.monotonic() + _TIMEOUT_S
        while (trouble := self.trouble()) and not self._gave_up:
            self._gave_up = time.monotonic() > deadline
        return trouble


def gpu_probe() -> Callable[[int], float]:
    """A probe for `Watch`. It is timed by events, which, unlike the profiler, cost nothing to start."""
    values = torch.ones(2**25, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def probe(passes: int) -> float:
        values.sum()  # keeps the GPU busy while the rest is queued
        start.record()
        values.expand(2 * passes, -1).sum()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    return probe
