"""All of a row's key but its sizes. It is a problem's dtype, in words such as `bf16-bias` or `bf16-f32out`."""

from functools import cache
from typing import NamedTuple

from engine.tables.cells import BadValue, quoted, read_dtype

_TYPES = ("bf16", "f16", "f32", "fp8", "int8")
_FLAGS = ("bias", "scaled", "shuffled")


class CallKind(NamedTuple):
    """The types of a call's operands and output, and what else AITER's lookup tells apart."""

    operands: str
    output: str
    bias: bool = False
    scaled: bool = False  # AITER's scaleAB
    shuffled: bool = False  # its bpreshuffle

    @property
    def refusal(self) -> str:
        """Why such a call cannot be tuned here; empty if it can."""
        if self.scaled or self.shuffled:
            return f"AITER's Triton kernel takes no {'scales' if self.scaled else 'shuffled weights'}"
        if self.operands not in ("bf16", "f16") or self.output not in (self.operands, "f32"):
            return "it is tuned only for bf16 or f16 operands, with an output of their type or of f32"
        return ""

    def __str__(self) -> str:
        output = [f"{self.output}out"] * (self.output != self.operands)
        return "-".join((self.operands, *output, *(flag for flag in _FLAGS if getattr(self, flag))))


@cache
def kind_of(dtype: str) -> CallKind:
    """Read a kind's words, or a plain type in any of its spellings. May raise `BadValue`."""
    first, *words = dtype.strip().lower().split("-")
    operands = read_dtype(first, _TYPES)
    outputs = [read_dtype(word.removesuffix("out"), _TYPES) for word in words if word.endswith("out")]
    if len(outputs) + len(set(words) & set(_FLAGS)) != len(words) or len(outputs) > 1:
        raise BadValue(f"unknown dtype {quoted(dtype)}: write a type, then any of -f32out and -bias, as in bf16-bias")
    return CallKind(operands, outputs[0] if outputs else operands, *(flag in words for flag in _FLAGS))
