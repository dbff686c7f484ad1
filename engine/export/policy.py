"""The one rule for every write: a row goes out only if it is no slower than what AITER would run without it.

Times from one race are compared where there are any, and else recorded times, with a margin. What cannot be
compared is unknown, and is held back too. A kernel that is not built here races through AITER's own op. If that op
fails, the cause may be how it was set up or called, so that proves nothing.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from engine.core.model import Candidate, Case, Check, Problem, Result, Status, TableRow
from engine.core.ties import BETWEEN_RACES, beats, tie_band
from engine.core.trust import by_events
from engine.session.leaderboard import Leaderboard
from engine.tables.lookup import Run
from engine.tables.public_op import is_foreign, stands_for

MACHINE_MARGIN = 0.10  # cards that share a key, such as MI350X and MI355X, differ by about this much
OVERRIDE = "choose its kernel by hand, or pass --force"
LEAVES_OUT = "alone leaves out the quantising between the stages"
_LACKS_WORK = f"{LEAVES_OUT}. Time both in AITER; then {OVERRIDE}"
_SMALLEST_TILE = 16  # rows; no kernel is faster on fewer
_FAULTS = (Status.WRONG, Status.UNSUPPORTED, Status.CRASHED, Status.TIMEOUT)


class Speed(IntEnum):
    """How a new kernel compares with what runs today. The least of several decides."""

    SLOWER = 0
    UNKNOWN = 1
    LEVEL = 2
    FASTER = 3


class Verdict(NamedTuple):
    """The policy's answer for one row."""

    speed: Speed
    reason: str = ""  # if it is slower or unknown; then with what would settle it

    @property
    def passes(self) -> bool:
        return self.speed >= Speed.LEVEL


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: verdict.speed, default=Verdict(Speed.LEVEL))


def by_race(ours: Sequence[Result], theirs: Sequence[Result], min_gain_pct: float = 0.0) -> Speed:
    """Compare two rows' results from one session. A gain must be above the noise and `min_gain_pct`."""
    new, old = (sum(result.ranking_us for result in each) for each in (ours, theirs))
    if new > old + sum(map(tie_band, theirs, ours)):
        return Speed.SLOWER
    gains = beats(ours, theirs) and new <= old * (1 - min_gain_pct / 100)
    return Speed.FASTER if gains else Speed.LEVEL


def by_record(us: float, least_us: float, most_us: float, margin: float = MACHINE_MARGIN) -> Speed:
    """Compare a time with one from another day or machine, which is known only to lie between two bounds."""
    if us < least_us * (1 - margin):
        return Speed.FASTER
    return Speed.SLOWER if us >= most_us else Speed.UNKNOWN


def recorded_range(row: TableRow, problem: Problem, axis: str) -> tuple[float, float]:
    """Bounds on the time of the row's kernel on a problem that is padded to that row."""
    steps = [-(-dict(each.sizes).get(axis, 1) // _SMALLEST_TILE) for each in (problem, row.problem)]
    us, scale = row.choice.us or 0.0, steps[0] / steps[1]
    return us * min(1.0, scale), us * max(1.0, scale)


def against_record(us: float | None, runs: Sequence[Run], axis: str, margin: float = MACHINE_MARGIN) -> Verdict:
    """Compare a row's time (None for an estimate) with the recorded times of the rows that it would displace."""
    rows = [run.row for run in runs if run.row]
    if len(rows) < len(runs) or not all(row.measured for row in rows):
        return Verdict(Speed.UNKNOWN, f"it would displace {in_words(runs)}, which has not been timed")
    if us is None:
        return Verdict(Speed.SLOWER, f"an estimate never displaces a measured row, and AITER runs {in_words(runs)}")
    ranges = [recorded_range(row, run.problem, axis) for row, run in zip(rows, runs, strict=True)]
    speed = by_record(us, sum(least for least, _ in ranges), sum(most for _, most in ranges), margin)
    told = (
        f"AITER runs {in_words(runs)}, on record at {sum(row.choice.us or 0 for row in rows):.2f} µs against {us:.2f}"
    )
    doubt = f", which is too close to tell: times from different machines or sizes must differ by over {margin:.0%}"
    return Verdict(speed, told + doubt * (speed is Speed.UNKNOWN))


def in_words(runs: Sequence[Run]) -> str:
    """Name the kernel that AITER runs and the row that it comes from, for a message."""
    run = next((each for each in runs if each.candidate is None), runs[0])
    if run.row is None:
        known = run.candidate or run.launch.backend in ("skinny", "cktile")
        return f"its default, {run.kernel}" if known else "AITER's default kernel, of assembly or FlyDSL"
    return f"{run.kernel} from {run.row.where}{' by padding' * (run.how == 'padded')}"


def is_timed(result: Result | None) -> bool:
    """Whether this is a measurement from a GPU that was neither shared nor slowed."""
    return bool(result and result.status is Status.OK and result.source == "measured" and not result.reason)


def failure(result: Result | None) -> str:
    """How the kernel went wrong, if it did. A failed build says nothing of AITER's own."""
    ends: list[Result | Check] = [result, *result.checks] if result else []
    return next((f"{end.status.value}: {end.reason}" for end in ends if end.status in _FAULTS), "")


def lacks_work(board: Leaderboard, results: Iterable[Result | None]) -> bool:
    """Whether production adds work to any of these times, which other kernels do within their own."""
    return any(each and board.untimed_us(each.problem, each.candidate) for each in results)


def flatters(board: Leaderboard, ahead: Iterable[Result | None], behind: Iterable[Result | None]) -> bool:
    """Whether the results that are ahead may be so only for the work that their times leave out."""
    return lacks_work(board, ahead) and not lacks_work(board, behind)


def _between_races(new: float, old: float, runs: Sequence[Run]) -> Verdict:
    told = f"AITER runs {in_words(runs)}, which took {old:.2f} µs against {new:.2f}"
    return Verdict(Speed.SLOWER if new > old * (1 + BETWEEN_RACES) else Speed.LEVEL, told)


class Policy:
    """Judges a session's results against what AITER runs."""

    def __init__(self, board: Leaderboard, min_gain_pct: float = 0.0) -> None:
        self._board, self._min_gain_pct = board, min_gain_pct
        self.by_events = by_events(board.setup)  # such times do not compare with a table's

    def at_own_size(self, results: Sequence[Result], runs: Sequence[Run]) -> Verdict:
        """Judge a row at its own size. `results` and `runs` have an entry for each kernel of the row."""
        if any(run.fails or (len(runs) > 1 and run.row and run.row.problem.dtype != run.problem.dtype) for run in runs):
            return Verdict(Speed.FASTER)  # AITER raises, or gives a layer the kernels of another activation
        if all(result.candidate == run.candidate for result, run in zip(results, runs, strict=True)):
            return Verdict(Speed.LEVEL)
        if results[0].source == "estimated":
            return self._by_estimates(results, runs)
        if any(self._is_broken(result.problem, run) for result, run in zip(results, runs, strict=True)):
            return Verdict(Speed.FASTER)
        theirs = self._theirs([result.problem for result in results], runs)
        if len(timed := [each for each in theirs if each and is_timed(each)]) == len(runs):
            return self._by_race(results, timed, runs)
        if all(run.candidate and run.row and not run.row.measured for run in runs):  # never more than a guess
            return Verdict(Speed.FASTER)
        if self.by_events:
            verdict = Verdict(Speed.UNKNOWN, f"times by events do not compare with that of {in_words(runs)}")
        else:
            ours, margin = sum(each.us or 0 for each in results), max(MACHINE_MARGIN, self._min_gain_pct / 100)
            at_this_size = [run._replace(problem=result.problem) for result, run in zip(results, runs, strict=True)]
            verdict = against_record(ours, at_this_size, self._board.op.table.axis, margin)
            if verdict.passes and lacks_work(self._board, results):  # AITER's tuner adds it to the time that it records
                return Verdict(Speed.UNKNOWN, f"{verdict.reason}, but the latter {_LACKS_WORK}")
        if verdict.speed is not Speed.UNKNOWN:
            return verdict
        if not is_foreign(runs) and any(map(failure, theirs)):  # it refuses the row's own size
            return Verdict(Speed.UNKNOWN, f"{verdict.reason}. Sweep that size too, which races the two")
        if all(run.candidate for run in runs):
            return Verdict(Speed.UNKNOWN, f"{verdict.reason}. Sweep again with this table, which races the two")
        untimed = self._why_untimed(results[0].problem, runs)
        return Verdict(Speed.UNKNOWN, f"{verdict.reason}{untimed}. Time both in AITER; then {OVERRIDE}")

    def at_other_size(self, results: Sequence[Result], runs: Sequence[Run]) -> Verdict:
        """Judge a row at a size that it would capture. If that size was not timed, its own size stands in."""
        pairs = list(zip(results, runs, strict=True))
        ours = [self._tried(run.problem, result.candidate) for result, run in pairs]
        theirs = self._theirs([run.problem for run in runs], runs)
        timed = [each for each in (*ours, *theirs) if each and is_timed(each)]
        if fault := next(filter(None, map(failure, ours)), ""):
            verdict = Verdict(Speed.SLOWER, f"its kernel is {fault}")
        elif len(timed) == 2 * len(runs):
            verdict = self._by_race(timed[: len(runs)], timed[len(runs) :], runs)
        else:
            by_checks = self._by_public_op(results, runs) if is_foreign(runs) else self._by_checks(pairs)
            verdict = by_checks or self.at_own_size(results, runs)
        return Verdict(verdict.speed, f"its row would also serve {runs[0].problem}, and there {verdict.reason}")

    def _tried(self, problem: Problem, candidate: Candidate | None) -> Result | None:
        return self._board.results(problem).get(candidate) if candidate else None

    def _is_broken(self, problem: Problem, run: Run) -> bool:
        """Whether the run's kernel failed on the problem. To refuse a size that AITER never gives it is no failure."""
        tried = self._tried(problem, run.candidate)
        refused = tried is not None and tried.status is Status.UNSUPPORTED
        return self._is_given(problem, run) if refused else bool(failure(tried))

    def _is_given(self, problem: Problem, run: Run) -> bool:
        plan = self._board.plans[problem]
        return run.problem.sizes == problem.sizes or run.candidate == (plan.incumbent or plan.baseline)

    def _theirs(self, problems: Sequence[Problem], runs: Sequence[Run]) -> list[Result | None]:
        """The results, on these parts of a row, of the kernels in `runs`."""
        if is_foreign(runs):
            return [self._public_op(problem, problem, runs) for problem in problems]
        return [self._tried(problem, run.candidate) for problem, run in zip(problems, runs, strict=True)]

    def _public_op(self, problem: Problem, size: Problem, runs: Sequence[Run]) -> Result | None:
        """The problem's latest result of AITER's own op among those that ran the kernels in `runs` at `size`."""
        results = reversed(list(self._board.results(problem).values()))
        return next((each for each in results if stands_for(each.candidate, size, runs)), None)

    def _why_untimed(self, problem: Problem, runs: Sequence[Run]) -> str:
        """How AITER's own op failed at the size of `runs`, if it was tried."""
        size = runs[0].problem
        if (result := self._public_op(problem, size, runs)) is None:
            return ""
        ends: list[Result | Check] = [result] if size == problem else [c for c in result.checks if c.case == Case(size)]
        return "".join(f"; {result.candidate} gave no time to rely on ({end.reason})" for end in ends if end.reason)

    def _by_race(self, ours: Sequence[Result], theirs: Sequence[Result], runs: Sequence[Run]) -> Verdict:
        new, old = (sum(result.ranking_us for result in each) for each in (ours, theirs))
        told = f"AITER runs {in_words(runs)}, which took {old:.2f} µs against {new:.2f}"
        verdict = Verdict(by_race(ours, theirs, self._min_gain_pct), told)
        ahead, behind = (ours, theirs) if verdict.passes else (theirs, ours)
        if flatters(self._board, ahead, behind):
            return Verdict(Speed.UNKNOWN, f"{told}, but the {'latter' if verdict.passes else 'former'} {_LACKS_WORK}")
        return verdict

    def _by_checks(self, pairs: Sequence[tuple[Result, Run]]) -> Verdict | None:
        """Judge by the times that the sweep took at a captured size; None if it took none."""
        new = old = 0.0
        for result, run in pairs:
            if result.candidate != run.candidate:
                other = self._tried(result.problem, run.candidate)
                ours, theirs = result.us_at(run.problem), other and other.us_at(run.problem)
                if not (ours and theirs) or lacks_work(self._board, [result]) != lacks_work(self._board, [other]):
                    return None
                new, old = new + ours, old + theirs
        return _between_races(new, old, [run for _, run in pairs])

    def _by_public_op(self, results: Sequence[Result], runs: Sequence[Run]) -> Verdict | None:
        """Likewise against AITER's own op: at this size, or else at the nearest where it ran the same kernels."""
        axis, first = self._board.op.table.axis, results[0]
        wanted, timed = dict(runs[0].problem.sizes)[axis], (each.case.problem for each in first.checks if each.us)
        for count in sorted({dict(size.sizes)[axis] for size in timed}, key=lambda count: abs(count - wanted)):
            times = []
            for result in results:
                size = result.problem.resized(**{axis: count})
                theirs = self._public_op(result.problem, size, runs)
                times.append((result.us_at(size) or 0.0, (theirs and theirs.us_at(size)) or 0.0))
            if all(map(all, times)):
                return _between_races(sum(new for new, _ in times), sum(old for _, old in times), runs)
        return None

    def _by_estimates(self, results: Sequence[Result], runs: Sequence[Run]) -> Verdict:
        if measured := [run for run in runs if run.row and run.row.measured]:
            return against_record(None, measured, self._board.op.table.axis)
        ours = theirs = 0.0
        for result, run in zip(results, runs, strict=True):
            estimates = {each.candidate: each for each in self._board.plans[result.problem].estimates}
            if run.candidate is None or run.candidate not in estimates:
                cause = f"it would displace {in_words(runs)}, which cannot be estimated"
                return Verdict(Speed.UNKNOWN, f"{cause}. Time both in AITER; then {OVERRIDE}")
            refused = estimates[run.candidate].unsupported and self._is_given(result.problem, run)
            if refused or self._is_broken(result.problem, run):
                return Verdict(Speed.FASTER)
            ours, theirs = ours + (result.us or 0), theirs + estimates[run.candidate].us
        told = f"AITER runs {in_words(runs)}, estimated at {theirs:.2f} µs against {ours:.2f}"
        return Verdict(Speed.SLOWER if ours > theirs else Speed.LEVEL, told)
