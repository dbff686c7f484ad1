from engine.core.model import Candidate, Instance, Problem, Result, Status
from engine.search.speedup import Speedup


def timed(us, rank_us=None):
    return Result(Problem.of("fp8", M=1), Candidate(Instance({}, 0, "")), Status.OK, "measured", us, rank_us=rank_us)


def test_long_kernels_are_compared_as_they_ran_in_turns():
    assert Speedup.of(timed(330.0, rank_us=360.0), timed(300.0, rank_us=300.0)).ratio == 1.2
    assert Speedup.of(timed(11.0), timed(10.0)).ratio == 1.1
    assert Speedup.of(timed(None), timed(10.0)) is None
