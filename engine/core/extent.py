"""How much of a kernel's output was compared with the reference: the words of `Result.verified`."""

import re

from engine.core.model import Result

WHOLE = "every output"


def sample_extent(tiles: int, of: int, edges: bool) -> str:
    return f"{tiles} of {of} tiles{', edges included' if edges else ''}"


def sampled_share(result: Result) -> float | None:
    """The share of its tiles that were compared; None unless they were only a sample."""
    counts = re.match(r"(\d{1,18}) of ([1-9]\d{0,18}) tiles", result.verified)
    return int(counts[1]) / int(counts[2]) if counts else None
