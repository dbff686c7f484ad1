from array import array
from dataclasses import replace

from engine.core.model import Candidate, Instance, Problem, Result, Status
from engine.core.ties import pick


def result(kernel_id, us, split_k=0, spread=0.01, source="measured"):
    candidate = Candidate(Instance({"id": kernel_id}, kernel_id, ""), split_k)
    return Result(Problem.of("int8", M=1), candidate, Status.OK, source, us, spread, samples=array("f", [us] * 100))


def winner(*results, incumbent=None):
    return pick([[each] for each in results], incumbent and incumbent.candidate)[0]


def test_a_tie_goes_to_the_incumbent_then_no_split_then_the_lower_id():
    split, high, low, held = result(1, 10.0, split_k=1), result(9, 10.01), result(5, 10.02), result(20, 10.1)
    assert winner(split, high, low, held, incumbent=held) is held
    assert winner(split, high, low, held) is low
    assert winner(split, high) is high


def test_a_clear_gain_beats_the_incumbent():
    fast, held = result(9, 10.0), result(1, 10.3)
    assert winner(fast, held, incumbent=held) is fast


def test_noise_widens_a_tie_but_a_losers_own_noise_does_not():
    assert winner(result(9, 10.0, spread=0.8), result(1, 10.15, spread=0.8)).us == 10.15
    assert winner(result(9, 10.0), result(1, 10.15, spread=5.0)).us == 10.0


def test_estimates_tie_only_when_equal():
    assert winner(result(9, 10.0, source="estimated"), result(1, 10.01, source="estimated")).us == 10.0


def test_a_kernel_that_fell_behind_under_load_loses_despite_its_us():
    steady = replace(result(9, 300.0), rank_us=300.0)
    assert winner(steady, replace(result(1, 295.0), rank_us=320.0)) is steady


def test_two_dtypes_take_the_least_total_slowdown():
    rows = [[result(1, 10), result(1, 200)], [result(2, 11), result(2, 105)], [result(3, 20), result(3, 100)]]
    assert pick(rows) is rows[1]
