"""Says how far the winners of a sweep were verified."""

from collections.abc import Sequence

from engine.core.extent import WHOLE, sampled_share
from engine.core.model import Result
from engine.core.text import counted


def verification_summary(winners: Sequence[Result]) -> str:
    """One line about the results of rows that can be exported; empty if none of them was verified here."""
    whole = sum(result.verified == WHOLE for result in winners)
    shares = sorted(share for result in winners if (share := sampled_share(result)) is not None)
    parts = [f"{counted(whole, 'winner')} on every output"] if whole else []
    if shares:
        span = " to ".join(dict.fromkeys(f"{min(100 * share, 99):.2g}%" for share in (shares[0], shares[-1])))
        sampled = counted(len(shares), "winner")
        parts.append(f"{sampled} on a sample ({span} of the tiles) and on all of a smaller problem")
    if not parts:
        return ""
    return f"Verified on {'the GPU' if winners[0].source == 'measured' else 'the emulator'}: {'; '.join(parts)}."
