"""Deciding a bundle from a session alone: it needs no AITER tree, no compiler and no GPU."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.bundle.op_export import OpExport, export_op
from engine.core.commands import ExportOptions
from engine.core.errors import UserError
from engine.core.events import WorkloadAudited
from engine.core.outcomes import Outcome
from engine.core.workload import Audited
from engine.report.fates import Fates, unswept
from engine.session.boards import Boards
from engine.session.leaderboard import Leaderboard


@dataclass(frozen=True)
class Draft:
    """A bundle's decisions, from which its scripts and its report are made."""

    audit: WorkloadAudited
    boards: Mapping[str, Leaderboard]  # those that were swept for this GPU and this AITER
    exports: Mapping[str, OpExport]
    outcomes: tuple[Outcome, ...]  # in the workload's order

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"{op}: {note}" for op, each in self.exports.items() for note in each.notes)


def draft_bundle(boards: Boards, allow_estimates: bool, export_options: ExportOptions) -> Draft:
    if (audit := boards.audit) is None:
        raise UserError("the session has no workload: sweep one first")
    usable = {op: board for op, board in boards.items() if _is_for(board, audit)}
    swept: dict[str, list[Audited]] = {}
    for row in audit.audited:
        board = usable.get(row.entry.op)
        if board and row.state != "unsupported" and all(each in board.plans for each in row.entry.problems):
            swept.setdefault(row.entry.op, []).append(row)
    exports, failures = {}, dict(boards.failures)
    decided: dict[Audited, Outcome] = {}
    for op, rows in swept.items():
        problems = [problem for row in rows for problem in row.entry.problems]
        try:
            exports[op] = export_op(usable[op], problems, audit.shipped.get(op, {}), allow_estimates, export_options)
        except UserError as error:
            failures[op] = f"its export failed: {error}"
        else:
            fates = Fates(usable[op], exports[op].done, failures.get(op, ""))
            decided |= {row: fates.outcome(row) for row in rows}
    outcomes = (decided.get(row) or unswept(row, failures.get(row.entry.op, "")) for row in audit.audited)
    return Draft(audit, {op: usable[op] for op in swept}, exports, tuple(outcomes))


def _is_for(board: Leaderboard, audit: WorkloadAudited) -> bool:
    swept_with = board.setup.target, board.setup.device, board.started.settings.get("aiter")
    return swept_with == (audit.target, audit.device, audit.aiter)
