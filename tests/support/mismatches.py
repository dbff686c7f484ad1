"""Changes to a kernel's inputs that make a right kernel give what a wrong one would. The reference never sees them."""

from dataclasses import replace

import torch

from engine.ops import mxfp4
from engine.ops.runner import Kernel

FP8, BF8, OCP_FP8 = torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.float8_e4m3fn
BF16, F16, INT8, FP4 = torch.bfloat16, torch.float16, torch.int8, "fp4"
_MISTAKEN_FOR = {FP8: (BF8, OCP_FP8), BF8: (FP8,), BF16: (F16,), F16: (BF16,), INT8: (torch.uint8, FP8)}


def _as(values, dtype):
    limits = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype)
    return values.float().nan_to_num().clamp(limits.min, limits.max).to(dtype)


def wrong_types(dtype):
    """By name, functions from an operand to the values that a kernel with another type for it would see."""
    if dtype == FP4:
        return {"read as int4": lambda data: mxfp4.encoded(_int4(data))}
    changes = {
        f"read as {other}": lambda data, other=other: _as(data.view(other), dtype) for other in _MISTAKEN_FOR[dtype]
    }
    if dtype.itemsize == 2:
        changes["rounded to bf8"] = lambda data: _as(_as(data.view(dtype), BF8), dtype)
    return changes


def _int4(data):
    halves = torch.stack([data & 15, data >> 4], -1).flatten(-2).float()
    return torch.where(halves < 8, halves, halves - 16)


def wrong_scales(mx):
    """Likewise for scales. MX's are powers of two, or their exponents as bytes."""
    factor = 2 if mx else 1.01
    return {
        "taken from its neighbour": lambda scales: scales.flatten().roll(1).view(scales.shape),
        "left out": lambda scales: torch.full_like(scales, 1 if scales.is_floating_point() else 127),
        "too large": lambda scales: scales * factor if scales.is_floating_point() else scales + (scales < 254),
    }


def without_last(operand):
    """With zero for the last element of K. In a convolution's tensor, that is the last pixel."""
    changed = operand.view(torch.uint8).clone()
    if operand.dim() == 6:
        changed[-1, -1, -1, -1] = 0
    else:
        changed[..., -operand.element_size() :] = 0
    return changed


def with_changed_input(kernel, index, change):
    def run(buffers):
        output, *inputs = buffers
        changed = change(inputs[index]).contiguous().view(inputs[index].dtype)
        replace(kernel, finish=None).run([output, *inputs[:index], changed, *inputs[index + 1 :]])

    return Kernel(run, kernel.finish)
