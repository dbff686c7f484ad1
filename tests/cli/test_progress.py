"""The lines that `-v` prints for results."""

from dataclasses import replace

from engine.core.model import Candidate, Problem
from tests.support.made_up import INSTANCES, make_result
from workbench.terminal.watcher import _describe


def test_a_kernel_that_passed_with_no_estimate_is_said_not_to_be_timed():
    result = make_result(Problem.of("int8", M=16, N=256, K=512), Candidate(INSTANCES[1]), 5.0, "estimated")
    assert _describe(result).endswith("ok: 5.00 µs, estimated")
    assert _describe(replace(result, us=None)).endswith("ok: not timed")
