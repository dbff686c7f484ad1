"""Where an op's table can select the vendor's library too: whether that beats the op's own kernels."""

from engine.core.model import Problem, Result, Status
from engine.core.ties import pick
from engine.session.leaderboard import Leaderboard


def vendor_result(board: Leaderboard, problem: Problem) -> Result | None:
    """The library's result, if a row can select it and it was right and timed."""
    vendor = board.op.vendor_baseline(problem)
    if vendor is None or vendor.instance.backend != vendor.instance.vendor:
        return None
    result = board.results(problem).get(vendor)
    return result if result and result.status is Status.OK and result.us else None


def beats(vendor: Result, other: Result | None) -> bool:
    """The library wins a tie, since it needs no config."""
    return other is None or pick([[vendor], [other]], vendor.candidate)[0] is vendor


def vendor_win(board: Leaderboard, problem: Problem) -> Result | None:
    """The library's result, if no kernel beats it and none was chosen by hand."""
    vendor = vendor_result(board, problem)
    if vendor is None or board.row(problem).by_hand:
        return None
    sound = (each for each in board.results(problem).values() if each.us and not each.candidate.instance.vendor)
    passed = (each for each in sound if all(check.status is Status.OK for check in each.checks))
    return vendor if beats(vendor, min(passed, key=lambda each: each.ranking_us, default=None)) else None


def winner(board: Leaderboard, problem: Problem) -> Result | None:
    """The result of what the problem should run: the library's if it wins, and else its row's."""
    return vendor_win(board, problem) or board.row(problem).result
