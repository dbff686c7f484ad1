"""The half of a bf16 export that is JSON: which buckets may take a new config, if a row turns out to need it."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

from engine.core.commands import ExportOptions
from engine.core.model import Candidate, Problem, Result, TableRow
from engine.core.ties import BETWEEN_RACES
from engine.export.bf16_reach import Bucket, Reach
from engine.export.policy import OVERRIDE, Speed, Verdict, by_race, failure, is_timed, worst
from engine.export.report import ExportReport
from engine.export.triton_json import draft_configs
from engine.ops.bf16.table import FAMILY, TritonConfigs
from engine.session.leaderboard import Leaderboard
from engine.tables.triton_config import Destination
from engine.tables.triton_dialect import Buckets, Config


class ConfigChanges:
    """The new config of each bucket that may have one.

    For other problems, `kept` says why the bucket is better as it is, and `held_back` what else stands in the way.
    """

    def __init__(
        self,
        board: Leaderboard,
        reach: Reach,
        destination: Destination,
        ready: Sequence[Problem],
        export_options: ExportOptions,
    ) -> None:
        self._board, self._reach, self._now, self._force = board, reach, reach.configs, export_options.force
        self._layers: dict[tuple[int, ...], list[Problem]] = {}
        for problem in board.plans:
            self._layers.setdefault(problem.shape[1:], []).append(problem)
        self.new: dict[Bucket, Config] = {}
        self.forced: dict[Bucket, str] = {}

        account = ExportReport()
        updates = {each.name: each for each in draft_configs(board, destination, set(ready), account, export_options)}
        self.held_back, self.kept = dict(account.missing), dict(account.kept)
        members: dict[Bucket, list[Problem]] = {}
        for problem in account.written:
            members.setdefault(self._now.bucket(problem), []).append(problem)
        for (name, key), problems in members.items():
            config = updates[name].buckets[key]
            if doubt := next((each for each in updates[name].forced if each.startswith(f"{key} of ")), ""):
                self.forced[name, key] = doubt
            if why := self._offer((name, key), config, problems, ()):
                self.held_back |= dict.fromkeys(problems, why)
        for problem in ready:
            config = self.new.get(self._now.bucket(problem)) or self._now.config(problem)
            if not config:
                continue
            for bucket, ends in reach.spread(problem).items():
                if bucket not in self.new and config != self._now.config(ends[0]):
                    self._offer(bucket, config, [problem], ends)
        self.after = self.only(self.new)

    def only(self, used: Collection[Bucket]) -> TritonConfigs:
        """The files with the new configs of these buckets, and no others."""
        return TritonConfigs(self._now.dialect, cache(lambda name: self._file(name, used)))

    def _file(self, name: str, used: Collection[Bucket]) -> Buckets:
        dialect, buckets = self._now.dialect, self._now.buckets(name)
        keys = [key for key in dialect.key_order() if (name, key) in used and (name, key) in self.new]
        for key in keys:
            buckets = dialect.with_bucket(buckets, key, self.new[name, key])
        return dialect.ordered(dialect.completed(buckets, self.new[name, keys[-1]])) if keys else buckets

    def swept_beside(self, problem: Problem) -> Sequence[Problem]:
        """The session's problems of this N and K."""
        return self._layers.get(problem.shape[1:], ())

    def us_at(self, candidate: Candidate | None, size: Problem) -> float | None:
        """The candidate's undisturbed time at this very size, from a race there or from a check."""
        own = self._board.results(size).get(candidate) if candidate else None
        if own and is_timed(own):
            return own.us
        return next(filter(None, (each.us_at(size) for each in self._results(candidate, size))), None)

    def _results(self, candidate: Candidate | None, size: Problem) -> Iterable[Result]:
        results = (self._board.results(each).get(candidate) for each in self.swept_beside(size) if candidate)
        return filter(None, results)

    def _offer(self, bucket: Bucket, config: Config, problems: Sequence[Problem], ends: Sequence[Problem]) -> str:
        """Give the bucket this config unless a call could suffer, and else say why not. It must pass at `ends`."""
        new, reliant = self._now.dialect.candidate_of(config), list(self._reach.reliant(bucket))
        sizes = [*ends, *(size for _, size in reliant)]
        failed = (check for each in self._results(new, problems[0]) for check in each.checks if check.reason)
        if wrong := next((each for each in failed if not each.us and each.case.problem in sizes), None):
            return f"its config also serves {wrong.case}, where it is {wrong.status.value}: {wrong.reason}"
        if self._board.setup.source == "estimated" and (row := next((r for r, _ in reliant if r.measured), None)):
            return f"an estimate never displaces a measurement, and {row.where} relies on {bucket[1]} of {bucket[0]}"
        verdicts = [self._at(new, size) for size in ends] + [self._for_row(new, *each) for each in reliant]
        if not (verdict := worst(verdicts)).passes:
            if not (self._force or any(self._board.row(each).by_hand for each in problems)):
                return verdict.reason
            self.forced[bucket] = f"{bucket[1]} of {bucket[0]} ({verdict.reason.partition('. ')[0]})"
        self.new[bucket] = config
        return ""

    def _for_row(self, new: Candidate | None, row: TableRow, size: Problem) -> Verdict:
        """Judge a new config for a row that relies on its bucket."""
        relies = f"{row.where} relies on the config that it would replace"
        if not row.serves(self._board.setup.target):
            return Verdict(Speed.UNKNOWN, f"{relies}, on a GPU of {row.cu_num} CUs. Time it there; then {OVERRIDE}")
        if row.file and row.choice.name.startswith(f"{FAMILY.prefix}_"):
            return Verdict(Speed.UNKNOWN, f"{relies}, and names it. Export to that table; or {OVERRIDE}")
        bucket = self._now.bucket(size)
        alike = (each for each in self.swept_beside(size) if each.dtype == size.dtype and self.us_at(new, each))
        if size != row.problem:  # one of the sizes that are padded to it, for which a swept one can stand
            size = next((each for each in alike if self._now.bucket(each) == bucket), size)
        verdict = self._at(new, size)
        return Verdict(verdict.speed, f"{relies}, and {verdict.reason}")

    def _at(self, new: Candidate | None, size: Problem) -> Verdict:
        """Compare a config with the one that serves this size now."""
        old, results = self._reach.reader.held(size), self._board.results(size)
        ours, theirs = (results.get(each) if each else None for each in (new, old))
        if self._now.config(size) is None or failure(theirs):
            return Verdict(Speed.FASTER)
        new_us, old_us = self.us_at(new, size), self.us_at(old, size)
        if not (new_us and old_us):
            return Verdict(Speed.UNKNOWN, f"the two were not timed at {size}. Sweep that too; or {OVERRIDE}")
        told = f"at {size} that took {old_us:.2f} µs against {new_us:.2f}"
        if ours and theirs and is_timed(ours) and is_timed(theirs):
            return Verdict(by_race([ours], [theirs]), told)
        return Verdict(Speed.SLOWER if new_us > old_us * (1 + BETWEEN_RACES) else Speed.LEVEL, told)
