"""Random operands, the same in every run, and cheap at any size."""

from collections.abc import Callable

import torch

from engine.core.model import Target
from engine.core.targets import torch_dtype_name
from engine.ops.runner import Device, bits_of

EXACT_VARIANCE = 900  # of a sum. bf16 holds every integer up to 256, which is over eight standard deviations.
_FRESH_ELEMENTS = {"cpu": 2**21, "cuda": 2**27}  # random numbers drawn for a matrix; the rest are these, rotated

Draw = Callable[[int], tuple[torch.Tensor, torch.Tensor]]  # so many rows, and a scale for each


def torch_dtype(dtype: str, target: Target) -> torch.dtype:
    return getattr(torch, torch_dtype_name(dtype, target).removeprefix("torch."))


def on_device(device: Device, values: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """A copy in the device's memory, where a kernel may read it."""
    return device.empty(values.shape, dtype or values.dtype).copy_(values)


def matrix(device: Device, rows: int, k: int, draw: Draw) -> tuple[torch.Tensor, torch.Tensor]:
    """A random matrix and its rows' scales. Only one block of rows is drawn, and the rest are rotations of it.

    A rotated row keeps its scale, and is still unlike any other. The odd period matches no tile.
    """
    period = min(rows, _FRESH_ELEMENTS[device.torch_device] // k | 1)
    block, scales = draw(period)
    values = device.empty((rows, k), block.dtype)
    source, into = bits_of(block), bits_of(values)
    for turn, first in enumerate(range(0, rows, period)):
        count, shift = min(period, rows - first), turn * 67 % k
        into[first : first + count, : k - shift] = source[:count, shift:]
        into[first : first + count, k - shift :] = source[:count, :shift]
    return values, scales.repeat(-(-rows // period))[:rows]


def shuffled(device: Device, weights: torch.Tensor) -> torch.Tensor:
    """AITER's 16×16 shuffle of [..., N, K]: blocks of 16 rows by 16 bytes of K, in the order [N/16][K/16]."""
    data = weights.view(torch.uint8)
    blocks = data.view(-1, 16, data.shape[-1] // 16, 16).transpose(1, 2)
    result = device.empty(weights.shape, weights.dtype)
    result.view(torch.uint8).view(blocks.shape).copy_(blocks)
    return result


class Random:
    """A seeded source of rows of K values. `integers` and `quantised` draw as AITER's tuner does."""

    def __init__(self, device: Device, k: int, dtype: torch.dtype, seed: int = 0) -> None:
        self._k, self._dtype = k, dtype
        generator = torch.Generator(device.torch_device).manual_seed(seed)
        self.source = {"device": device.torch_device, "generator": generator}

    def between(self, low: int, high: int, *shape: int) -> torch.Tensor:
        return torch.randint(low, high, shape, dtype=torch.int8, **self.source)

    def signs(self, rows: int, density: float) -> tuple[torch.Tensor, torch.Tensor]:
        """-1, 0 and 1, with powers of two for scales. The last of a row is never 0, so that a lost tail of K shows."""
        uniform = torch.rand(rows, self._k, **self.source)
        uniform[:, -1].round_()
        values = (uniform < density / 2).to(torch.int8) - (uniform >= 1 - density / 2).to(torch.int8)
        return values.to(self._dtype), self.between(-4, 5, rows).float().exp2()

    def integers(self, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.between(-20, 20, rows, self._k), torch.rand(rows, **self.source)

    def quantised(self, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        values = torch.randn(rows, self._k, **self.source).bfloat16().float()
        scales = values.abs().amax(1) / torch.finfo(self._dtype).max
        return values.div_(scales[:, None]).to(self._dtype), scales
