"""Explains a result in a few sentences: its rank, its roofline figures, its tiling and its resources.

Each states a figure or a difference. None names a cause, since no hardware counter is read, and none gives a rate or a
margin that rests on an estimate.
"""

import math
from collections.abc import Callable, Sequence

from engine.core.code_facts import CodeFacts, occupancy
from engine.core.model import Candidate, Result, Status
from engine.core.text import counted
from engine.core.ties import tie_band
from engine.core.trust import WHOLE, sampled_share
from engine.insight.fit import Fit, fit_of, intensity_of, roof_of, seen_as
from engine.insight.parameters import neighbours, splits_of, value_of, value_text
from engine.insight.words import part_name, percent
from engine.session.leaderboard import Leaderboard
from engine.tables.public_op import pro_rata_mark

_NOTABLE = 0.05  # a smaller difference in padding or balance is not worth a sentence
_MOST_CHANGES = 3
_OPTIONS: dict[str, Callable[[Candidate], bool]] = {
    "split-K": lambda each: splits_of(each) > 1,
    "groups of rows": lambda each: (value_of(each, "GROUP_SIZE_M") or 1) > 1,
    "cache modifier": lambda each: bool(value_of(each, "cache_modifier")),
}


def explain(board: Leaderboard, result: Result, code: CodeFacts | None = None) -> list[str]:
    """The sentences about a result; none if it failed or is a vendor library's."""
    if result.status is not Status.OK or result.candidate.instance.vendor:
        return []
    field, timed = board.contenders(result.problem), result.source == "measured" and result.us
    other = _comparison(board, result, field)
    sentences = (
        _ranking(board, result, field),
        _against_others(board, result),
        *((_options(board, result, field), _one_change(result, field)) if timed else ()),
        _roofline(board, result),
        _tiling(board, result, other),
        _resources(board, result, code),
    )
    return [sentence for sentence in sentences if sentence]


def verification_summary(winners: Sequence[Result]) -> str:
    """One line on how much of the winners' output was verified; empty if none of them was verified here."""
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


def _comparison(board: Leaderboard, result: Result, field: Sequence[Result]) -> Result | None:
    """The result to compare it with: the row's own or, if it is that one, the best of the rest."""
    chosen = board.row(result.problem).result
    options = (*([chosen] if chosen and chosen.us else []), *field)
    return next((each for each in options if each.candidate != result.candidate), None)


def tied(one: Result, other: Result) -> bool:
    first, second = sorted((one, other), key=lambda each: each.ranking_us)
    return first.source == "measured" and second.ranking_us - first.ranking_us <= tie_band(first, second)


def margin(result: Result, other: Result) -> str:
    """How the first measurement compares with the second, such as `3.1% faster than`."""
    if tied(result, other):
        return "within noise of"
    us, other_us = result.ranking_us, other.ranking_us
    ratio = max(us, other_us) / min(us, other_us)
    amount = f"{ratio - 1:.1%}" if ratio < 1.2 else f"{ratio:.2f}×"
    return f"{amount} {'faster' if us < other_us else 'slower'} than"


def _name(candidate: Candidate) -> str:
    instance = candidate.instance
    return instance.vendor or ("AITER's default kernel" if instance.kernel_id is None else f"instance {candidate}")


def _ranking(board: Leaderboard, result: Result, field: Sequence[Result]) -> str:
    row = board.row(result.problem)
    others = [each for each in field if each.candidate != result.candidate]
    own = row.candidate == result.candidate
    opening = "You chose it for this row. " if own and row.by_hand else ""
    if own and (chosen_part := board.hand_chosen_part(result.problem)):
        opening = f"It goes with the kernel that you chose for {part_name(board.op, chosen_part)}. "
    if not result.us:
        return f"{opening}Its output is right. It was not timed, and there is no estimate for it."
    rank = 1 + sum(each.ranking_us < result.ranking_us for each in others)
    if result.source == "estimated":
        among = f" The estimator ranks it number {rank} of the {len(others) + 1} that could take the row."
        return f"{opening}Its output is right, but nothing was timed.{among * bool(others)}"
    if not others:
        return f"{opening}No other candidate for this row has been measured."
    position = "the fastest" if rank == 1 else f"number {rank}"
    gap = f"{margin(result, others[0])} {_name(others[0].candidate)}"
    said = f"{opening}It is {position} of {len(others) + 1} measured, {gap}."
    if not own or row.by_hand or rank == 1:
        return said
    if len(board.group(result.problem)) > 1 and not tied(result, others[0]):
        return f"{said} It has the row because that is chosen together with other problems, not for this one alone."
    if result.candidate == board.plans[result.problem].incumbent:
        return f"{said} Your table has it already, and keeps it unless it is clearly beaten."
    if drawback := board.drawback(others[0]):
        return f"{said} That one is passed over, since {drawback}."
    ends = ((end, result.us_at(end), others[0].us_at(end)) for end in board.bucket(result.problem).ends)
    if ahead := [
        f"at {end} it takes {us:.2f} µs to that one's {its:.2f}" for end, us, its in ends if us and its and us < its
    ]:
        return f"{said} Its row serves a bucket of sizes, and {', and '.join(ahead)}."
    if not tied(result, others[0]):
        return f"{said} It has the row because that serves other sizes too, and is not chosen for this one alone."
    return f"{said} A tie goes to less split-K, and then to the lower id."


def _against_others(board: Leaderboard, result: Result) -> str:
    plan = board.plans[result.problem]
    said = [f"It is what {board.aiter} runs now."] if plan.baseline == result.candidate else []
    if result.source == "measured" and result.us:
        baseline = f"what {board.aiter} runs now{pro_rata_mark(board.op.table, board.baseline(result.problem))}"
        others = (each for each in board.results(result.problem).values() if each.us and each.status is Status.OK)
        clauses = [
            f"{margin(result, other)} {name}"
            for other in others
            if other.candidate != result.candidate
            and (other.candidate == plan.baseline or not other.candidate.instance.is_public_op)
            and (name := baseline if other.candidate == plan.baseline else other.candidate.instance.vendor)
        ]
        said += [f"It is {', and '.join(clauses)}."] if clauses else []
        if rival := board.untimed_rival(result.problem):
            said.append(f"A table's {rival.backend} row claims {rival.us:.4g} µs, which was not timed here.")
    return " ".join(said)


def _options(board: Leaderboard, result: Result, field: Sequence[Result]) -> str:
    """What its split-K, its groups of rows and its cache hint gain, against the best measured candidate without."""
    clauses = []
    fit, options = fit_of(board.op, result.problem, result.candidate, board.setup.target), dict(_OPTIONS)
    if fit.down == 1 or fit.splits > 1:  # there is nothing to group, or split-K has an order of its own
        del options["groups of rows"]
    for without, uses in options.items():
        if uses(result.candidate) and (other := next((each for each in field if not uses(each.candidate)), None)):
            clauses.append(f"{margin(result, other)} the best with no {without}")
    return f"It is {'; '.join(clauses)}." if clauses else ""


def _one_change(result: Result, field: Sequence[Result]) -> str:
    """The measured candidates that differ from it in one parameter alone, the largest differences first."""
    near, clauses = neighbours(result, field), []
    for name in sorted(near, key=lambda name: -abs(math.log(near[name].ranking_us / result.ranking_us))):
        outcome = margin(near[name], result).rpartition(" ")[0]
        clauses.append(f"with {name} {value_text(value_of(near[name].candidate, name))} it is {outcome}")
    return f"All else equal, {'; '.join(clauses[:_MOST_CHANGES])}." if clauses else ""


def _roofline(board: Leaderboard, result: Result) -> str:
    op, problem = board.op, result.problem
    roof, intensity = roof_of(op, problem, board.setup.target), intensity_of(op, problem)
    side, limit = ("memory", "bandwidth") if intensity < roof.ridge else ("compute", "peak rate")
    said = f"At {intensity:,.{int(intensity < 10)}f} operations a byte, the shape is on the roofline's {side} side"
    if result.source == "estimated" or not result.us:
        return f"{said}."
    share = op.work(problem)[0] / result.us / 1e6 / roof.at(intensity)
    return f"{said}; it reaches {percent(share)} of the {roof.basis} {limit}."


def _tiling(board: Leaderboard, result: Result, other: Result | None) -> str:
    def fit(of: Result) -> Fit:
        return fit_of(board.op, of.problem, of.candidate, board.setup.target)

    own, units = fit(result), "CUs" if board.setup.target.amd else "SMs"
    opening = f"Taken as {products}, it" if (products := seen_as(board.op, result.problem)) else "It"
    said = f"{opening} has {_distribution(own, units)}, and {_padding(own)}."
    if other and max(abs(own.balance - (its := fit(other)).balance), abs(own.padding - its.padding)) >= _NOTABLE:
        name = _name(other.candidate)
        said += f" {name[0].upper()}{name[1:]} has {_distribution(its, units)}, and {_padding(its)}."
    return said


def _distribution(fit: Fit, units: str) -> str:
    whole = fit.tiles // fit.splits
    split = f", split into {fit.tiles:,} parts" * (fit.splits > 1)
    tiles = f"{counted(whole, 'tile')}{split} for {fit.cus} {units}"
    if fit.tiles < fit.cus:
        return f"{tiles}, which leaves {fit.cus - fit.tiles} without one"
    return f"{tiles}, {fit.tiles / fit.cus:,.1f} each"


def _padding(fit: Fit) -> str:
    share = "over 99%" if fit.padding > 0.99 else percent(fit.padding)
    return f"{share} of its work is padding" if fit.padding else "no padding"


def _resources(board: Leaderboard, result: Result, code: CodeFacts | None) -> str:
    if not (code and code.launched and code.kernels):
        return ""
    kernel = code.kernels[0]
    subject, spills = "It" if len(code.kernels) == 1 else "Its main kernel", kernel.vgpr_spills + kernel.sgpr_spills
    said = f"{subject} spills {spills or 'no'} register{'s' * (spills != 1)}"
    if room := occupancy(kernel, code.gfx, board.op.tile(result.candidate.instance).threads):
        said += f", and can keep {room.waves:g} of a SIMD's {room.most_waves} waves resident, limited by {room.limit}"
    return f"{said}."
