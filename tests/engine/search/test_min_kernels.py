"""Taking the fewest kernels, and the total speed-up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.core.events import Edited
from engine.core.model import Candidate, Status
from engine.search.min_kernels import greedy_cover, min_kernels
from engine.search.speedup import Speedup, TotalSpeedup
from tests.support.made_up import INSTANCES
from tests.support.table_boards import board_of, gemm

A, B, C = gemm(16), gemm(32), gemm(64)
TIED = {A: {0: 100, 3: 100.3, 1: 150}, B: {1: 100, 3: 100.3, 0: 150}, C: {2: 100, 3: 101}}


def ids(found):
    return {problem: candidate.instance.kernel_id for problem, candidate in found.changes.items()}


def test_rows_move_only_within_the_tie_band():
    found = min_kernels(board_of(TIED, INSTANCES), TIED)
    assert (ids(found), found.before, found.after) == ({A: 3, B: 3}, 3, 2)
    assert str(found) == "From 3 kernels to 2, by changing 2 rows within the tie band"


def test_a_row_chosen_by_hand_stays_and_one_left_out_does_not_count():
    board = board_of(TIED, INSTANCES)
    board.apply(Edited(A, Candidate(INSTANCES[0]), False))
    assert not min_kernels(board, TIED).changes
    board.apply(Edited(A, Candidate(INSTANCES[3]), False))
    board.apply(Edited(C, None, True))
    found = min_kernels(board, TIED)
    assert (ids(found), found.before, found.after) == ({B: 3}, 2, 1)


def test_a_kernel_must_tie_for_both_dtypes_of_a_shape():
    for outcome, changes in ((100.2, 3), (120, 0), (Status.WRONG, 0)):
        timings = {**TIED, gemm(16, "fp8"): {0: 100, 3: outcome}}
        assert len(min_kernels(board_of(timings, INSTANCES), timings).changes) == changes


def test_estimates_and_candidates_that_cannot_be_checked_move_nothing():
    assert not min_kernels(board_of(TIED, INSTANCES, device="emulator"), TIED).changes
    unchecked = board_of(TIED, INSTANCES, checked=False)
    assert min_kernels(unchecked, TIED).changes and not min_kernels(unchecked, TIED, can_check=False).changes


@given(st.lists(st.frozensets(st.integers(0, 8), min_size=1, max_size=3), max_size=14))
def test_a_cover_meets_every_need(needs):
    cover = greedy_cover(needs)
    assert all(need & cover for need in needs)
    assert len(cover) <= len(needs)


def test_a_cover_takes_forced_numbers_first_and_then_the_most_useful():
    needs = [frozenset(need) for need in ({5}, {0, 5}, {0, 3}, {1, 3}, {2, 3}, {6, 7})]
    assert greedy_cover(needs) == {5, 3, 6}


def test_the_total_is_weighted_by_calls_where_there_are_any():
    total = TotalSpeedup()
    assert total.ratio is None
    total.add(Speedup(40, 10), None)
    total.add(Speedup(1000, 1000), None)
    assert (total.ratio, total.basis) == (pytest.approx(2), "geometric mean of 2 rows")
    total.add(Speedup(40, 10), None, times=-1)
    total.add(Speedup(40, 10), 100)
    assert (total.ratio, total.basis) == (pytest.approx(5000 / 2000), "2 rows, weighted by calls")
