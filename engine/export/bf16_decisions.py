"""Deciding a bf16 export's rows: whether each says `triton`, `flydsl` or `torch`, and whether it goes out."""

from collections.abc import Collection, Hashable, Mapping, Sequence

from engine.core.commands import ExportOptions
from engine.core.model import Candidate, Problem, Result
from engine.core.ties import pick
from engine.export.bf16_configs import ConfigChanges
from engine.export.bf16_reach import Bucket
from engine.export.decisions import Decisions, Kept, Missing, Proposal
from engine.export.existing import ExistingTable
from engine.export.policy import OVERRIDE, Speed, Verdict, failure
from engine.ops.bf16.hgemm import is_hgemm
from engine.ops.bf16.table import TABLE, TORCH, Bf16Reader
from engine.session.leaderboard import Leaderboard
from engine.session.vendor_win import beats, vendor_result, vendor_win
from engine.tables.lookup import Run


class Bf16Decisions(Decisions):
    """A `triton` row is judged with the config that each size would get after `changes`.

    A `torch` row that changes nothing by itself goes out only if it is one of `shields`: it keeps its size from
    being padded to a row of another back end.
    """

    def __init__(
        self,
        board: Leaderboard,
        existing: ExistingTable,
        allow_estimates: bool,
        export_options: ExportOptions,
        refused: Mapping[Problem, str],
        changes: ConfigChanges,
        shields: Collection[Problem],
    ) -> None:
        super().__init__(board, existing, allow_estimates, export_options, refused)
        assert isinstance(existing.reader, Bf16Reader)
        self._changes, self._shields = changes, shields
        self._now, self._after = existing.reader, existing.reader.using(changes.after)
        self.used: set[Bucket] = set()  # the buckets that the written rows send calls to
        self.shielding: set[Problem] = set()  # those of `shields` that a written row would otherwise capture

    def _propose(self, parts: Sequence[Problem]) -> Proposal | Kept | Missing:
        proposal = super()._propose(parts)
        if not isinstance(proposal, Proposal) or proposal.old or proposal.results[0].candidate != TORCH:
            return proposal
        if self._runs(parts)[0].candidate != TORCH or parts[0] in self._shields:
            return proposal
        if vendor_win(self._board, parts[0]):
            return Kept(parts, f"no {contenders_of(self._now)} beats torch, which AITER runs already")
        why = self._changes.kept.get(parts[0], "one config serves all of its bucket")
        return Kept(parts, f"AITER runs torch, and no config that beats it can be used: {why}")

    def _chosen(self, part: Problem) -> Result | None:
        """The fastest of torch, the bucket's config and FlyDSL; None if a better config is held back, or none fits."""
        board = self._board
        if torch := vendor_win(board, part):
            return torch
        row, torch = board.row(part), vendor_result(board, part)
        usable = [*filter(None, [self._triton(part)]), *self._flydsl(part)]
        own = next((each for each in usable if each.candidate == row.candidate), None)
        if row.by_hand:
            return own
        others = [[each] for each in usable if not (is_hgemm(each.candidate.instance) and board.drawback(each))]
        best = own or (pick(others)[0] if others else None)
        if best and not (torch and beats(torch, best)):
            return best
        return None if row.blocker or part in self._changes.held_back else torch

    def _triton(self, problem: Problem) -> Result | None:
        """The result of the config that the problem would get, if that has passed its checks."""
        candidate = self._after.held(problem)
        result = self._board.results(problem).get(candidate) if candidate else None
        if result is None or not result.us or failure(result):
            return None
        is_new = self._changes.after.bucket(problem) in self._changes.new  # so it was checked somewhere in the bucket
        return result if is_new or not self._board.unchecked(result) else None

    def _flydsl(self, problem: Problem) -> list[Result]:
        """The results of the FlyDSL kernels that have passed their checks."""
        results = (each for each in self._board.contenders(problem) if is_hgemm(each.candidate.instance))
        return [each for each in results if not self._board.blocker(each)]

    def _blocker(self, part: Problem) -> str:
        if self._chosen(part):
            return self._refused.get(part, "")
        why = self._board.row(part).blocker or self._changes.held_back.get(part)
        return why or "the config of its bucket has not been verified and timed at this size: sweep again"

    def _judge(self, proposal: Proposal) -> Verdict:
        verdict, (problem,) = super()._judge(proposal), proposal.problems
        must_gain = proposal.results[0].candidate == TORCH and not (proposal.old or problem in self._shields)
        if must_gain and verdict.passes:
            gain = self._policy.at_own_size(proposal.results, self._runs([problem])).speed is Speed.FASTER
            return verdict if gain else Verdict(Speed.SLOWER, "torch is no faster than what AITER runs already")
        return verdict

    def _fares(self, runs: Sequence[Run]) -> Hashable:
        return super()._fares(runs), self._changes.after.bucket(runs[0].problem)

    def _at_other_size(self, results: Sequence[Result], runs: Sequence[Run]) -> Verdict:
        """In another bucket a `triton` row runs another config, which must have been tried in that bucket."""
        (result,), size, bucket = results, runs[0].problem, self._changes.after.bucket
        if not _is_triton(result) or bucket(size) == bucket(result.problem):
            return super()._at_other_size(results, runs)
        candidate, served = self._after.held(size), f"its row would also serve {size}"
        if candidate and candidate == runs[0].candidate:
            return Verdict(Speed.LEVEL)
        swept = [each for each in self._changes.swept_beside(size) if each.dtype == size.dtype]
        for problem in sorted(swept, key=lambda each: (each != size, bucket(each) != bucket(size), -each.shape[0])):
            if tried := self._board.results(problem).get(candidate) if candidate else None:
                timed = (
                    each.case.problem for each in tried.checks if each.us and each.case.problem.dtype == size.dtype
                )
                if fault := failure(tried):
                    return Verdict(Speed.SLOWER, f"{served}, whose config is {fault}")
                if tried.us and bucket(size) in map(bucket, (problem, *timed)):
                    return super()._at_other_size([tried], runs)
        top = size.resized(M=self._changes.after.dialect.ends(size.shape[0])[1] or size.shape[0])
        cause = f"{served}, with the config of {bucket(size)[1]}, which has not been timed there"
        return Verdict(Speed.UNKNOWN, f"{cause}. Sweep {top} too; or {OVERRIDE}")

    def _stand(self, proposal: Proposal, why: str) -> None:
        if self._changes.after.bucket(proposal.problems[0]) in self._changes.new:
            self._keep(proposal.problems, why)  # the time of the config that it has now would be of no use
        else:
            super()._stand(proposal, why)

    def _is_sound(self, proposal: Proposal) -> bool:
        return super()._is_sound(proposal) and not self._is_misnamed(proposal)

    def _is_there(self, proposal: Proposal) -> bool:
        return super()._is_there(proposal) and not self._is_misnamed(proposal)

    def _is_misnamed(self, proposal: Proposal) -> bool:
        return any(self._now.lacks_config(row.problem, row.choice.name) for row in proposal.old)

    def _write(self, proposal: Proposal, own_line: bool = True, retimed: bool = False) -> None:
        problem = proposal.problems[0]
        if _is_triton(proposal.results[0]):
            self.used.update(map(self._changes.after.bucket, (problem, *self._captured(problem))))
        if proposal.results[0].candidate != TORCH:
            padded = (each for each in self._shields if problem in self._form.lookups(each, self._reader.dialect))
            self.shielding.update(padded)
        super()._write(proposal, own_line, retimed)

    def _label(self, candidate: Candidate) -> str:
        instance = candidate.instance
        if is_hgemm(instance):  # whose name fills two lines
            return f"{instance.label} ({self._board.op.summary(instance)})"
        return instance.vendor or instance.name


def contenders_of(reader: Bf16Reader) -> str:
    """What is raced against torch, for a message."""
    return "Triton config or FlyDSL kernel" if reader.has_flydsl else "Triton config"


def _is_triton(result: Result) -> bool:
    return TABLE.libtype(result.candidate.instance) == "triton"
