"""Sizes and dtypes as people and spreadsheets spell them. Nothing is evaluated, and nothing ambiguous is guessed."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from engine.core.errors import UserError

_LARGEST = 2**31 - 1  # the kernels take sizes as 32-bit integers
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_WHOLE = re.compile(r"([+-]?[0-9]{1,30})(?:[.,]0*)?")
_GROUPED = re.compile(r"([1-9][0-9]{0,2}([.,'\u2019\u00a0\u202f])[0-9]{3}(?:\2[0-9]{3}){0,8})(?:(?!\2)[.,]0+)?")
_EXPONENT = re.compile(r"([1-9])\.?([0-9]{0,30})[eE]\+?([0-9]{1,2})")
_DTYPES = {
    **dict.fromkeys(("int8", "i8"), "int8"),
    **dict.fromkeys(("fp8", "f8", "float8", "fp8_e4m3", "float8_e4m3", "float8_e4m3fn", "float8_e4m3fnuz"), "fp8"),
    **dict.fromkeys(("bf8", "fp8_e5m2", "float8_e5m2", "float8_e5m2fnuz"), "bf8"),
    **dict.fromkeys(("f16", "fp16", "float16", "half"), "f16"),
    **dict.fromkeys(("bf16", "bfloat16"), "bf16"),
    **dict.fromkeys(("f32", "fp32", "float32"), "f32"),
    **dict.fromkeys(("fp4", "f4", "mxfp4", "fp4x2", "float4_e2m1fn_x2"), "fp4"),
}


class BadValue(Exception):
    """Why a line cannot be read. Whoever reads the file adds its name and the line's number."""


def quoted(text: str) -> str:
    """Text from a file, made fit for a one-line message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


@lru_cache(maxsize=2**16)
def read_size(name: str, cell: str, least: int = 1) -> int:
    if not cell:
        raise BadValue(f"{name} is empty")
    if _AMBIGUOUS.fullmatch(cell):
        plain = re.sub("[.,]", "", cell)
        raise BadValue(f"{name} is {quoted(cell)}, which may be {plain} or a decimal: write it with digits only")
    if digits := _WHOLE.fullmatch(cell):
        size = int(digits[1])
    elif grouped := _GROUPED.fullmatch(cell):
        size = int(grouped[1].replace(grouped[2], ""))
    elif (power := _EXPONENT.fullmatch(cell)) and not power[2][int(power[3]) :].strip("0"):
        if len(power[2]) < int(power[3]):
            raise BadValue(f"{name} is {quoted(cell)}, which may have been rounded: write out all its digits")
        size = int(power[1] + power[2][: int(power[3])])
    else:
        raise BadValue(f"{name} is {quoted(cell)}, which is not a whole number written in digits")
    if not least <= size <= _LARGEST:
        bound = f"at least {least}" if size < least else f"at most {_LARGEST}"
        raise BadValue(f"{name} is {size}, but a size must be {bound}")
    return size


def number(cell: str) -> float:
    """The cell's value; NaN, as for pandas, if it has none."""
    try:
        return float(cell)
    except ValueError:
        return math.nan


@lru_cache(maxsize=2**16)
def whole(cell: str) -> int:
    """The cell's whole number, or -1. pandas writes `34.0` once a column has had a gap."""
    value = number(cell)
    return int(value) if value.is_integer() else -1


@lru_cache(maxsize=2**12)
def share(cell: str) -> float:
    """A fraction, which MoE tables write in per cent; 0 if the cell has none."""
    value = number(cell[:-1]) / 100 if cell.endswith("%") else number(cell)
    return 0.0 if math.isnan(value) else value


def dtype_option(text: str, allowed: Sequence[str]) -> str:
    try:
        return read_dtype(text, allowed)
    except BadValue as error:
        raise UserError(str(error)) from None


def plain_dtype(name: str) -> str:
    """Our word for a type as torch or a library spells it; that spelling, if we have none."""
    name = name.lower().removeprefix("torch.").removeprefix("c10::")
    return {"float": "f32", "signed char": "int8", **_DTYPES}.get(name, name)


def read_dtype(cell: str, allowed: Sequence[str]) -> str:
    return _read_dtype(cell, tuple(allowed))


@lru_cache(maxsize=2**8)
def _read_dtype(cell: str, allowed: tuple[str, ...]) -> str:
    name = cell.strip().lower().removeprefix("torch.")
    dtype = name if name in allowed else "-".join(_DTYPES.get(part, part) for part in name.split("-"))
    if dtype not in allowed:
        raise BadValue(f"unknown dtype {quoted(cell)}: choose from {', '.join(allowed)}")
    return dtype
