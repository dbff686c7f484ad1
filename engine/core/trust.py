"""Which readings and measured times can be relied on."""

import math
from collections.abc import Iterable

from engine.core.model import Result, Setup, Status

# The key in `Setup.versions`, and its values. A setup has the key only for events, which read longer.
TIMER, PROFILER, EVENTS = "timer", "profiler", "events"


def is_time(reading: float) -> bool:
    """Whether a reading can be a time. A timer that loses a time stamp gives zero, less, NaN or infinity."""
    return 0 < reading < math.inf


def times_among(readings: Iterable[float]) -> list[float]:
    return [reading for reading in readings if is_time(reading)]


def was_disturbed(result: Result) -> bool:
    """Whether it is correct, but was timed on a GPU that was shared or had slowed down."""
    return result.status is Status.OK and bool(result.reason)


def by_events(setup: Setup) -> bool:
    return setup.versions.get(TIMER) == EVENTS
