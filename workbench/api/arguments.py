"""Checks on the values that a caller passes, which the command line's parser makes for a command."""

import math
import os
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.limits import CU_NUM, Limits
from engine.core.targets import find_target
from engine.ops import load_op

PathLike: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = PathLike | pd.DataFrame
_T = TypeVar("_T")


def as_path(name: str, value: object, wanted: str = "a path") -> Path:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise _refusal(name, value, wanted)
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path's raises for an unknown user


def optional_path(name: str, value: object) -> Path | None:
    return None if value is None else as_path(name, value)


def as_input(name: str, value: object) -> Path | pd.DataFrame:
    return value if isinstance(value, pd.DataFrame) else as_path(name, value, "a path or a DataFrame")


def as_inputs(name: str, value: object) -> list[Path | pd.DataFrame]:
    if not (inputs := [as_input(name, each) for each in several(value)]):
        raise _refusal(name, value, "a path, a DataFrame or a list of them")
    return inputs


def several(value: object) -> list[Any]:
    """The items of a list, or one value as a list."""
    return [value] if isinstance(value, str | bytes | pd.DataFrame) or not isinstance(value, Iterable) else list(value)


def as_number(name: str, value: object, limits: Limits) -> Any:
    """The value as a plain int or float. It may be numpy's, or a float that is whole."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if limits.admit(number) and (limits.kind is float or number.is_integer()):
        return limits.kind(number)
    raise _refusal(name, value, str(limits))


def optional_number(name: str, value: object, limits: Limits) -> Any:
    return None if value is None else as_number(name, value, limits)


def as_text(name: str, value: object) -> str:
    """Empty for None."""
    if not isinstance(value, str | None):
        raise _refusal(name, value, "a string")
    return value or ""


def one_of(name: str, value: _T, choices: tuple[str, ...]) -> _T:
    if as_text(name, value) not in choices and value is not None:
        raise _refusal(name, value, " or ".join(map(repr, choices)))
    return value


def shared_options(op: object, gpu: object, arch: object, cu_num: object, aiter: object, ck: object) -> Options:
    """The options that every command has."""
    target = find_target(as_text("gpu", gpu), as_text("arch", arch), optional_number("cu_num", cu_num, CU_NUM))
    return Options(
        load_op(as_text("op", op) or Options.op).name,
        None,
        target,
        optional_path("aiter", aiter),
        optional_path("ck", ck),
    )


def _refusal(name: str, value: object, wanted: str) -> UserError:
    found = f"{value!r:.60}" if isinstance(value, str | Real | None) else f"a {type(value).__name__}"
    return UserError(f"{name} is {found}, but must be {wanted}")
