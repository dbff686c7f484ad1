"""AITER's JSON configs for its Triton a8w8 kernel: a file maps buckets of M to launch parameters."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.board import Board
from engine.commands import PLAIN, Terms
from engine.errors import UserError
from engine.events import Change, Exported
from engine.export.outcome import ONLY_ESTIMATED, Outcome
from engine.files import require_writable
from engine.model import Candidate, Instance, Problem, Setup
from engine.ops.base import Incumbent
from engine.search.ties import pick
from engine.tables.lock import locked

BOUNDS = (1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)  # AITER ignores any other
_AT_MOST = {f"M_LEQ_{bound}": bound for bound in BOUNDS}
_AT_LEAST = {f"M_GEQ_{bound}": bound for bound in reversed(BOUNDS)}
_KEYS = (*_AT_MOST, *_AT_LEAST, "any")  # in the order in which AITER tries them
_UNSPLIT = {"NUM_KSPLIT": 1, "cache_modifier": None}  # today's kernel takes these too, and the wheel's does not
_WHEEL_DEVICES = {"gfx942": "MI300X", "gfx950": "MI350X"}

Buckets = dict[str, Any]


def check_config(path: Path) -> None:
    if _is_file(path):
        require_writable(path)
        _read(path)
    elif path.is_dir():
        require_writable(path / "GEMM-A8W8.json")
    elif path.exists() or path.suffix.lower() == ".csv":
        raise UserError(f"{path}: Triton configs are JSON: name a .json file or a folder")
    else:
        require_writable(path)


def config_incumbents(
    path: Path, setup: Setup, instances: Sequence[Instance], problems: Sequence[Problem]
) -> dict[Problem, Incumbent]:
    """The config that each problem gets now. Only a file for its own N and K shows that it has been tuned."""
    by_config = {_identity(instance.params): instance for instance in reversed(instances)}
    incumbents = {}
    for file, members in _by_file(path, setup, problems).items():
        buckets = _read(file)
        for problem in members:
            if key := _serving_key(buckets, setup, problem):
                instance = by_config.get(_identity(buckets[key]))
                tuned = "-N=" in file.name and key == _own_key(buckets, setup, problem)
                incumbents[problem] = Incumbent(Candidate(instance) if instance else None, tuned)
    return incumbents


def export_config(
    board: Board, problems: Sequence[Problem], path: Path, allow_estimates: bool, terms: Terms = PLAIN
) -> Exported:
    check_config(path)
    outcome = Outcome()
    admitted = outcome.admit(board, problems)
    if board.setup.source == "estimated" and not allow_estimates:
        outcome.missing.update({problem: board.row(problem).blocker or ONLY_ESTIMATED for problem in admitted})
        return outcome.event(problems)
    if not terms.preview and not _is_file(path) and any(not board.row(problem).blocker for problem in admitted):
        try:
            path.resolve().mkdir(exist_ok=True)
        except OSError as error:
            raise UserError(f"{path}: cannot be created: {error.strerror}") from error
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    with locked(folder):
        updates = [_Update(board, outcome, *each) for each in _by_file(path, board.setup, admitted).items()]
        before = json.dumps([update.buckets for update in updates]).encode()
        changed = [update for update in updates if update.decide()]
        outcome.confirm(path, before, terms.shown)
        for update in changed:  # all are checked before any is written
            if update.file.parent.is_dir():
                require_writable(update.file)
        for update in changed:
            outcome.write(update.file, (json.dumps(update.buckets, indent=4) + "\n").encode(), terms.preview)
    outcome.note("Replaced", [text for update in changed for text in update.replaced])
    outcome.note(
        "The config of the largest M tuned also serves every larger M, so tune the largest that you run",
        [update.widened for update in changed if update.widened],
    )
    if outcome.written or outcome.kept:
        outcome.notes += _steps(path, board.setup)
    return outcome.event(problems)


class _Update:
    """One file's part of an export."""

    def __init__(self, board: Board, outcome: Outcome, file: Path, problems: Sequence[Problem]) -> None:
        self.board, self.outcome, self.file, self.problems = board, outcome, file, problems
        self.buckets = _read(file)
        self.replaced: list[str] = []
        self.widened = ""

    def decide(self) -> bool:
        """Bring `buckets` up to date, and say whether that changed them."""
        before, members = dict(self.buckets), defaultdict(list)
        for problem in self.problems:
            members[_own_key(before, self.board.setup, problem)].append(problem)
        served = [key for key in _KEYS if key in members and self._fill(key, members[key])]
        if served and served[-1] != "any" and _any_follows(before, served[-1]):
            self.buckets["any"] = self.buckets[served[-1]]
            self.widened = f"{served[-1]} in {self.file.name}" if served[-1] in _AT_MOST else ""
        order = {key: index for index, key in enumerate(_KEYS)}
        self.buckets = dict(sorted(self.buckets.items(), key=lambda item: order.get(item[0], -1)))
        return self.buckets != before

    def _fill(self, key: str, problems: list[Problem]) -> bool:
        """Give the bucket its config, and say whether it has one that was verified on these problems."""
        board, outcome = self.board, self.outcome
        rows = [board.row(problem) for problem in problems]
        outcome.missing.update({row.problem: row.blocker for row in rows if row.blocker})
        ready = [row.problem for row in rows if not row.blocker]
        if not ready:
            return False
        by_hand = {row.candidate for row in rows if row.by_hand}
        candidate = next(iter(by_hand)) if by_hand else self._best(key, ready)
        if obstacle := self._obstacle(candidate, ready, len(by_hand)):
            outcome.missing.update(dict.fromkeys(ready, f"one config serves all of the bucket {key}, but {obstacle}"))
            return False
        assert candidate
        params, old = candidate.instance.params, self.buckets.get(key)
        if old is not None and _identity(old) == _identity(params):
            outcome.kept.update(dict.fromkeys(ready, f"nothing in this sweep beats {key} in {self.file.name}"))
            return True
        if old is not None:
            self.replaced.append(f"{key} in {self.file.name}, which was {json.dumps(old)}")
        self.buckets[key] = {**params, **(_UNSPLIT if board.setup.dialect == "buckets" else {})}
        before = "" if old is None else f"{key} in {self.file.name}: {json.dumps(old)}"
        after = candidate.instance.name
        outcome.written.update({each: Change(each, before, after, f"every M of the bucket {key}") for each in ready})
        return True

    def _best(self, key: str, problems: list[Problem]) -> Candidate | None:
        """The board's best, unless it only ties with what the bucket holds, which the sweep may not have known."""
        board, held = self.board, _identity(self.buckets.get(key, {}))
        best = board.best(problems)
        rival = next((each for each in board.results(problems[0]) if _identity(each.instance.params) == held), None)
        if best is None or rival is None or self._obstacle(rival, problems, 0):
            return best
        contenders = [[board.results(problem)[each] for problem in problems] for each in (best, rival)]
        return pick(contenders, rival)[0].candidate

    def _obstacle(self, candidate: Candidate | None, problems: list[Problem], hand_picked: int) -> str:
        if hand_picked > 1:
            return "different ones were chosen by hand: choose the same for all, or leave some out"
        if candidate is None:
            return "none is verified on all of its problems: sweep more candidates"
        blockers = ((problem, self.board.blocker(self.board.results(problem).get(candidate))) for problem in problems)
        return next((f"{candidate} at {problem} is {blocker}" for problem, blocker in blockers if blocker), "")


def _any_follows(before: Buckets, largest: str) -> bool:
    """Whether `any` is to be a copy of this bucket: it is absent, or only a copy of a bucket that is no larger."""
    if "any" not in before:
        return True
    last = next((key for key in reversed(_AT_MOST) if key in before), None)
    return last is not None and before["any"] == before[last] and _KEYS.index(largest) >= _KEYS.index(last)


def _own_key(buckets: Buckets, setup: Setup, problem: Problem) -> str:
    """The narrowest bucket that AITER would read for this problem."""
    if setup.dialect == "any":
        return "any"
    beyond = next(iter(_AT_LEAST)) if buckets.keys() & _AT_LEAST else "any"  # an M_GEQ bucket hides `any`
    return next((key for key, bound in _AT_MOST.items() if problem.shape[0] <= bound), beyond)


def _serving_key(buckets: Buckets, setup: Setup, problem: Problem) -> str | None:
    m = problem.shape[0]
    fitting = [key for key in _KEYS if _AT_LEAST.get(key, 0) <= m <= _AT_MOST.get(key, m)]
    return next((key for key in (["any"] if setup.dialect == "any" else fitting) if key in buckets), None)


def _identity(config: Mapping[str, Any]) -> str:
    return json.dumps({**_UNSPLIT, **config}, sort_keys=True)


def _is_file(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _default_name(setup: Setup) -> str:
    gfx = setup.target.gfx
    return f"{_WHEEL_DEVICES.get(gfx, gfx) if setup.dialect == 'any' else gfx}-GEMM-A8W8.json"


def _by_file(path: Path, setup: Setup, problems: Sequence[Problem]) -> dict[Path, list[Problem]]:
    if _is_file(path) or setup.dialect == "any":
        return {path if _is_file(path) else path / _default_name(setup): list(problems)}
    files = defaultdict(list)
    for problem in problems:
        _, n, k = problem.shape
        files[path / f"{setup.target.gfx}-GEMM-A8W8-N={n}-K={k}.json"].append(problem)
    return files


def _read(file: Path) -> Buckets:
    try:
        buckets = json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UserError(f"{file}: cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file}: not a Triton config, as it is not JSON: {error}") from error
    if buckets != {}:
        keys = [key for key in buckets if re.fullmatch(r"any|M_[LG]EQ_\d+", key)] if isinstance(buckets, dict) else []
        if not keys or not all(isinstance(buckets[key], dict) for key in keys):
            raise UserError(f"{file}: not a Triton config, as it does not map `any` or `M_LEQ_<b>` to parameters")
    return dict(buckets)


def _steps(path: Path, setup: Setup) -> list[str]:
    if not setup.target.amd:
        return [f"These configs were tuned on {setup.target}. AITER reads only those of an AMD GPU."]
    folder = "aiter/ops/triton/configs/gemm/"
    if _is_file(path):
        step = f"copy {path} to {folder}{_default_name(setup)} in AITER, the default for every N and K"
    else:
        step = f"copy the files in {path} into AITER's {folder}, where each replaces any file of its name whole"
    return [f"To use it: {step}.", "Then restart the server. AITER has no variable for these, and needs no rebuild."]
