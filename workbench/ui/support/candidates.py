"""A problem's candidates, in the order that the plots and the lists show them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from engine.core.model import Candidate, Estimate, Instance, Problem, Result, Status
from engine.session.leaderboard import Leaderboard
from workbench.ui.support.text import figure, latency, marked

Kind = Literal["measured", "verified", "pending", "failed", "unsupported"]


@dataclass(slots=True)
class CandidateView:
    """A candidate with its estimate, its result and its status."""

    candidate: Candidate
    estimate: Estimate | None
    result: Result | None
    kind: Kind
    us: float | None  # the result's latency; with no result, the estimate
    trouble: str  # why it failed, or is expected to be refused
    unchecked: bool = False  # it lacks a check that its row would need; known only in a row's list

    @property
    def order(self) -> tuple[int, float]:
        """Fastest first, with what ran on a GPU ahead of estimates. A failure stands where it was expected to."""
        on_gpu = self.result is not None and self.result.source == "measured"
        us = self.us or (self.estimate.us if self.estimate else math.inf)
        return 2 if self.kind == "unsupported" else int(not on_gpu), us

    @property
    def ranked_us(self) -> float | None:
        """The latency that slowdowns are computed from, so that they agree with the choice of the winner."""
        return self.result.ranking_us if self.result and self.us else self.us

    @property
    def latency(self) -> str:
        if self.result:
            return latency(self.result)
        return "" if self.us is None else marked(f"{figure(self.us)} µs", estimated=True)

    @property
    def verdict(self) -> str:
        if self.trouble:
            return self.trouble
        if self.unchecked:
            return f"{self.kind}; needs more checks"
        if self.kind == "verified":
            return "verified; latency estimated" if self.us else "verified; not timed"
        return "verified and measured" if self.kind == "measured" else "not tried yet"


def make_view(
    board: Leaderboard, candidate: Candidate, estimate: Estimate | None, result: Result | None
) -> CandidateView:
    view = partial(CandidateView, candidate, estimate, result)
    if result is None:
        if estimate and estimate.unsupported:
            return view("unsupported", None, f"expected to be unsupported: {estimate.unsupported}")
        return view("pending", estimate.us if estimate else None, "")
    if result.status is not Status.OK:
        return view("unsupported" if result.status is Status.UNSUPPORTED else "failed", None, board.fault(result))
    if result.checks and candidate.instance.kernel_id is not None and (fault := board.fault(result)):
        return view("failed", result.us, fault)
    return view("measured" if result.source == "measured" else "verified", result.us, "")


def view_of(board: Leaderboard, problem: Problem, candidate: Candidate) -> CandidateView:
    estimate = next((each for each in board.plans[problem].estimates if each.candidate == candidate), None)
    return make_view(board, candidate, estimate, board.results(problem).get(candidate))


def by_instance(board: Leaderboard, problem: Problem) -> dict[Instance, list[CandidateView]]:
    """Instances by their best candidate, which leads each list. A vendor's library is not one of them."""
    estimates = {each.candidate: each for each in board.plans[problem].estimates}
    results = board.results(problem)
    views = [make_view(board, each, estimates.get(each), results.get(each)) for each in {**estimates, **results}]
    instances: dict[Instance, list[CandidateView]] = {}
    for each in sorted(views, key=lambda each: each.order):
        if not each.candidate.instance.vendor:
            instances.setdefault(each.candidate.instance, []).append(each)
    return instances


def leaders(board: Leaderboard, problem: Problem) -> dict[Instance, CandidateView]:
    """Each instance's best valid candidate, or else its failure. Estimates are left out where a GPU measures."""
    found = {}
    for instance, views in by_instance(board, problem).items():
        if known := [each for each in views if board.setup.source == "estimated" or each.kind != "pending"]:
            found[instance] = next((each for each in known if not each.trouble), known[0])
    return found


def least_us(views: Iterable[CandidateView]) -> float | None:
    return min((us for each in views if not each.trouble and (us := each.ranked_us)), default=None)
