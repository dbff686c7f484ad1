"""A session's results in memory: what is known of each problem, and which candidate its row takes."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, filterfalse, groupby, product
from operator import attrgetter, not_

from engine.core.events import BoardRecord, Edited, Planned, Recorded, Started
from engine.core.model import Candidate, Case, Instance, OtherBackendRow, Plan, Problem, Result, Setup, Status
from engine.core.ties import BETWEEN_RACES, beats, pick, with_ends
from engine.core.trust import WHOLE, sampled_share
from engine.ops import load_op
from engine.ops.base import Bucket
from engine.ops.ck.op import CkOp


@dataclass(frozen=True)
class ChosenRow:
    """The candidate that a problem would export, with its result."""

    problem: Problem
    candidate: Candidate | None
    result: Result | None
    blocker: str  # why it cannot be exported; empty if it can
    by_hand: bool
    left_out: bool
    shared: bool  # other problems of its group take the same candidate


class Leaderboard:
    """One setup's plans, results and edits. Each consumer of events builds its own, so threads share none."""

    def __init__(self, started: Started) -> None:
        self._start(started)
        self._reset(started.setup)

    def _start(self, started: Started) -> None:
        self.started, self.bias, self.dialect = started, started.bias, started.dialect
        self.split_k = bool(started.settings.get("split_k", True))
        version = started.setup.versions.get("AITER", "")
        self.aiter = f"AITER {version}" if version[:1].isdigit() else "your AITER"  # whose kernels are the baselines

    def _reset(self, setup: Setup) -> None:
        self.setup, self.op = setup, load_op(setup.op)
        self.plans: dict[Problem, Plan] = {}  # in the order in which the problems came
        self._results: dict[Problem, dict[Candidate, Result]] = {}
        self._groups: dict[Hashable, list[Problem]] = {}
        self._by_hand: dict[Hashable, dict[Problem, Candidate]] = {}  # by group; the latest is last, and decides
        self._buckets: dict[Problem, Bucket] = {}
        self._left_out: set[Problem] = set()
        self._rows: dict[Problem, ChosenRow] = {}
        self._faults: dict[Problem, list[str]] = {}
        self._sound_listed: dict[Problem, Sequence[Result]] = {}
        self._bests: dict[Problem, dict[tuple[Problem, ...], dict[Problem, Candidate]]] = {}  # edits keep it

    def apply(self, record: BoardRecord) -> set[Problem]:
        """Take in a record, and return the problems whose row or results it may have changed."""
        if isinstance(record, Started):
            if record.setup != self.setup:
                self._reset(record.setup)
            self._start(record)
            touched = set(self.plans)
        elif isinstance(record, Planned):
            for plan in record.plans:
                if plan.problem not in self.plans:
                    self._groups.setdefault(self.op.group(plan.problem), []).append(plan.problem)
                self.plans[plan.problem] = plan
            touched = {plan.problem for plan in record.plans}
        elif isinstance(record, Recorded):
            touched = set()
            for problem, results in groupby(record.results, attrgetter("problem")):
                self._results.setdefault(problem, {}).update({result.candidate: result for result in results})
                touched.add(problem)
        else:
            touched = self._edit(record)
        changed = {member for problem in touched for member in self.group(problem)}
        for problem in changed:
            self._rows.pop(problem, None)
            if not isinstance(record, Edited):
                self._bests.pop(problem, None)
                self._faults.pop(problem, None)
                self._sound_listed.pop(problem, None)
        return changed

    def _edit(self, edit: Edited) -> set[Problem]:
        group = self.op.group(edit.problem)
        earlier = self._by_hand.pop(group, {})
        if edit.candidate:
            earlier.pop(edit.problem, None)
            self._by_hand[group] = {**earlier, edit.problem: edit.candidate}
        (self._left_out.add if edit.left_out else self._left_out.discard)(edit.problem)
        return {edit.problem}

    def edits_of(self, problem: Problem) -> list[Edited]:
        """The edits that bring the rows of this problem's group back to what they are now."""
        by_hand = self._by_hand.get(self.op.group(problem), {})
        choices = (*((member, None) for member in self.group(problem)), *by_hand.items())
        return [Edited(member, candidate, member in self._left_out, self.setup.op) for member, candidate in choices]

    def results(self, problem: Problem) -> Mapping[Candidate, Result]:
        return self._results.get(problem, {})

    def timed(self, problem: Problem) -> list[Result]:
        """The problem's results that were timed on a GPU."""
        return [result for result in self.results(problem).values() if result.samples]

    def contenders(self, problem: Problem) -> list[Result]:
        """The problem's results that have a latency and no fault, fastest first."""
        sound = (result for result in self.results(problem).values() if result.us and not self.fault(result))
        return sorted(sound, key=lambda result: result.ranking_us)

    def instances(self, problems: Collection[Problem]) -> list[Instance]:
        """The instances planned for these problems, each once, and then those tried, with the ids they ran under."""
        planned = {each.candidate.instance: None for problem in problems for each in self.plans[problem].estimates}
        return [*planned, *(each.instance for problem in problems for each in self.results(problem))]

    def group(self, problem: Problem) -> list[Problem]:
        """The problems whose kernels are chosen together with this one's, itself included."""
        return self._groups.get(self.op.group(problem), [problem])

    def bucket(self, problem: Problem) -> Bucket:
        if problem not in self._buckets:
            self._buckets[problem] = self.op.bucket(self.setup, problem)
        return self._buckets[problem]

    def in_parts(self, problem: Problem) -> bool:
        """Whether its row has several parts, such as MoE's two stages, which run in turn and have a kernel each."""
        return len(self.op.table.parts(problem)) > 1

    def hand_chosen_part(self, problem: Problem) -> Problem | None:
        """The other part of its row, if a choice by hand there is what decided this problem's kernel."""
        by_hand = self._by_hand.get(self.op.group(problem))
        if by_hand and self.in_parts(problem) and by_hand.get(problem) != self.row(problem).candidate:
            return next((part for part in reversed(by_hand) if part != problem), None)
        return None

    def baseline(self, problem: Problem) -> Result | None:
        """The result of the kernel that AITER runs without our row."""
        candidate = self.plans[problem].baseline
        return self.results(problem).get(candidate) if candidate else None

    def vendor(self, problem: Problem) -> Result | None:
        """The result of the library call that is timed beside the op's kernels, however it ended."""
        candidate = self.op.vendor_baseline(problem)
        return self.results(problem).get(candidate) if candidate else None

    def untimed_rival(self, problem: Problem) -> OtherBackendRow | None:
        """The row of another back end, unless AITER's own op has given its kernel a time here."""
        baseline = self.baseline(problem)
        return (
            None if baseline and baseline.us and baseline.candidate.instance.is_public_op else self.plans[problem].rival
        )

    def unchecked(self, result: Result) -> list[Case]:
        """The further cases that this candidate must pass before it is exported, and has not been tried in."""
        done = {check.case for check in result.checks}
        return [case for case in self._cases(result) if case not in done]

    def fault(self, result: Result) -> str:
        """Why this result can never be exported; empty if nothing known speaks against it."""
        if result.status is not Status.OK:
            return f"{result.status.value}: {result.reason}"
        if result.candidate.instance.kernel_id is None:
            return "AITER's tables have no id for this kernel"
        if self.dialect and (error := self.op.table.export_error(result.candidate, self.dialect)):
            return error
        if result.verified != WHOLE and (veto := self._late_veto(result)):
            return f"{Status.UNSUPPORTED.value}: {veto}"
        for check in result.checks:
            if check.status is Status.OK:
                continue
            if check.case in (*self._production_cases(result), *self.captured_cases(result.problem)):
                return f"{check.status.value} at {check.case}, which this row would serve too: {check.reason}"
            if check.case in self._cases(result):
                return f"{check.status.value} at {check.case}, where all of its output is checked: {check.reason}"
        return ""

    def faults(self, problem: Problem) -> Sequence[str]:
        """The fault of each of a planned problem's `results`, in their order."""
        if problem not in self._faults:
            self._faults[problem] = list(map(self.fault, self.results(problem).values()))
        return self._faults[problem]

    def drawback(self, result: Result) -> str:
        """Why a correct result wins its row only by hand, or when there is no other; empty if it may win."""
        if result.candidate.split_k and not self.split_k:
            return "it splits K, which was not asked for"
        plan = self.plans.get(result.problem) if result.checks else None
        for each in plan.displaced if plan and plan.displaced and not self.in_parts(result.problem) else ():
            other = self.results(result.problem).get(each.candidate)
            ours, theirs = result.us_at(each.size), other and other.us_at(each.size)
            if ours and theirs and ours > theirs * (1 + BETWEEN_RACES):
                times = f"it takes {ours:.2f} µs and AITER's kernel {each.candidate} takes {theirs:.2f}"
                return f"its row would also serve {each.size}, where {times}"
        return self.needless_patch(result) if result.candidate.instance.is_new else ""

    def needless_patch(self, result: Result) -> str:
        """If this is a new instance that was timed and does not beat all of AITER's beyond noise, that in words."""
        if not result.candidate.instance.is_new or result.source != "measured":
            return ""
        plan = self.plans.get(result.problem)
        if plan and plan.incumbent == result.candidate:  # the user's table has it, and its patch
            return ""
        if rival := next((each for each in self._listed(result.problem) if not beats([result], [each])), None):
            times = f"{result.ranking_us:.2f} µs against {rival.ranking_us:.2f}"
            return f"it needs a patch of AITER, and does not beat kernel {rival.candidate} beyond noise ({times})"
        return ""

    def _listed(self, problem: Problem) -> Sequence[Result]:
        """The results that need no patch and may win, fastest first."""
        if problem not in self._sound_listed:
            listed = (each for each in self.contenders(problem) if not each.candidate.instance.is_new)
            self._sound_listed[problem] = list(filterfalse(self.drawback, listed))
        return self._sound_listed[problem]

    def passed_over(self, problem: Problem) -> Result | None:
        """The fastest result that is faster than the row's, and was not chosen for its drawback."""
        own = self.row(problem).result
        faster = (each for each in self.results(problem).values() if own and each.ranking_us < own.ranking_us)
        losers = (each for each in faster if self.drawback(each) and not self.fault(each))
        return min(losers, key=lambda each: each.ranking_us, default=None)

    def captured_cases(self, problem: Problem) -> list[Case]:
        """The other sizes at which the row's kernel may be timed: its bucket's ends, and where it displaces one."""
        plan = self.plans.get(problem)
        displacing = [each.size for each in plan.displaced if each.size != problem] if plan else []
        return [Case(size) for size in (*displacing, *self.bucket(problem).ends)]

    def extent(self, result: Result) -> str:
        """How much of its output was compared with the reference and, if only a sample, where all of it was right."""
        if not result.checks:
            return result.verified
        small = self._small_cases(result)
        passed = [str(check.case) for check in result.checks if check.case in small and check.status is Status.OK]
        return f"{result.verified}; {WHOLE} at {' and '.join(passed)}" if passed else result.verified

    def blocker(self, result: Result | None) -> str:
        """Why this result cannot be exported as it stands; empty if it can."""
        if result is None:
            return "not verified yet"
        return self.fault(result) or next((f"not verified yet at {case}" for case in self.unchecked(result)), "")

    def row(self, problem: Problem) -> ChosenRow:
        if problem not in self._rows:
            if self.in_parts(problem):
                self._rows.update(_block_together([self._decide(part) for part in {problem, *self.group(problem)}]))
            else:
                self._rows[problem] = self._decide(problem)
        return self._rows[problem]

    def best(self, problems: list[Problem]) -> Candidate | None:
        """The candidate that serves these problems best together, of those with no fault on any of them."""
        return self._best_together(problems).get(problems[0])

    def _best_together(self, problems: Sequence[Problem]) -> dict[Problem, Candidate]:
        if not (contenders := self._contenders(problems)):
            return {}
        incumbent = next(filter(None, (self.plans[problem].incumbent for problem in problems)), None)
        if self.in_parts(problems[0]):
            return {result.problem: result.candidate for result in pick(contenders, incumbent, in_turn=True)}
        return dict.fromkeys(problems, pick(contenders, incumbent)[0].candidate)

    def _contenders(self, problems: Sequence[Problem]) -> Sequence[Sequence[Result]]:
        """Each way to give these problems a result each that go together."""
        if not self.in_parts(problems[0]):  # they share one candidate
            own, *rest = (with_ends(self._sound(each), self.bucket(each).ends) for each in problems)
            rows: list[tuple[Result, ...]] = list(zip(own))
            for results in ({result.candidate: result for result in each} for each in rest):
                rows = [(*row, result) for row in rows if (result := results.get(row[0].candidate))]
            return rows
        first, *others = map(self._best_by_coupling, problems)
        common = (key for key in first if all(key in other for other in others))
        rows = [each for key in common for each in product(first[key], *(other[key] for other in others))]
        return [each for each in rows if self.run_together(problems[0], [part.candidate for part in each])] or rows

    def _sound(self, problem: Problem) -> Sequence[Result]:
        """The results that may win: those with no fault and, if there are such, no drawback."""
        sound = list(compress(self.results(problem).values(), map(not_, self.faults(problem))))
        return list(filterfalse(self.drawback, sound)) or sound

    def run_together(self, problem: Problem, candidates: Sequence[Candidate]) -> bool:
        """Whether AITER heeds a row that gives these candidates to the problem's parts."""
        return not self.dialect or self.op.table.runs_together(problem, candidates, self.dialect)

    def untimed_us(self, problem: Problem, candidate: Candidate) -> float:
        """The least time of work that production adds to the candidate's, and that others do within their own."""
        return self.op.untimed_us(problem, candidate, self.setup.target, self.dialect) if self.dialect else 0

    def _best_by_coupling(self, problem: Problem) -> Mapping[Hashable, Sequence[Result]]:
        """For a part of a row, each back end's best correct result for each coupling key."""
        coupled: dict[Hashable, dict[str, list[list[Result]]]] = {}
        for result in self._sound(problem):
            candidate = result.candidate
            if result.source == "measured" and (more := self.untimed_us(problem, candidate)):
                result = replace(result, rank_us=result.ranking_us + more)
            by_backend = coupled.setdefault(self.op.coupling_key(candidate), {})
            by_backend.setdefault(candidate.instance.backend, []).append([result])
        incumbent = self.plans[problem].incumbent
        return {key: [pick(each, incumbent)[0] for each in lists.values()] for key, lists in coupled.items()}

    def _following(self, problem: Problem, by_hand: Mapping[Problem, Candidate]) -> Candidate | None:
        """The candidate that fits the group's latest hand choice: its own, else the fastest, else the best estimate."""
        latest = list(by_hand.values())[-1]
        if not self.in_parts(problem):
            return latest
        key, results = self.op.coupling_key(latest), self.results(problem)
        if problem in by_hand and self.op.coupling_key(by_hand[problem]) == key:
            return by_hand[problem]

        def fits(candidate: Candidate) -> bool:
            return self.op.coupling_key(candidate) == key and self.run_together(problem, [latest, candidate])

        if best := [[each] for each in self._best_by_coupling(problem).get(key, ()) if fits(each.candidate)]:
            return pick(best, self.plans[problem].incumbent)[0].candidate
        fitting = [each for each in self.plans[problem].estimates if fits(each.candidate)]
        untried = [each for each in fitting if not each.unsupported and each.candidate not in results]
        return next((each.candidate for each in untried or fitting), None)

    def _late_veto(self, result: Result) -> str:
        """An older session may hold a sample that passed although the kernel is now known to be wrong beyond it."""
        if sampled_share(result) is None or not isinstance(self.op, CkOp):
            return ""
        return self.op.we_reject(result.problem, result.candidate)

    def _cases(self, result: Result) -> tuple[Case, ...]:
        return tuple(dict.fromkeys((*self._production_cases(result), *self._small_cases(result))))

    def _production_cases(self, result: Result) -> tuple[Case, ...]:
        return self.op.production_cases(result.problem, result.candidate, self.bias)

    def _small_cases(self, result: Result) -> tuple[Case, ...]:
        """If only a sample was verified: a case that can be verified whole, for each in which the row is called."""
        if sampled_share(result) is None:
            return ()
        called = (Case(result.problem), *self._production_cases(result))
        return tuple(replace(case, problem=self.op.small_problem(case.problem, result.candidate)) for case in called)

    def _decide(self, problem: Problem) -> ChosenRow:
        left_out = problem in self._left_out
        by_hand = self._by_hand.get(self.op.group(problem))
        partners = [] if left_out else [other for other in self.group(problem) if other not in self._left_out]
        partners = [other for other in partners if other != problem and (by_hand or self._has_sound_result(other))]
        if by_hand:
            candidate = self._following(problem, by_hand)
        else:
            members = tuple(member for member in self.group(problem) if member in (problem, *partners))
            known = self._bests.setdefault(members[0], {})
            if members not in known:
                known[members] = self._best_together(members)
            candidate = known[members].get(problem)
        if candidate is None:
            why = "no kernel goes with the one chosen for the rest of its row" if by_hand else self._why_none(problem)
            return ChosenRow(problem, None, None, why, bool(by_hand), left_out, False)
        result, shared = self.results(problem).get(candidate), bool(partners) and not self.in_parts(problem)
        return ChosenRow(problem, candidate, result, self.blocker(result), bool(by_hand), left_out, shared)

    def _has_sound_result(self, problem: Problem) -> bool:
        return any(not self.fault(result) for result in self.results(problem).values())

    def _why_none(self, problem: Problem) -> str:
        if self._has_sound_result(problem):
            if self.in_parts(problem):
                return "none of its verified kernels goes with one that is verified for the rest of its row"
            return "no kernel is verified yet for both dtypes of this shape, which AITER gives one kernel"
        if problem in self.plans and self.plans[problem].refused:
            return f"no instance supports it: {self.plans[problem].caveat}"
        named = [result for result in self.results(problem).values() if result.candidate.instance.kernel_id is not None]
        if not named:
            return "not verified yet"
        if all(result.status is Status.UNSUPPORTED for result in named):
            return f"no instance supports it: {Counter(result.reason for result in named).most_common(1)[0][0]}"
        return f"no candidate passed; the commonest fault: {Counter(map(self.fault, named)).most_common(1)[0][0]}"


def _block_together(parts: Sequence[ChosenRow]) -> dict[Problem, ChosenRow]:
    """The parts of one row, all blocked if any is, since none can be exported alone."""
    why = next((f"the rest of its row: {part.blocker}" for part in parts if part.blocker), "")
    return {part.problem: replace(part, blocker=part.blocker or why) for part in parts}
