"""MXFP4: E2M1 values, two to a byte with the first in the low half, and a power of two (E8M0) for each 32 of them."""

import torch

GROUP = 32
_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_BIAS, _NAN = 127, 0xFF


def encoded(values: torch.Tensor) -> torch.Tensor:
    """The bytes of the nearest E2M1 values, ties to even. The last axis is halved."""
    size = values.abs().float()
    codes = torch.where(size < 2, size * 2, torch.where(size < 4, size + 2, size / 2 + 4)).round_().clamp_(max=7)
    halves = codes.to(torch.uint8) | values.signbit().to(torch.uint8) << 3
    return halves[..., ::2] | halves[..., 1::2] << 4


def decoded(data: torch.Tensor) -> torch.Tensor:
    """The values of such bytes, in fp32."""
    values = torch.tensor([*_MAGNITUDES, *(-each for each in _MAGNITUDES)], device=data.device)
    pairs = torch.stack([values.repeat(16), values.repeat_interleave(16)], 1)
    return pairs.index_select(0, data.flatten().int()).view(*data.shape[:-1], -1)


def quantised(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Bytes, and fp32 scales. As in AITER's tuner, a group's largest value comes to lie between 3.5 and 7."""
    groups = values.float().unflatten(-1, (-1, GROUP))
    scales = (groups.abs().amax(-1) / 3.5).log2().floor().clamp(min=1 - _BIAS).exp2()
    return encoded((groups / scales[..., None]).flatten(-2)), scales


def exponents(scales: torch.Tensor) -> torch.Tensor:
    """Powers of two as E8M0 bytes."""
    return (scales.log2().round_() + _BIAS).to(torch.uint8)


def shuffled_scales(scales: torch.Tensor) -> torch.Tensor:
    """Powers of two, [rows, groups], as the E8M0 bytes that AITER hands to a CK kernel.

    They are padded to 256 rows and 8 groups, with NaN. Then each 32 rows by 8 groups are ordered so that a lane finds
    its four scales, for two steps of K and two tiles of 16 rows, in one word.
    """
    rows, groups = scales.shape
    padded = torch.nn.functional.pad(exponents(scales), (0, -groups % 8, 0, -rows % 256), value=_NAN)
    return padded.view(len(padded) // 32, 2, 16, -1, 2, 4).permute(0, 3, 5, 2, 4, 1).reshape(padded.shape)


def unshuffled_scales(data: torch.Tensor) -> torch.Tensor:
    """The inverse, with the padding left in."""
    exponents = data.view(len(data) // 32, -1, 4, 16, 2, 2).permute(0, 5, 3, 1, 4, 2).reshape(data.shape)
    return torch.where(exponents == _NAN, torch.nan, (exponents.float() - _BIAS).exp2())
