"""Deciding, for each row that a session has chosen, whether it is written into a tuned CSV, kept or missing."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from engine.core.commands import ExportOptions
from engine.core.events import Change
from engine.core.model import Candidate, Case, Problem, Result, TableRow
from engine.core.targets import gfx_of
from engine.core.ties import pick
from engine.export.existing import ExistingTable
from engine.export.policy import OVERRIDE, Policy, Speed, Verdict, failure, is_timed, worst
from engine.export.policy import in_words as runs_in_words
from engine.export.report import ONLY_ESTIMATED, ExportReport, in_words
from engine.session.leaderboard import Leaderboard
from engine.tables.lookup import Run

_UNRECORDED = "the session does not record what AITER runs without it. Sweep again, which keeps every result; or"


class Proposal(NamedTuple):
    """One line that an export would like to write."""

    results: Sequence[Result]  # one for each kernel of the row
    old: Sequence[TableRow]  # the row that has its key now, likewise; empty if none has
    lines: Sequence[int]  # all that have its key, since a table may repeat one

    @property
    def problems(self) -> list[Problem]:
        return [result.problem for result in self.results]


class Kept(NamedTuple):
    """Problems that are served well by what is there already."""

    problems: Sequence[Problem]
    reason: str


class Missing(NamedTuple):
    """Problems that are left without the row that they need."""

    problems: Sequence[Problem]
    reason: str


class Decisions:
    """The decisions of one export. `refused` has the problems whose rows would add a finding, with the reason."""

    def __init__(
        self,
        board: Leaderboard,
        existing: ExistingTable,
        allow_estimates: bool,
        export_options: ExportOptions,
        refused: Mapping[Problem, str],
    ) -> None:
        self._board, self._existing, self._allow_estimates, self._export_options = (
            board,
            existing,
            allow_estimates,
            export_options,
        )
        self._reader, self._form, self._refused = existing.reader, existing.reader.form, refused
        self._policy = Policy(board, export_options.min_gain_pct)
        self._new_keys: set[Hashable] = set()
        self._captures: dict[Problem, list[Problem]] = {}
        self._swept: dict[Hashable, list[Problem]] = {}
        self.outcome = ExportReport()
        self.writes: list[Proposal] = []
        self.shared: list[str] = []  # shapes whose dtypes were given one kernel
        self.bound: list[str] = []  # rows that had to take the kernel of a row of the other dtype
        self.forced: list[str] = []  # rows that go out against the policy

    def decide(self, problems: Sequence[Problem]) -> None:
        board, axis = self._board, self._form.axis
        groups: dict[Hashable, dict[tuple[Problem, ...], None]] = {}
        for problem in self.outcome.admit(board, problems):
            groups.setdefault(board.op.group(problem), {})[tuple(self._form.parts(problem))] = None
        for problem in board.plans if self._form.aiter else ():
            self._swept.setdefault(problem.resized(**{axis: 1}), []).append(problem)
        # A size pads upwards, so the smaller rows, which shield sizes from the larger, are settled first.
        for rows in sorted(groups.values(), key=lambda rows: dict(next(iter(rows))[0].sizes).get(axis, 0)):
            ordered = sorted(rows, key=lambda parts: self._dtype_rank(parts[0])) if len(rows) > 1 else rows
            if proposals := self._sift(map(self._propose, ordered)):
                self._settle(proposals)

    def _propose(self, parts: Sequence[Problem]) -> Proposal | Kept | Missing:
        """The line to write, unless something about this row alone keeps it out."""
        own = [self._existing.own(part) for part in parts]
        old = [rows[-1] for rows in own if rows]
        if owner := next((row for row in own[0] if row.file), None):
            return Kept(parts, f"{owner.where} has this key, and AITER fails on a key that two tables share")
        if why := next(filter(None, map(self._blocker, parts)), ""):
            return Missing(parts, why + (f"; {old[0].where} stays as it was" if old else ""))
        results = [result for part in parts if (result := self._chosen(part))]
        proposal = Proposal(results, old, [row.line for row in own[0]])
        measured = bool(old) and all(row.measured for row in old)
        if results[0].source == "estimated":
            if timed := [row for rows in own for row in rows if row.measured and not self._reader.is_stale(row.choice)]:
                if fault := next(filter(None, map(self._fault, timed)), ""):
                    return Missing(
                        parts, f"{timed[0].where} failed its check, and only a measurement replaces it: {fault}"
                    )
                return Kept(parts, f"{timed[0].where} is a measured row, which an estimate never replaces")
            if not self._allow_estimates:
                return Missing(parts, ONLY_ESTIMATED)
        if measured and not self._header_tells_the_gpu() and not self._is_there(proposal):
            cause = f"{old[0].where} may be another GPU's row, as the header does not tell"
            return Missing(parts, f"{cause}: delete that line, or export to a new file")
        return proposal

    def _chosen(self, part: Problem) -> Result | None:
        return self._board.row(part).result

    def _blocker(self, part: Problem) -> str:
        row = self._board.row(part) if part in self._board.plans else None
        if row is None or row.left_out:
            return f"its row also needs {part}, which is {'left out' if row else 'not swept yet'}"
        if row.blocker or row.candidate is None:
            return row.blocker
        if row.result and not self._export_options.force and (why := self._board.needless_patch(row.result)):
            return f"{why}: choose that kernel, or pass --force"
        if row.candidate.split_k and "splitK" not in self._existing.table.columns:
            return "the table has no splitK column: choose a kernel with no split-K, or export to a new file"
        return self._form.export_error(row.candidate, self._reader.dialect) or self._refused.get(part, "")

    def _settle(self, proposals: list[Proposal]) -> None:
        """Decide the rows of one group, to which AITER gives one kernel."""
        by_hand = any(self._board.row(problem).by_hand for each in proposals for problem in each.problems)
        overridden = by_hand or self._export_options.force
        if not overridden and (standing := self._standing(proposals)):
            for proposal, why in standing:
                self._stand(proposal, why)
            proposals = [each for each in proposals if not each.old]
        ours = {problem for each in proposals for problem in each.problems}
        sharing = self._existing.sharing(proposals[0].problems[0]) if proposals else ()
        if staying := [row for row in sharing if row.problem not in ours]:
            proposals = self._sift(self._bind(each, staying[-1], by_hand) for each in proposals)
        changing = [each for each in proposals if not self._is_there(each)]
        verdict = worst(map(self._judge, changing))
        if not verdict.passes and (not overridden or any(map(self._hides_a_measurement, changing))):
            fate = Kept if verdict.speed is Speed.SLOWER else Missing
            self._sift(fate(each.problems, verdict.reason) for each in proposals)
            return
        if not verdict.passes:
            self.forced.append(f"{changing[0].problems[0]} ({verdict.reason.partition('. ')[0]})")
        if len(proposals) > 1 and changing:
            self.shared.append("×".join(map(str, proposals[0].problems[0].shape)))
        self._carry_out(proposals, changing)

    def _standing(self, proposals: Sequence[Proposal]) -> list[tuple[Proposal, str]]:
        """The group's existing rows, each with why it stays. Empty unless all are sound, measured and unbeaten."""
        tuned = [each for each in proposals if each.old]
        if not tuned or not all(map(self._is_sound, tuned)):
            return []
        rows = [each.old[0] for each in tuned] + self._existing.sharing(tuned[0].problems[0])
        if len({each and each.instance for each in (self._reader.candidate_for(row) for row in rows)}) > 1:
            return []  # they name different kernels, of which AITER runs only one
        verdicts = [self._policy.at_own_size(each.results, self._runs(each.problems)) for each in tuned]
        if any(verdict.speed in (Speed.FASTER, Speed.UNKNOWN) for verdict in verdicts):
            return []
        margin = f" by more than {self._export_options.min_gain_pct:g} %" if self._export_options.min_gain_pct else ""
        level = [f"nothing in this sweep beats the kernel on {each.old[0].where}{margin}" for each in tuned]
        reasons = (why if verdict.passes else verdict.reason for why, verdict in zip(level, verdicts, strict=True))
        return list(zip(tuned, reasons, strict=True))

    def _bind(self, proposal: Proposal, other: TableRow, by_hand: bool) -> Proposal | Kept | Missing:
        """The row to write beside one of another dtype, whose kernel AITER runs for both."""
        (result,), theirs, dialect = proposal.results, self._reader.candidate(other.choice), self._reader.dialect
        problem, same = result.problem, bool(theirs and theirs.instance == result.candidate.instance)
        one_row = self._form.row_key(problem, dialect) == self._form.row_key(other.problem, dialect)
        if one_row and not proposal.old and theirs and (same or not by_hand):
            if not failure(self._board.results(problem).get(theirs)):
                why = f"{other.where} serves it, since {dialect.aiter} takes only one row for both dtypes of a shape"
                return Kept([problem], why)
        elif same:
            return proposal
        elif theirs and not by_hand:
            results = self._board.results(problem).values()
            fitting = (each for each in results if each.candidate.instance == theirs.instance)
            if usable := [[each] for each in fitting if not (self._board.blocker(each) or each.candidate.split_k)]:
                bound = pick(usable)
                self.bound.append(
                    f"{problem} takes {bound[0].candidate} from {other.where}, and not {result.candidate}"
                )
                return proposal._replace(results=bound)
        kernel = other.choice.kernel_id
        return Missing(
            [problem],
            f"{other.where} gives this shape kernel {kernel} for {other.problem.dtype}, and AITER runs one kernel for "
            f"both dtypes: choose kernel {kernel} for this row, or tune both dtypes together",
        )

    def _judge(self, proposal: Proposal) -> Verdict:
        """Compare a row with what AITER runs now, at its own size and at every other size that it would capture."""
        results, problem, dialect = proposal.results, proposal.problems[0], self._reader.dialect
        if doubt := next((each.reason for each in results if each.reason), ""):
            return Verdict(Speed.UNKNOWN, f"it was {doubt}. Sweep again on an idle GPU")
        if any(each.candidate.split_k for each in results) and not self._board.split_k:
            return Verdict(Speed.UNKNOWN, "only a split-K kernel passed, and those are exported only with -k")
        if any(map(self._existing.is_broken, proposal.old)) or not (self._form.aiter or proposal.old):
            return Verdict(Speed.FASTER)
        if self._form.aiter and self._board.dialect is None:
            return Verdict(Speed.UNKNOWN, f"{_UNRECORDED} {OVERRIDE}")
        if problem not in (tried := self._form.lookups(problem, dialect)):
            return Verdict(Speed.UNKNOWN, f"{dialect.aiter} never reads a row of this size: tune {tried[0]} instead")
        own = self._policy.at_own_size(results, self._runs(proposal.problems))
        return worst([own, *(self._at_other_size(results, runs) for runs in self._others(proposal))])

    def _at_other_size(self, results: Sequence[Result], runs: Sequence[Run]) -> Verdict:
        return self._policy.at_other_size(results, runs)

    def _fares(self, runs: Sequence[Run]) -> Hashable:
        """A key that is equal for captured sizes that need to be judged only once."""
        return tuple((run.candidate, run.row) for run in runs)

    def _others(self, proposal: Proposal) -> Iterator[list[Run]]:
        """What AITER runs now at the other sizes that the row would capture. Sizes that fare alike come once."""
        axis, seen, raced = self._form.axis, set(), self._board.captured_cases(proposal.problems[0])
        for size in self._captured(proposal.problems[0]):
            runs = self._runs([part.resized(**{axis: dict(size.sizes)[axis]}) for part in proposal.problems])
            key = self._fares(runs)
            if key not in seen or size in self._board.plans or Case(size) in raced:
                seen.add(key)
                yield runs

    def _captured(self, problem: Problem) -> list[Problem]:
        """The other sizes that the problem's row would capture. Only the last answer is cached."""
        if problem not in self._captures:
            lookup, new = self._existing.lookup, self._new_keys
            sizes = list(lookup.captured(problem, new)) if self._form.aiter else []
            swept = self._swept[problem.resized(**{self._form.axis: 1})] if sizes else ()
            sizes += [each for each in swept if each != problem and lookup.captures(each, problem, new)]
            self._captures = {problem: sizes}
        return self._captures[problem]

    def _hides_a_measurement(self, proposal: Proposal) -> bool:
        """Whether this is an estimate that would hide a measured row, which no option allows."""
        if proposal.results[0].source != "estimated":
            return False
        runs = (run for some in (self._runs(proposal.problems), *self._others(proposal)) for run in some)
        return any(run.row and run.row.measured and not self._reader.is_stale(run.row.choice) for run in runs)

    def _carry_out(self, proposals: Sequence[Proposal], changing: Sequence[Proposal]) -> None:
        """Write or keep each row of a group. A line that serves both dtypes carries the first dtype's time."""
        dialect, columns = self._reader.dialect, self._existing.table.columns
        if not proposals:
            return
        keys = {self._form.row_key(each.problems[0], dialect) for each in proposals}
        one_line = self._form.schema.dtype_column not in columns or len(keys) == 1
        leader = next((each for each in proposals if each.old), proposals[0])
        for each in proposals:
            rides = one_line and each is not leader and (not each.old or each.lines == leader.lines)
            if (leader if rides else each) in changing:
                self._write(each, own_line=not rides)
            elif rides:
                self._keep(each.problems, f"{leader.old[0].where} has this kernel already")
            else:
                self._stand(each, f"{each.old[0].where} has this kernel already")

    def _stand(self, proposal: Proposal, why: str) -> None:
        """Keep an existing row's kernels. If the user asked, give it this sweep's time."""
        tried = [each for each in map(self._tried, proposal.old) if each and is_timed(each) and not failure(each)]
        news = [round(each.us or 0, 4) for each in tried] != [row.choice.us for row in proposal.old]
        problem = proposal.problems[0]
        shares_its_line = self._form.schema.dtype_column not in self._existing.table.columns
        leads = not shares_its_line or problem == min(self._board.group(problem), key=self._dtype_rank)
        comparable = self._header_tells_the_gpu() and not self._policy.by_events
        if self._export_options.refresh and len(tried) == len(proposal.old) and news and leads and comparable:
            self._write(proposal._replace(results=tried), retimed=True)
        else:
            self._keep(proposal.problems, why)

    def _write(self, proposal: Proposal, own_line: bool = True, retimed: bool = False) -> None:
        problem, axis, captures = proposal.problems[0], self._form.axis, ""
        if not proposal.old and (sizes := [dict(each.sizes)[axis] for each in self._captured(problem)]):
            own = dict(problem.sizes)[axis]
            span = f"from {min(sizes)} {'upwards' if max(sizes) > own else f'to {own - 1}'}"
            captures = f"{axis} {span} of this layer, where they have no row of their own"
        for at, result in enumerate(proposal.results):
            before = self._as_it_was(proposal.old[at], result) if proposal.old else ""
            runs = self._runs([result.problem]) if self._form.aiter and self._board.dialect and not before else []
            after = in_words(self._label(result.candidate), result.candidate.split_k, self.us_of(result))
            displaces = runs_in_words(runs) if runs and runs[0].row else ""
            change = Change(result.problem, before, after, captures, displaces, retimed, result.candidate)
            self.outcome.written[result.problem] = change
            self._new_keys.add(self._form.kernel_key(result.problem, self._reader.dialect))
        if own_line:
            self.writes.append(proposal)

    def _label(self, candidate: Candidate) -> str:
        return candidate.instance.label

    def us_of(self, result: Result) -> float | None:
        """The time that a row records: only ever the profiler's, from an undisturbed GPU."""
        return result.us if is_timed(result) and not self._policy.by_events else None

    def _as_it_was(self, row: TableRow, successor: Result) -> str:
        """Describe the row being replaced, with its kernel's time in this sweep if there is one."""
        named, tried = self._reader.candidate_for(row), self._tried(row)
        label = self._label(named) if named else row.choice.kernel_id if row.choice.backend == "ck" else ""
        words = in_words(label or row.choice.name, row.choice.split_k, row.choice.us if row.measured else None)
        return f"{words} (now {tried.us:.2f})" if tried and tried is not successor and is_timed(tried) else words

    def _runs(self, problems: Sequence[Problem]) -> list[Run]:
        return list(map(self._existing.lookup.find, problems))

    def _tried(self, row: TableRow) -> Result | None:
        """This sweep's result for the row's own kernel."""
        candidate = self._reader.candidate_for(row)
        return self._board.results(row.problem).get(candidate) if candidate else None

    def _fault(self, row: TableRow) -> str:
        inexact = row.err_ratio > self._existing.err_ratio
        return failure(self._tried(row)) or f"its errRatio is {row.err_ratio:g}" * inexact

    def _is_sound(self, proposal: Proposal) -> bool:
        """Whether the key has exactly one existing row, which is measured and correct."""
        sound = (row.measured and not (self._existing.is_broken(row) or self._fault(row)) for row in proposal.old)
        return len(proposal.lines) == 1 and all(sound)

    def _is_there(self, proposal: Proposal) -> bool:
        """Whether the table has this row already. A new time for the same kernel is no reason to rewrite it."""
        return len(proposal.lines) == 1 and all(
            self._reader.candidate_for(row) == result.candidate
            and not self._existing.is_broken(row)
            and (row.measured or (row.choice.us is None and self.us_of(result) is None))
            for result, row in zip(proposal.results, proposal.old, strict=True)
        )

    def _header_tells_the_gpu(self) -> bool:
        columns, target = self._existing.table.columns, self._reader.target
        return "cu_num" in columns and ("gfx" in columns or gfx_of(target.cu_num) in (None, target.gfx))

    def _dtype_rank(self, problem: Problem) -> int:
        dtypes = self._board.op.dtypes
        return dtypes.index(problem.dtype) if problem.dtype in dtypes else len(dtypes)

    def _keep(self, parts: Sequence[Problem], why: str) -> None:
        self.outcome.kept.update(dict.fromkeys(parts, why))

    def _sift(self, fates: Iterable[Proposal | Kept | Missing]) -> list[Proposal]:
        """Record the rows that are kept or missing, and return those that may still be written."""
        proposals = []
        for fate in fates:
            if isinstance(fate, Proposal):
                proposals.append(fate)
            else:
                listed = self.outcome.kept if isinstance(fate, Kept) else self.outcome.missing
                listed.update(dict.fromkeys(*fate))
        return proposals
