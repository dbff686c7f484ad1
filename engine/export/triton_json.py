"""Exporting Triton configs: which buckets of which JSON files take a config that the session has found."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from engine.core.commands import DEFAULT_EXPORT, ExportOptions
from engine.core.events import Change, Exported, NextStep
from engine.core.files import locked, require_writable
from engine.core.model import Candidate, Problem, Setup
from engine.core.ties import pick
from engine.export.policy import OVERRIDE, Speed, Verdict, failure, worst
from engine.export.report import ONLY_ESTIMATED, ExportReport
from engine.export.triton_judge import BucketJudge
from engine.session.leaderboard import Leaderboard
from engine.tables.format import JsonFormat
from engine.tables.triton_config import Destination, check_config, create_folder
from engine.tables.triton_dialect import CONFIGS, Buckets, Config, file_content


def export_config(
    board: Leaderboard,
    problems: Sequence[Problem],
    path: Path,
    allow_estimates: bool,
    export_options: ExportOptions = DEFAULT_EXPORT,
) -> Exported:
    check_config(path)
    assert isinstance(board.op.table, JsonFormat)
    destination, outcome = Destination(path, board.setup, board.op.table.family), ExportReport()
    ready = set()
    for problem in outcome.admit(board, problems):
        estimated = ONLY_ESTIMATED if board.setup.source == "estimated" and not allow_estimates else ""
        if why := board.row(problem).blocker or estimated or destination.obstacle(problem):
            outcome.missing[problem] = why
        else:
            ready.add(problem)
    if ready and not export_options.preview:
        create_folder(destination.folder)
    folder = destination.folder.resolve()
    with locked(next(each for each in (folder, *folder.parents) if each.is_dir())):
        updates = draft_configs(board, destination, ready, outcome, export_options)
        changed = [update for update in updates if update.buckets is not update.before]
        outcome.confirm(path, json.dumps([update.before for update in updates]).encode(), export_options.shown)
        for update in changed:  # all are checked before any is written
            if update.file.parent.is_dir():
                require_writable(update.file)
        for update in changed:
            outcome.write(update.file, file_content(update.buckets), export_options.preview)
    outcome.note("Written although not known to be faster", [text for each in changed for text in each.forced])
    outcome.note(
        "No config is known for the sizes that were not swept, so they take the nearest tuned one",
        [update.file.name for update in changed if not update.before],
    )
    if changed and not export_options.in_bundle:
        outcome.steps += map(NextStep, _steps(destination, board.setup, changed[0].name))
    return outcome.event(problems)


def draft_configs(
    board: Leaderboard, destination: Destination, ready: set[Problem], outcome: ExportReport, options: ExportOptions
) -> list["_Update"]:
    """Decide each file that serves a problem of `ready`, and enter the problems' fates in `outcome`."""
    swept, judge = defaultdict(list), BucketJudge(board, destination, options)
    for problem in board.plans:
        if not destination.obstacle(problem):
            swept[destination.name(problem)].append(problem)
    updates = [_Update(judge, outcome, name, some) for name, some in swept.items() if ready.intersection(some)]
    for update in updates:
        update.decide(ready)
    return updates


class _Update:
    """One file's part of an export. `swept` has all of the session's problems that it serves."""

    def __init__(self, judge: BucketJudge, outcome: ExportReport, name: str, swept: Sequence[Problem]) -> None:
        self._judge, self._outcome, self._swept = judge, outcome, swept
        self._board, self._dialect = judge.board, judge.dialect
        self.name, self.file = name, judge.destination.file(name)
        self.before = self.buckets = judge.destination.buckets(name)
        self.forced: list[str] = []

    def decide(self, ready: set[Problem]) -> None:
        """Bring `buckets` up to date."""
        dialect, members = self._dialect, defaultdict(list)
        for problem in self._swept:
            members[dialect.own_key(self.before, dialect.size_of(problem))].append(problem)
        filled = []
        for key in dialect.key_order():
            if (asked := [each for each in members[key] if each in ready]) and self._fill(key, asked, members[key]):
                filled.append(key)
        if not filled:
            return
        fallback = dialect.config(dialect.shipped_for(self.name), dialect.edges()[-1]) or self.buckets[filled[-1]]
        self.buckets = dialect.ordered(dialect.completed(self.buckets, fallback))

    def _fill(self, key: str, asked: list[Problem], swept: list[Problem]) -> bool:
        """Give the bucket a new config if it may have one, and say whether it did."""
        board, judge, outcome = self._board, self._judge, self._outcome
        by_hand = {row.candidate for row in map(board.row, asked) if row.by_hand}
        candidate = next(iter(by_hand)) if by_hand else self._best(asked, swept)
        if obstacle := self._obstacle(candidate, asked, swept, len(by_hand)):
            outcome.missing.update(dict.fromkeys(asked, f"one config serves all of the bucket {key}, but {obstacle}"))
            return False
        assert candidate
        if all(judge.held(self.before, problem) == candidate for problem in asked):
            outcome.kept.update(dict.fromkeys(asked, f"AITER runs this config already, in {key} of {self.name}"))
            return False
        timed = self._tried(candidate, swept)
        buckets = self._dialect.with_bucket(self.buckets, key, self._dialect.spelled(candidate.instance))
        verdict = judge.at_sizes(self.before, candidate, timed)
        if verdict.speed is Speed.FASTER:
            doubt = worst([judge.at_the_rest(self.before, self.name, candidate, timed), self._spill(key, buckets)])
            verdict = verdict if doubt.passes else doubt
        if verdict.speed is not Speed.FASTER:
            if not (by_hand or judge.export_options.force):
                why = f"nothing in this sweep beats {key} of {self.name}" if verdict.passes else verdict.reason
                (outcome.missing if verdict.speed is Speed.UNKNOWN else outcome.kept).update(dict.fromkeys(asked, why))
                return False
            self.forced.append(f"{key} of {self.name} ({verdict.reason.partition('. ')[0] or 'a tie'})")
        self.buckets = buckets
        shared = ["B"] * ("B" in board.op.sizes) + ["N and K"] * (self.name == self._dialect.default)
        captures = f"every M of the bucket {key}" + f", for every {', '.join(shared)}" * bool(shared)
        for problem in asked:
            old = self._dialect.config(self.before, self._dialect.size_of(problem))
            before, after = self._in_words(old), candidate.instance.name
            outcome.written[problem] = Change(problem, before, after, captures, candidate=candidate)
        return True

    def _best(self, asked: list[Problem], swept: list[Problem]) -> Candidate | None:
        """The best candidate for these problems together, preferring those that gain and are known to lose nowhere.

        Among those, one that all of their rows name comes first: the sweep may have chosen it on the bucket's ends.
        """
        board, judge = self._board, self._judge
        tried = {each: self._tried(each, swept) for each in board.results(asked[0])}
        usable = [each for each in tried if not self._obstacle(each, asked, swept, 0)]
        gaining = [each for each in usable if judge.at_sizes(self.before, each, tried[each]).speed is Speed.FASTER]
        settled = [each for each in gaining if judge.at_the_rest(self.before, self.name, each, tried[each]).passes]
        chosen, *others = {board.row(problem).candidate for problem in asked}
        if not others and chosen in (settled or gaining):
            return chosen
        contenders = [[board.results(problem)[each] for problem in asked] for each in settled or gaining or usable]
        if not contenders:
            return board.best(asked)  # for its obstacle to be told
        return pick(contenders, judge.held(self.before, asked[0]))[0].candidate

    def _obstacle(self, candidate: Candidate | None, asked: list[Problem], swept: list[Problem], by_hand: int) -> str:
        """Why the candidate cannot be written even with `force`. A failure at any swept size of the bucket counts."""
        if by_hand > 1:
            return "different ones were chosen by hand: choose the same for all, or leave some out"
        if candidate is None or not self._board.op.fills_bucket(candidate):
            return "none is verified on all of its problems: sweep more candidates"
        board, results = self._board, {each: self._board.results(each).get(candidate) for each in swept}
        # The check at M - 1 is of the kernel for unaligned sizes, so one of the bucket's problems can do it for all.
        checked = {each.dtype for each in asked if each.shape[-3] > 1 and not board.blocker(results[each])}
        for problem, result in results.items():
            why = board.fault(result) if result and problem.dtype in checked else board.blocker(result)
            if why := (why if problem in asked else "") or failure(result):
                return f"{candidate} at {problem} is {why}"
        return ""

    def _tried(self, candidate: Candidate, swept: list[Problem]) -> list[Problem]:
        return [each for each in swept if (result := self._board.results(each).get(candidate)) and result.us]

    def _spill(self, key: str, buckets: Buckets) -> Verdict:
        """Check that these buckets change the config of no size outside the bucket `key`."""
        if m := self._dialect.spill(self.buckets, buckets, key):
            cause = f"{key} cannot be added beside the M_GEQ buckets of {self.name} without changing M={m} too"
            return Verdict(Speed.UNKNOWN, f"{cause}. Tune the bucket of that M too; or {OVERRIDE}")
        return Verdict(Speed.LEVEL)

    def _in_words(self, config: Config | None) -> str:
        old = self._dialect.candidate_of(config)
        return f"{old.instance.name if old else json.dumps(config)} in {self.name}" if config else ""


def _steps(destination: Destination, setup: Setup, name: str) -> list[str]:
    dialect, path = destination.dialect, destination.path
    if not setup.target.amd:
        return [f"These configs were tuned on {setup.target}. AITER reads only those of an AMD GPU."]
    home = f"{CONFIGS}/{dialect.folder}"
    if destination.installed:
        steps = [f"The configs are in {destination.folder}, where this AITER reads them."]
    elif destination.is_file:
        steps = [f"To use it: copy {path} to {home}/{name} in AITER."]
    else:
        steps = [f"To use it: copy the files in {destination.folder} into AITER's {home}/."]
    if dialect.shipped == {} and name != dialect.default:
        steps.append(f"AITER reads them only once {home}/{dialect.default} exists: export to a .json file to make it.")
    return [*steps, "Then restart the server. AITER has no variable for these, and needs no rebuild."]
