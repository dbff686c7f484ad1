"""The rows of a report: the entries of a workload with their fates, or the winners of a plain sweep."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from engine.audit.summary import row_of
from engine.core.model import Problem, Result
from engine.core.outcomes import Outcome
from engine.core.ties import tie_band
from engine.core.trust import is_time
from engine.core.workload import Audited, Entry
from engine.export.policy import LEAVES_OUT, flatters, is_timed
from engine.report.fates import as_chosen
from engine.session.leaderboard import Leaderboard
from engine.session.vendor_win import vendor_win, winner

VERDICTS = ("faster", "level", "slower", "not compared", "no winner", "left out")


@dataclass(frozen=True)
class Row:
    """One problem, or the parts of one table row, such as a MoE layer."""

    outcome: Outcome
    verdict: str  # a workload's fate, or one of `VERDICTS`
    board: Leaderboard | None  # if it was swept
    note: str = ""

    @property
    def entry(self) -> Entry:
        return self.outcome.audited.entry

    @property
    def estimated(self) -> bool:
        return bool(self.board and self.board.setup.source == "estimated")

    @property
    def ratio(self) -> float | None:
        before, after = self.outcome.before_us, self.outcome.after_us
        return before / after if before and after else None

    @cached_property
    def winners(self) -> list[Result]:
        """The result that is chosen for each of its parts; none unless all have one."""
        found = [winner(self.board, each) for each in self.entry.problems] if self.board else []
        timed = [each for each in found if each and is_time(each.ranking_us)]
        return timed if len(timed) == len(found) else []

    @property
    def is_baseline(self) -> bool:
        """Whether the winner is what AITER runs today."""
        plans = self.board.plans if self.board else {}
        return bool(self.winners) and all(each.candidate == plans[each.problem].baseline for each in self.winners)

    @property
    def us(self) -> float | None:
        """The time of what is to run. A new kernel has one even if the baseline has none."""
        alone = sum(each.ranking_us for each in self.winners) if self.outcome.fate == "written" else 0
        return self.outcome.after_us or alone or None

    @cached_property
    def sizes(self) -> str:
        cells = row_of(self.outcome.audited)
        return cells["sizes"] if len(self.entry.problems) != 1 else _sizes(self.entry.problems[0], cells["sizes"])

    @property
    def dtype(self) -> str:
        return next((each.dtype for each in self.entry.problems), "")


def entry_row(outcome: Outcome, board: Leaderboard | None) -> Row:
    swept = board and outcome.audited.entry.problems and all(p in board.plans for p in outcome.audited.entry.problems)
    return Row(outcome, outcome.fate, board if swept else None, outcome.reason)


def winner_rows(board: Leaderboard) -> Iterator[Row]:
    """What the session has chosen for each problem, whether or not an export would write it."""
    for parts in dict.fromkeys(tuple(board.op.table.parts(problem)) for problem in board.plans):
        if all(each in board.plans for each in parts):
            entry = Entry(board.op.name, parts, calls=board.plans[parts[0]].calls)
            outcome = as_chosen(board, Audited(entry, "untuned"))
            yield _winner_row(board, outcome)
        else:
            entry = Entry(board.op.name, parts)
            yield Row(Outcome(Audited(entry, "untuned"), "held back"), "no winner", None, "a part is not swept yet")


def _winner_row(board: Leaderboard, outcome: Outcome) -> Row:
    problems = outcome.audited.entry.problems
    chosen = [board.row(each) for each in problems]
    if outcome.fate != "written":
        untimed = Outcome(outcome.audited, outcome.fate)  # so that it takes no part in the gain
        if any(each.left_out for each in chosen):
            return Row(untimed, "left out", board, "you left it out")
        return Row(untimed, "no winner", board, next((each.blocker for each in chosen if each.blocker), ""))
    results = [result for each in problems if (result := winner(board, each))]
    notes = ["chosen by hand" for each in chosen if each.by_hand] + [each.reason for each in results if each.reason]
    if not (outcome.before_us and outcome.after_us):
        baselines = list(map(board.baseline, problems))
        if all(map(is_timed, baselines)) and flatters(board, results, baselines):
            notes.append(f"the winner's time {LEAVES_OUT}")
        return Row(outcome, "not compared", board, "; ".join(dict.fromkeys(notes or [_why_alone(board, problems[0])])))
    today = [board.baseline(each) or board.vendor(each) for each in problems]
    noise = sum(map(tie_band, results, today))
    saved = outcome.before_us - outcome.after_us
    verdict = "level" if abs(saved) <= noise else "faster" if saved > 0 else "slower"
    notes += ["no kernel beats the library" for each in problems if vendor_win(board, each)]
    return Row(outcome, verdict, board, "; ".join(dict.fromkeys(notes)))


def _why_alone(board: Leaderboard, problem: Problem) -> str:
    baseline = board.baseline(problem) or (None if board.setup.target.amd else board.vendor(problem))
    if baseline and baseline.reason:
        return f"the baseline has no time to rely on: {baseline.reason}"
    if rival := board.untimed_rival(problem):
        return f"AITER runs a kernel of {rival.backend}, which was not timed here"
    if baseline and baseline.source == "measured":
        return "the baseline was timed on another card"
    library = board.vendor(problem)
    beside = f"; {library.candidate} takes {library.ranking_us:.2f} µs" if library and is_timed(library) else ""
    return f"the baseline has no time in this session{beside}"


def _sizes(problem: Problem, in_full: str) -> str:
    """A long list of sizes leaves out those at their usual value."""
    return in_full if len(problem.sizes) <= 4 else str(problem).removesuffix(f" {problem.dtype}")
