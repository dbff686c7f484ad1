"""CK's two 8-bit floats and their flags, for the ops that come from CK's library and not from AITER."""

from engine.core.model import Target
from engine.core.targets import torch_dtype_name

CK_TYPES = {"fp8": "ck::f8_t", "bf8": "ck::bf8_t", "f16": "ck::half_t"}


def operand_types(dtype: str) -> tuple[str, str]:
    """The types of A and of B, which a dtype names in that order if they differ."""
    a, _, b = dtype.partition("-")
    return a, b or a


def fp8_flags(target: Target) -> tuple[str, ...]:
    """The flag that selects the target's kind of fp8. Without it, CK uses FNUZ even where the hardware is OCP."""
    return ("-DCK_USE_FNUZ_FP8" if torch_dtype_name("fp8", target).endswith("fnuz") else "-DCK_USE_OCP_FP8",)
