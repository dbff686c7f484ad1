"""Comparing a kernel's output with the reference, the same way on every device."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

from engine.ops.runner import TOLERANCE, Block, Dataset

POISON = 0xFF  # fills an output before a run; NaN in every float type
# errRatio passes any output that is as small as its atol, so the error as a whole has a limit too, in units of rtol.
_RMS_TOLERANCES = 2
_FEWEST_FOR_RMS = 16  # outputs. Fewer may all be near zero by chance.
_MAP = (32, 64)  # the most rows and columns of an error map


@dataclass(frozen=True)
class Verdict:
    """Whether an output matches the reference and, if not, how and where it differs."""

    fault: str = ""  # empty if the output is right
    err_ratio: float | None = None  # AITER's; known only from realistic inputs
    error_map: str = ""  # as in `Result`


def judge_dataset(got: torch.Tensor, want: torch.Tensor, dataset: Dataset, limit: float) -> Verdict:
    got = dataset.unrounded(got, want) if dataset.unrounded else got
    return judge(got, want, dataset.exact, min(limit, dataset.most_err_ratio), dataset.tolerance)


def judge(got: torch.Tensor, want: torch.Tensor, exact: bool, limit: float, tolerance: float = TOLERANCE) -> Verdict:
    if torch.equal(got, want):
        return Verdict("", None if exact else 0.0)
    values, wanted = got.float(), want.float()
    error = (values - wanted).abs_()
    misses = got != want if exact else _beyond_tolerance(values, error, tolerance)
    norm = torch.linalg.vector_norm
    figures = [misses.sum(), error.amax(), norm(wanted, math.inf), norm(error), norm(wanted)]
    wrong, worst, largest, error_norm, wanted_norm = torch.stack([figure.double() for figure in figures]).tolist()
    count = got.numel()
    ratio = None if exact else wrong / count
    if not math.isfinite(worst) and (not_finite := int((~values.isfinite()).sum())):
        fault = f"{not_finite} of {count} outputs are unwritten or not finite"
    elif ratio is None:
        fault = f"{wrong:.0f} of {count} outputs differ on inputs that sum exactly"
    elif worst > max(largest, tolerance / TOLERANCE) / 2:
        fault = f"an output is off by {worst:.4g}, where the largest is {largest:.4g}"
    elif ratio > limit:
        fault = f"errRatio {ratio:.4f} is above the limit of {limit:g}"
    elif count >= _FEWEST_FOR_RMS and error_norm > _RMS_TOLERANCES * tolerance * wanted_norm > 0:
        fault = f"the error is {error_norm / wanted_norm:.1%} of the output, by root mean square"
    else:
        return Verdict("", ratio)
    whole = tuple(slice(0, size) for size in got.shape)
    return Verdict(fault, ratio, error_map(got.shape, [(whole, misses)]) if got.dim() > 1 else "")


def wrong_elements(got: torch.Tensor, want: torch.Tensor, exact: bool, tolerance: float) -> torch.Tensor:
    if exact:
        return got != want
    got = got.float()
    return _beyond_tolerance(got, (got - want.float()).abs_(), tolerance)


def _beyond_tolerance(got: torch.Tensor, error: torch.Tensor, tolerance: float) -> torch.Tensor:
    return ~(error <= got.abs().mul_(tolerance).add_(tolerance))


def error_map(shape: Sequence[int], blocks: Iterable[tuple[Block, torch.Tensor]]) -> str:
    """A `Result.error_map` from some blocks' wrong elements. It shows the last two axes, and the worst of the rest."""
    sizes = shape[-2:]
    cells = [min(size, most) for size, most in zip(sizes, _MAP, strict=True)]
    tenths = torch.full(cells, -1)
    for block, wrong in blocks:
        spans = zip(block[-2:], sizes, cells, strict=True)
        part = tenths[tuple(slice(at.start * n // size, -(-min(at.stop, size) * n // size)) for at, size, n in spans)]
        flat = wrong.reshape(-1, *wrong.shape[-2:]).any(0, keepdim=True).float()
        share = torch.nn.functional.adaptive_avg_pool2d(flat, part.shape)[0].cpu()
        part.copy_(torch.maximum(part, (share * 9).ceil().long()))
    return "\n".join("".join(".0123456789"[cell + 1] for cell in row) for row in tenths.tolist())
