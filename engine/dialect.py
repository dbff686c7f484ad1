"""How one version of AITER reads one op's tuned table. `engine/tables/dialect.py` finds this out from its source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    """Sessions store this as JSON, so a new field is a string, a number or a tuple of them, and has a default."""

    aiter: str  # the name of that AITER in messages, such as "AITER 0.1.7"
    header: tuple[str, ...]  # of a new table
    required: tuple[str, ...] = ()  # the columns without which it raises
    key: tuple[str, ...] = ()  # those of gfx, cu_num and q_dtype_w by which it tells rows apart
    backends: tuple[str, ...] = ("ck",)  # those that we build and that a row can select
    by_name: tuple[str, ...] = ()  # the back ends whose kernel it finds by kernelName, and not by kernelId
    split_k: tuple[str, ...] = ()  # the back ends to which it passes splitK
    traits: tuple[str, ...] = ()  # further rules, which the op's `TableFormat` names
