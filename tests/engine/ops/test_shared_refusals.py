"""A catalog asks once why a call is refused, for all the instances that differ only in hints."""

import pytest

from engine.core.model import Problem
from engine.ops import load_op
from tests.support.kernels import MI355X
from tests.support.moe_layers import stages

PROBLEMS = {
    "a8w8-bpreshuffle": [Problem.of("fp8", M=32, N=768, K=768)],
    "moe-2stage": stages("fp4", 37, 1280, 384, 8, 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_each_candidate_has_the_reason_that_it_would_be_given_alone(today, name):
    op = load_op(name)
    for plan in op.catalog(today, MI355X).plans(PROBLEMS[name], False):
        reasons = [each.unsupported for each in plan.estimates]
        assert reasons == [op.unsupported_reason(plan.problem, each.candidate) for each in plan.estimates]
        assert any(reasons) and not all(reasons)
