"""Writing a session's report. It needs no AITER tree, no compiler and no GPU."""

from pathlib import Path

from engine.bundle.draft import draft_bundle
from engine.bundle.writing import report_of
from engine.core.commands import DEFAULT_EXPORT
from engine.core.errors import UserError
from engine.core.files import replacing
from engine.core.paths import APP
from engine.report.page import require_report, sweep_report
from engine.session.boards import Boards
from engine.workflows.export import board_of


def write_report(boards: Boards, path: Path, op: str | None = None) -> None:
    """Write the report of the session's workload or, if it has none or `op` is given, of its winners."""
    require_report(path)
    if boards.audit and not op:
        content = _of_workload(boards)
    elif swept := [board_of(boards, op)] if op else [board for board in boards.values() if board.plans]:
        content = sweep_report(swept)
    else:
        raise UserError("the session has no results to report")
    with replacing(path) as draft:
        draft.write_bytes(content)


def _of_workload(boards: Boards) -> bytes:
    """That of the bundle which an export would write, with estimates allowed."""
    draft = draft_bundle(boards, True, DEFAULT_EXPORT)
    command = f"{APP} export SESSION -o DIR" + " --allow-estimates" * (draft.audit.device != "gpu")
    unused = [
        f"The session also has {board.setup.source} results of {op} on {board.setup.target}, which are not for this "
        f"workload, GPU and AITER. {APP} report SESSION --op {op} shows them."
        for op, board in boards.items()
        if board.plans and op not in draft.boards
    ]
    return report_of(draft, command, unused)
