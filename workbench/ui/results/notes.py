"""The words in the table's note column."""

from collections.abc import Iterable, Sequence

from engine.core.dialect import Dialect
from engine.core.model import Problem, Result, Status
from engine.core.workload import Audited
from engine.insight.words import part_name
from engine.ops.base import Op
from engine.session.leaderboard import ChosenRow, Leaderboard
from engine.session.vendor_win import vendor_win
from engine.tables.public_op import pro_rata_mark
from workbench.ui.support.text import figure, marked

SHARES = "shares its kernel"
_TIMES = {"trace": "{} µs in the trace", "table": "{} µs in AITER's table", "estimate": "≈{} µs, estimated"}


def joined(notes: Iterable[str]) -> str:
    return " · ".join(dict.fromkeys(filter(None, notes)))


def today(audited: Audited) -> str:
    """What AITER does with an entry now, and how long that takes."""
    time = _TIMES[audited.source].format(figure(audited.us)) if audited.us and audited.source else ""
    return joined([audited.reason, time, audited.kernel and f"runs {audited.kernel}"])


def of_rows(board: Leaderboard, rows: Sequence[ChosenRow]) -> str:
    """The notes of one row or, of the parts of one, those that do not only point to another part."""
    every = (note for row in rows for note in _notes(board, row, rows))
    return joined(note for note in every if len(rows) == 1 or not ("rest of its row:" in note or "follows " in note))


def is_blocked(row: ChosenRow) -> bool:
    """Whether it has a fault, and does not only wait to be verified."""
    return bool(row.blocker) and "verified yet" not in row.blocker


def no_vendor(board: Leaderboard, problem: Problem) -> str:
    result = board.vendor(problem)
    return f"{result.candidate}: {board.fault(result)}" if result and result.status is not Status.OK else ""


def _notes(board: Leaderboard, row: ChosenRow, shown: Sequence[ChosenRow]) -> list[str]:
    if row.left_out:
        return ["left out"]
    others = " and ".join(other.dtype for other in board.group(row.problem) if other != row.problem)
    chosen_part = board.hand_chosen_part(row.problem)
    chosen = f"follows {part_name(board.op, chosen_part)}" if chosen_part else "chosen by hand"
    return [
        f"blocked: {row.blocker}" if is_blocked(row) else row.blocker,
        row.result.reason if row.result and row.result.status is Status.OK else "",  # a doubt about its time
        _vendor_wins(board, row),
        _public_op(board, row, alone=len(shown) == 1),
        _passed_over(board, row),
        never_read(board.op, row.problem, board.dialect),
        f"{chosen}{_slowdown_note(board, shown)}" if row.by_hand else "",
        f"{SHARES} with {others}" if row.shared else "",
    ]


def _vendor_wins(board: Leaderboard, row: ChosenRow) -> str:
    won = vendor_win(board, row.problem)
    return f"{won.candidate} wins, at {figure(won.us)} µs" if won and won.us else ""


def _public_op(board: Leaderboard, row: ChosenRow, alone: bool) -> str:
    """What AITER runs, if that is timed through its own op; or why it has no time."""
    result = board.baseline(row.problem)
    if not (result and result.candidate.instance.is_public_op):
        return ""
    if result.status is not Status.OK:
        return f"{result.candidate} was not timed: {result.reason}"
    runs = result.candidate.instance.params.get("runs") or "its default"
    return f"against {runs}, through {result.candidate}{pro_rata_mark(board.op.table, result) * alone}"


def _passed_over(board: Leaderboard, row: ChosenRow) -> str:
    faster = board.passed_over(row.problem) if board.plans[row.problem].displaced and not row.by_hand else None
    return f"{faster.candidate} is faster here, but {board.drawback(faster)}" if faster else ""


def never_read(op: Op, problem: Problem, dialect: Dialect | None = None) -> str:
    """A note if AITER would never find this row, because it rounds a size before the lookup."""
    tried = op.table.lookups(problem, dialect or op.table.latest)
    if problem in tried:
        return ""
    rounded = (f"{name} {size}" for name, size in tried[0].sizes if (name, size) not in problem.sizes)
    return f"AITER never reads this row: it looks up {', '.join(rounded)}"


def _slowdown_note(board: Leaderboard, rows: Sequence[ChosenRow]) -> str:
    """How much slower the kernels chosen by hand are than the best, over all of these parts."""
    timed = [row.result for row in rows if row.result and row.result.us]
    if len(timed) < len(rows):
        return ""
    best = _best_us(board, timed[0]) if len(timed) == 1 else _best_total_us(board, [each.problem for each in timed])
    if not best or (loss := 100 * (sum(each.ranking_us for each in timed) / best - 1)) < 0.05:
        return ""
    return f", {marked(f'{loss:.{int(loss < 10)}f}', timed[0].source == 'estimated')} % slower"


def _best_us(board: Leaderboard, own: Result) -> float:
    faster = (each for each in board.results(own.problem).values() if each.ranking_us < own.ranking_us)
    ordered = sorted(faster, key=lambda each: each.ranking_us)
    return next((each for each in ordered if not board.fault(each)), own).ranking_us


def _best_total_us(board: Leaderboard, parts: list[Problem]) -> float:
    """The time of the best kernels that go together, or 0 if there are none."""
    chosen = {part: board.best([*parts[at:], *parts[:at]]) for at, part in enumerate(parts)}
    return sum(board.results(part)[each].ranking_us for part, each in chosen.items() if each)
