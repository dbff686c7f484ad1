"""What every export has in common: which rows may go out, and the account of what became of each problem."""

import hashlib
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from engine.core.errors import UserError
from engine.core.events import Change, Exported, Finding, NextStep
from engine.core.files import write_with_backup
from engine.core.model import Problem
from engine.core.paths import APP
from engine.session.leaderboard import Leaderboard
from engine.tables.registry import AiterTable

ONLY_ESTIMATED = "its latency is only an estimate: allow estimates (--allow-estimates), or sweep on a GPU"


class TableChanged(UserError):
    """The export would now replace a row that its preview did not show."""


@dataclass
class ExportReport:
    """What an export has decided so far: the problems written, kept and missing, and its notes."""

    files: list[Path] = field(default_factory=list)
    written: dict[Problem, Change] = field(default_factory=dict)
    kept: dict[Problem, str] = field(default_factory=dict)
    missing: dict[Problem, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    findings: Sequence[Finding] = ()
    backups: list[Path] = field(default_factory=list)
    stamp: str = ""
    steps: list[NextStep] = field(default_factory=list)

    def admit(self, board: Leaderboard, problems: Iterable[Problem]) -> list[Problem]:
        """The problems that the user has not left out, each once. One that was never swept is missing."""
        admitted = []
        for problem in dict.fromkeys(problems):
            if problem not in board.plans:
                self.missing[problem] = "not swept yet"
            elif not board.row(problem).left_out:
                admitted.append(problem)
        return admitted

    def note(self, text: str, cases: Sequence[object]) -> None:
        """Add one note for all the cases, which names the first few. With no cases, add none."""
        if cases:
            more = f"; and {len(cases) - 3:,} more" if len(cases) > 3 else ""
            self.notes.append(f"{text}: {'; '.join(map(str, islice(cases, 3)))}{more}.")

    def found(self, findings: Sequence[Finding], noted: bool) -> None:
        self.findings = findings
        for rule in dict.fromkeys(finding.rule for finding in findings if noted and finding.rule != "estimated"):
            self.note(f"The check finds {rule}", [f"line {each.line}" for each in findings if each.rule == rule])

    def confirm(self, path: Path, before: bytes, shown: Exported | None) -> None:
        """Raise `TableChanged` if the export would replace a row that the preview did not show."""
        self.stamp = hashlib.sha256(before).hexdigest()
        if shown is None:
            return
        agreed = {(change.problem, change.before) for change in shown.changes}
        for change in self.written.values():
            if change.before and (change.problem, change.before) not in agreed:
                raise TableChanged(f"{path}: its row for {change.problem} has changed since the preview: export again")
        if shown.stamp != self.stamp:
            self.notes.append(
                f"{path} changed since the preview. The export was decided again, and keeps the new rows."
            )

    def write(self, path: Path, content: bytes, preview: bool) -> None:
        self.files.append(path)
        if not preview and (backup := write_with_backup(path, content)):
            self.backups.append(backup)

    def event(self, problems: Iterable[Problem]) -> Exported:
        order = list(dict.fromkeys(problems))
        return Exported(
            tuple(self.files),
            tuple(problem for problem in order if problem in self.written),
            tuple((problem, self.kept[problem]) for problem in order if problem in self.kept),
            tuple((problem, self.missing[problem]) for problem in order if problem in self.missing),
            (*self.notes, *(note for step in self.steps for note in step.notes)),
            tuple(self.written[problem] for problem in order if problem in self.written),
            tuple(self.findings),
            tuple(self.backups),
            self.stamp,
            tuple(self.steps),
        )


def in_words(kernel: object, split_k: int, us: float | None) -> str:
    return f"kernel {kernel}{f' with splitK {split_k}' if split_k else ''}, {f'{us:.2f} µs' if us else 'not timed'}"


def steps_to_use(
    path: Path, kind: AiterTable, siblings: Sequence[Path], op: str, built: bool, aiter: Path | None
) -> list[NextStep]:
    """`built` tells whether AITER compiles the table into a module. `aiter` is the tree that the user named."""
    rebuild = "Then start once with AITER_REBUILD=1: a module that is built already keeps its old kernels."
    restart = NextStep(rebuild if built else "Then restart the server. AITER needs no rebuild for this table.")
    in_models = "model_configs" in (path.resolve().parent.name, path.absolute().parent.name)
    if in_models or path.resolve().parts[-3:] == ("aiter", "configs", f"{kind.name}.csv"):
        folder = "aiter/configs" + "/model_configs" * in_models
        return [NextStep(f"AITER reads it from its {folder} folder while {kind.variable} is unset."), restart]
    if siblings:
        paths = ":".join(str(each.absolute()) for each in (*siblings, path))
        return [
            NextStep("To use it with the tables beside it", f"export {kind.variable}={shlex.quote(paths)}"),
            restart,
        ]
    deployed = path.absolute().with_name(f"{path.stem}-deployed.csv")
    tree = ["--aiter", str(aiter.absolute())] if aiter else []
    merge = NextStep(
        "AITER reads a named table in place of those that it ships. To use it and keep their rows",
        shlex.join([APP, "merge", str(path.absolute()), "--op", op, *tree, "--over-shipped", "-o", str(deployed)]),
        deployed,
        "" if aiter else "If the AITER that you deploy is not the installed one, add --aiter DIR to that command.",
    )
    colon = NextStep("AITER splits the variable at colons, so first move the file to a path that has none.")
    use = NextStep("Then", f"export {kind.variable}={shlex.quote(str(deployed))}")
    return [merge, *[colon] * (":" in str(deployed)), use, restart]
