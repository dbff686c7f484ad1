"""Comparing a kernel's output with the reference, the same way on every device."""

from dataclasses import dataclass

import torch

POISON = 0xFF  # fills an output before a run; NaN in every float type
TOLERANCE = 0.01  # AITER's rtol and atol


@dataclass(frozen=True)
class Verdict:
    fault: str = ""  # empty if the output is right
    err_ratio: float | None = None  # AITER's; known only from realistic inputs


def judge(got: torch.Tensor, want: torch.Tensor, exact: bool, limit: float) -> Verdict:
    if torch.equal(got, want):
        return Verdict("", None if exact else 0.0)
    got, want = got.float(), want.float()
    error = (got - want).abs_()
    allowed = 0.0 if exact else got.abs().mul_(TOLERANCE).add_(TOLERANCE)
    figures = [(~got.isfinite()).sum(), (error <= allowed).sum(), error.amax(), want.abs().amax()]
    not_finite, right, worst, largest = torch.stack([figure.double() for figure in figures]).tolist()
    wrong, count = got.numel() - int(right), got.numel()
    ratio = None if exact else wrong / count
    if not_finite:
        return Verdict(f"{not_finite:.0f} of {count} outputs are unwritten or not finite", ratio)
    if ratio is None:
        return Verdict(f"{wrong} of {count} outputs differ on inputs that sum exactly")
    if worst > max(largest, 1.0) / 2:
        return Verdict(f"an output is off by {worst:.4g}, where the largest is {largest:.4g}", ratio)
    return Verdict(f"errRatio {ratio:.4f} is above the limit of {limit:g}" if ratio > limit else "", ratio)
