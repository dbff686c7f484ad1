from dataclasses import replace

from engine.core.events import Recorded
from engine.core.model import Check, Status
from engine.insight.course import course_of
from tests.support.made_up_search import SPACE, STARTED, WIDE, board_with, config, timed
from tests.support.table_boards import gemm

SHAPE = gemm(16)
CONFIGS = [config(BLOCK_SIZE_N=n) for n in SPACE["BLOCK_SIZE_N"]]
RESULTS = [timed(SHAPE, *each) for each in zip(CONFIGS, (10, 30, 10.1, 20, 25), (9, 1, 7, 2, 3), strict=True)]


def steps(board):
    return [(each.found_s, each.us) for each in course_of(board, SHAPE).records]


def test_the_best_falls_in_the_order_found():
    board = board_with(RESULTS)
    assert steps(board) == [(1, 30), (2, 20), (7, 10.1), (9, 10)]
    assert course_of(board, SHAPE).near_best.found_s == 7


def test_one_that_later_fails_a_check_or_is_timed_slower_was_never_the_best():
    board = board_with(RESULTS)
    wrong = replace(RESULTS[2], checks=(Check(RESULTS[2].checks[0].case, Status.WRONG),))
    board.apply(Recorded((wrong, replace(RESULTS[3], us=31))))
    assert steps(board) == [(1, 30), (3, 25), (9, 10)] and len(course_of(board, SHAPE).tried) == 5


def test_estimates_and_results_with_no_times_have_no_course():
    estimates = [replace(each, source="estimated") for each in RESULTS]
    emulated = board_with(estimates, started=replace(STARTED, setup=replace(WIDE, device="emulator")))
    assert not course_of(emulated, SHAPE).tried
    assert not course_of(board_with([replace(each, found_s=None) for each in RESULTS]), SHAPE).tried
