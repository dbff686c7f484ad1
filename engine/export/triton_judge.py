"""The export policy for a bucket of a Triton config file, which has one config for a range of M."""

from collections.abc import Iterator, Sequence

from engine.core.commands import ExportOptions
from engine.core.model import Candidate, Problem
from engine.core.ties import BETWEEN_RACES
from engine.export.policy import OVERRIDE, Speed, Verdict, by_race, failure, is_timed, worst
from engine.session.leaderboard import Leaderboard
from engine.tables.triton_config import Destination
from engine.tables.triton_dialect import Buckets, dialect_of


class BucketJudge:
    """Compares a candidate with what AITER runs from a file, at the sizes that a bucket captures."""

    def __init__(self, board: Leaderboard, destination: Destination, export_options: ExportOptions) -> None:
        self.board, self.destination, self.export_options = board, destination, export_options
        self.dialect, self._swept_in = destination.dialect, dialect_of(board.setup)

    def held(self, buckets: Buckets, problem: Problem, size: Problem | None = None) -> Candidate | None:
        """The candidate that AITER runs for the problem, or at another `size` of it.

        The baseline is its shipped config, or one that it launches alike.
        """
        held = self.dialect.candidate_of(self.dialect.config(buckets, self.dialect.size_of(size or problem)))
        is_shipped = held == self.dialect.candidate_of(self._swept_in.shipped_config(problem))
        baseline = self.board.plans[problem].baseline
        return baseline if is_shipped and baseline and not baseline.instance.vendor else held

    def at_sizes(self, buckets: Buckets, candidate: Candidate, problems: Sequence[Problem]) -> Verdict:
        """Judge a candidate where it was timed. It is faster if it gains at a swept size and is slower at none."""
        verdicts = [self._at_size(buckets, candidate, problem) for problem in problems]
        least = worst([*verdicts, *(verdict for _, verdict in self._at_checks(buckets, candidate, problems))])
        return max(verdicts, key=lambda verdict: verdict.speed) if least.passes else least

    def at_the_rest(self, buckets: Buckets, name: str, candidate: Candidate, problems: Sequence[Problem]) -> Verdict:
        """Judge the bucket's untimed sizes. It passes only if the timed ones include the bucket's largest M."""
        dialect = self.dialect
        if not buckets:
            if dialect.shipped is None:
                cause = "the session does not record what AITER runs without it"
                return Verdict(Speed.UNKNOWN, f"{cause}. Sweep again; or {OVERRIDE}")
            return Verdict(Speed.LEVEL)
        if name == dialect.default:
            cause = f"it would replace AITER's config for every N and K, in {name}, and only those swept are known"
            better = "Export to a folder" if dialect.stem else "Use an AITER that reads a file for each N and K"
            return Verdict(Speed.UNKNOWN, f"{cause}. {better}; or, if they are all that you run, {OVERRIDE}")
        low, top = dialect.ends(dialect.size_of(problems[0]))
        if top is None:
            return Verdict(Speed.LEVEL)
        # The file may give parts of the bucket different configs, as an M_GEQ bucket does. Each part has a largest M.
        inside = (m for m in dialect.edges() if low < m <= top)
        tops = [top, *(m - 1 for m in inside if dialect.config(buckets, m - 1) != dialect.config(buckets, m))]
        timed = {*problems, *(size for size, _ in self._at_checks(buckets, candidate, problems))}
        needed = (problem.resized(M=m) for problem in problems for m in tops)
        if lacking := next((problem for problem in needed if problem not in timed), None):
            return Verdict(Speed.UNKNOWN, f"its bucket also serves {lacking}. Sweep that too; or {OVERRIDE}")
        return Verdict(Speed.LEVEL)

    def _at_size(self, buckets: Buckets, candidate: Candidate, problem: Problem) -> Verdict:
        results, held = self.board.results(problem), self.held(buckets, problem)
        ours, theirs = results[candidate], results.get(held) if held else None
        if candidate == held:
            return Verdict(Speed.LEVEL)
        if ours.reason:
            return Verdict(Speed.UNKNOWN, f"at {problem} it was {ours.reason}. Sweep again on an idle GPU")
        if self.dialect.config(buckets, self.dialect.size_of(problem)) is None or failure(theirs):
            return Verdict(Speed.FASTER)
        runs = f"at {problem} AITER runs {held.instance.name if held else 'a config that cannot be launched here'}"
        if theirs and is_timed(ours) and is_timed(theirs):
            told = f"{runs}, which took {theirs.ranking_us:.2f} µs against {ours.ranking_us:.2f}"
            return Verdict(by_race([ours], [theirs], self.export_options.min_gain_pct), told)
        if theirs and theirs.us and theirs.reason:
            return Verdict(Speed.UNKNOWN, f"{runs}, which was {theirs.reason}. Sweep again on an idle GPU")
        race = "Sweep again with this -o and without --instances, which races the two"
        way = f"{race}; or {OVERRIDE}" if held and not theirs else f"Time both in AITER; then {OVERRIDE}"
        return Verdict(Speed.UNKNOWN, f"{runs}, which has not been timed. {way}")

    def _at_checks(
        self, buckets: Buckets, candidate: Candidate, problems: Sequence[Problem]
    ) -> Iterator[tuple[Problem, Verdict]]:
        """The bucket's other sizes at which timed checks compare the candidate with AITER's config, and how."""
        dialect = self.dialect
        for problem in problems:
            results, key = self.board.results(problem), dialect.own_key(buckets, dialect.size_of(problem))
            for size in (check.case.problem for check in results[candidate].checks):
                ours, m = results[candidate].us_at(size), dialect.size_of(size)
                if not ours or size in problems or dialect.own_key(buckets, m) != key:
                    continue
                held = self.held(buckets, problem, size)
                other = results.get(held) if held else None
                if other and (theirs := other.us_at(size)):
                    told = f"at {size} AITER runs {other.candidate.instance.name}, which took {theirs:.2f} µs"
                    speed = Speed.SLOWER if ours > theirs * (1 + BETWEEN_RACES) else Speed.LEVEL
                    yield size, Verdict(speed, f"its bucket also serves other sizes, and {told} against {ours:.2f}")
                elif failure(other) or dialect.config(buckets, m) is None:
                    yield size, Verdict(Speed.LEVEL)
