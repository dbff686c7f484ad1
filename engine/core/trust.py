"""How far a result can be trusted: how much of its output was verified, and whether its time is reliable."""

import math
import re
from collections.abc import Iterable

from engine.core.model import Result, Setup, Status

WHOLE = "every output"  # `Result.verified` unless it was a sample
# The key in `Setup.versions`, and its values. A setup has the key only for events, which read longer.
TIMER, PROFILER, EVENTS = "timer", "profiler", "events"
_SAMPLE = re.compile(r"(\d{1,18}) of ([1-9]\d{0,18}) tiles")


def sample_extent(tiles: int, of: int, edges: bool) -> str:
    return f"{tiles} of {of} tiles{', edges included' if edges else ''}"


def sampled_share(result: Result) -> float | None:
    """The share of its tiles that were compared; None unless they were only a sample."""
    counts = result.verified != WHOLE and _SAMPLE.match(result.verified)
    return int(counts[1]) / int(counts[2]) if counts else None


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
