"""Formatting of numbers, latencies and tooltips."""

import html

from engine.core.model import Candidate, Result, Status
from engine.ops.base import Op


def figure(value: float) -> str:
    return f"{value:.2f}" if value < 100 else f"{value:.1f}" if value < 1000 else f"{value:.0f}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def marked(text: str, estimated: bool) -> str:
    """Prefix ≈ to anything derived from an estimate."""
    return f"≈{text}" if estimated else text


def spread(result: Result) -> float | None:
    """The samples' spread; None for a single sample, which is all that a clear loser may get."""
    return None if len(result.samples) == 1 else result.spread_us


def latency(result: Result) -> str:
    """The latency with its unit and spread, or the status if there is none."""
    if result.us is None:
        return "no estimate" if result.status is Status.OK else result.status.value
    doubt = "" if (us := spread(result)) is None else f" ± {figure(us)}"
    return marked(f"{figure(result.us)}{doubt} µs", result.source == "estimated")


def rates(op: Op, result: Result) -> tuple[float, float] | None:
    """TFLOP/s and GB/s."""
    if not result.us:
        return None
    operations, moved = op.work(result.problem)
    return operations / result.us / 1e6, moved / result.us / 1e3


def candidate_title(candidate: Candidate) -> str:
    if candidate.instance.vendor:
        return candidate.instance.vendor
    return "AITER's default kernel" if candidate.instance.kernel_id is None else f"Instance {candidate}"


def stem(size: str) -> str:
    """`pad` for `pad_h` and `pad_end_w`. Sizes with one stem are shown as one while they are equal."""
    return size.partition("_")[0]


def shortened(text: str, most: int) -> str:
    tail = most // 4
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is HTML, so say that it is, and escape it."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""
