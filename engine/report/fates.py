"""What became of each entry of a workload, and its time before and after."""

from collections.abc import Sequence
from dataclasses import replace

from engine.core.events import Change, Exported
from engine.core.model import Candidate, Problem, Result, Status
from engine.core.outcomes import Fate, Outcome
from engine.core.trust import times_among
from engine.core.workload import Audited
from engine.export.policy import flatters, is_timed
from engine.ops.base import Op
from engine.session.leaderboard import Leaderboard
from engine.session.vendor_win import vendor_win

_NOT_SWEPT = "not swept yet: tune again to go on"


def unswept(audited: Audited, failure: str) -> Outcome:
    """The outcome of an entry that no export has decided. `failure` is its op's, if that failed."""
    if audited.state == "unsupported":
        return Outcome(audited, "unsupported", audited.reason or audited.entry.unsupported)
    if audited.state in ("tuned", "padded"):
        padded = f"another size's row serves it ({audited.reason})"
        return Outcome(audited, "kept", "AITER has a row for it" if audited.state == "tuned" else padded)
    return Outcome(audited, "failed", failure) if failure else Outcome(audited, "held back", _NOT_SWEPT)


def as_chosen(board: Leaderboard | None, audited: Audited) -> Outcome:
    """The outcome of an entry if its chosen row were written, which an export has yet to decide."""
    problems = audited.entry.problems
    if not (board and problems and all(each in board.plans for each in problems)):
        return unswept(audited, "")
    ready = {each: candidate for each in problems if (candidate := _chosen(board, each))}
    changes = tuple(Change(each, "", "", candidate=candidate) for each, candidate in ready.items())
    kept = tuple((each, "no row is chosen") for each in problems if each not in ready)
    return Fates(board, Exported((), (*ready,), kept, (), (), changes), "").outcome(audited)


def kernel_in_words(op: Op, candidate: Candidate) -> str:
    split = f", splitK {candidate.split_k}" * bool(candidate.split_k)
    return candidate.instance.vendor or op.summary(candidate.instance) + split


def _chosen(board: Leaderboard, problem: Problem) -> Candidate | None:
    row, vendor = board.row(problem), vendor_win(board, problem)
    return None if row.left_out else vendor.candidate if vendor else None if row.blocker else row.candidate


class Fates:
    """The outcomes of the entries of one op's export. `failure` is why its sweep ended early, if it did."""

    def __init__(self, board: Leaderboard, done: Exported, failure: str) -> None:
        self._board, self._failure = board, failure
        self._written = {change.problem: change.candidate for change in done.changes}
        self._kept, self._missing = dict(done.kept), dict(done.missing)

    def outcome(self, audited: Audited) -> Outcome:
        problems = audited.entry.problems
        today = [self._today(problem) for problem in problems]
        new = [self._written.get(problem) for problem in problems]
        if all(new):
            return self._timed(Outcome(audited, "written", kernel=self._named(new)), today, new)
        return self._timed(Outcome(audited, *self._fate(audited)), today, today)

    def _fate(self, audited: Audited) -> tuple[Fate, str]:
        board, problems = self._board, audited.entry.problems
        if any(board.row(problem).left_out for problem in problems):
            return "held back", "you left it out"
        if not (missing := [problem for problem in problems if problem in self._missing]):
            why = next(self._kept[problem] for problem in problems if problem in self._kept)
            return "held back" if audited.state == "broken" else "kept", why
        why = self._missing[missing[0]]
        for problem in (each for each in missing if board.row(each).blocker):
            tried = [each for each in board.results(problem).values() if each.candidate.instance.kernel_id is not None]
            refused = board.plans[problem].refused
            if self._failure:
                return "failed", self._failure
            if refused or (tried and all(each.status is Status.UNSUPPORTED for each in tried)):
                return "unsupported", self._missing[problem]
            if tried and all(map(board.fault, tried)):
                return "failed", self._missing[problem]
        return "held back", why

    def _today(self, problem: Problem) -> Candidate | None:
        """What AITER runs. On a GPU that it does not serve, that is torch."""
        board = self._board
        return board.plans[problem].baseline or (None if board.setup.target.amd else board.op.vendor_baseline(problem))

    def _timed(self, outcome: Outcome, today: Sequence[Candidate | None], new: Sequence[Candidate | None]) -> Outcome:
        """With its times, if both sides were measured on one undisturbed GPU, or both estimated by one model."""
        source, before, after = self._board.setup.source, 0.0, 0.0
        for problem, *pair in zip(outcome.audited.entry.problems, today, new, strict=True):
            times = self._measured(problem, pair) if source == "measured" else self._estimated(problem, pair)
            if len(times_among(times)) < 2:
                return outcome
            before, after = before + times[0], after + times[1]
        board, problems = self._board, outcome.audited.entry.problems
        ours = (board.results(part).get(each) for part, each in zip(problems, new, strict=True) if each)
        if source == "measured" and after < before and flatters(board, ours, map(board.baseline, problems)):
            return outcome
        return replace(outcome, today=self._named(today), before_us=before, after_us=after, source=source)

    def _measured(self, problem: Problem, pair: Sequence[Candidate | None]) -> list[float]:
        results = (self._board.results(problem).get(each) for each in pair if each)
        timed: list[Result] = [each for each in results if each and each.us and is_timed(each)]
        return [each.ranking_us for each in timed] if len({each.gpu for each in timed}) == 1 else []

    def _estimated(self, problem: Problem, pair: Sequence[Candidate | None]) -> list[float]:
        estimates = {each.candidate: each.us for each in self._board.plans[problem].estimates if not each.unsupported}
        return [estimates[each] for each in pair if each in estimates]

    def _named(self, candidates: Sequence[Candidate | None]) -> str:
        return " + ".join(kernel_in_words(self._board.op, each) for each in candidates if each)
