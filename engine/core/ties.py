"""When two latencies cannot be told apart, and which candidate then wins."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from engine.core.model import Candidate, Problem, Result

TIE = 0.004  # differences below this fraction do not repeat from one run to the next, however many samples are taken
HOLD = 0.01  # a row that is in the table already stays unless it loses by this much more
BETWEEN_RACES = 0.03  # times from two races on one GPU may differ by this much
SIGMAS = 2.0
_MOST_DOUBT = 2  # of a loser, in standard errors of the winner
_ENDS_WEIGHT = 0.2  # of the ends of a bucket together, beside the size that was asked for


def standard_error(result: Result) -> float:
    return (result.spread_us or 0.0) / math.sqrt(len(result.samples) or 1)


def tie_band(best: Result, other: Result | None = None) -> float:
    """How many µs slower than `best` another result may be and still tie. Estimates have no noise to tie within."""
    if best.us is None or best.source == "estimated":
        return 0.0
    # A loser was dropped after a few noisy samples; its own doubt must not make it a winner.
    doubt = min(standard_error(other or best), _MOST_DOUBT * standard_error(best))
    return max(TIE * best.us, SIGMAS * math.hypot(standard_error(best), doubt))


def beats(ours: Sequence[Result], theirs: Sequence[Result]) -> bool:
    """Whether one row's kernels are faster than another's beyond noise, and so worth a change."""
    new, old = (sum(result.ranking_us for result in each) for each in (ours, theirs))
    return old - new > sum(map(tie_band, ours, theirs)) + HOLD * new


def with_ends(results: Sequence[Result], ends: Sequence[Problem]) -> Sequence[Result]:
    """One problem's results, ranked also by their times at the ends of its bucket.

    One that was not timed at an end is taken to be as far behind there as it is at the problem's own size.
    """
    if not ends:
        return results
    checked = {at: each for at, each in enumerate(results) if each.checks}
    timed = {end: {at: us for at, each in checked.items() if (us := each.us_at(end))} for end in ends}
    ranked, least = list(results), min((each.ranking_us for each in results), default=0.0)
    for at in {at for times in timed.values() if len(times) > 1 for at in times}:
        own = results[at].ranking_us / least
        behind = statistics.fmean(times[at] / min(times.values()) if at in times else own for times in timed.values())
        ranked[at] = replace(results[at], rank_us=least * ((1 - _ENDS_WEIGHT) * own + _ENDS_WEIGHT * behind))
    return ranked


def pick(
    contenders: Sequence[Sequence[Result]], incumbent: Candidate | None = None, in_turn: bool = False
) -> Sequence[Result]:
    """The winner among contenders, each given as ok results on the same problems, in the same order.

    Over several problems, the best has the least total slowdown from each problem's fastest or, if they are run
    `in_turn`, the least total time. A tie goes to the incumbent, then to no split-K, whose atomics are not
    deterministic, then to the lower id.
    """
    columns = [[result.ranking_us for result in column] for column in zip(*contenders, strict=True)]
    units = list(map(min, columns))
    if in_turn:
        units = [sum(units) / len(units)] * len(units)
    slowdowns = ([each / us for each in column] for column, us in zip(columns, units, strict=True))
    costs: list[float] = list(map(sum, zip(*slowdowns, strict=True)))

    def has_incumbent(row: Sequence[Result]) -> bool:
        return any(result.candidate == incumbent for result in row)

    least = min(costs)
    best = contenders[costs.index(least)]
    # No band is wider than this, so most rows need no closer look.
    widest = sum(_MOST_DOUBT * tie_band(each) / us + HOLD for each, us in zip(best, units, strict=True))

    def tied(row: Sequence[Result], cost: float) -> bool:
        band = sum(tie_band(fastest, result) / us for fastest, result, us in zip(best, row, units, strict=True))
        if band and has_incumbent(row):
            band += HOLD * len(row)
        return cost <= least + band

    def preference(row: Sequence[Result]) -> tuple[bool, int, int]:
        candidate = row[0].candidate
        return not has_incumbent(row), candidate.split_k, candidate.instance.kernel_id or 0

    ties = (row for row, cost in zip(contenders, costs, strict=True) if cost <= least + widest and tied(row, cost))
    return min(ties, key=preference, default=best)  # with no latency at all, none ties
