"""Says how far the winners of a sweep were verified."""

from collections.abc import Sequence

from engine.core.extent import WHOLE, sampled_share
from engine.core.model import Result


def verification_summary(winners: Sequence[Result]) -> str:
    """One line about the results of rows that can be exported; empty if none of them was verified here."""
    whole = sum(result.verified == WHOLE for result in winners)
    shares = sorted(share for result in winners if (share := sampled_share(result)) is not None)
    parts = [f"{_winners(whole)} on every output"] if whole else []
    if shares:
        span = " to ".join(dict.fromkeys(f"{min(100 * share, 99):.2g}%" for share in (shares[0], shares[-1])))
        parts.append(f"{_winners(len(shares))} on a sample ({span} of the tiles) and on all of a smaller problem")
    if not parts:
        return ""
    return f"Verified on {'the GPU' if winners[0].source == 'measured' else 'the emulator'}: {'; '.join(parts)}."


def _winners(count: int) -> str:
    return f"{count:,} winner{'s' * (count != 1)}"
