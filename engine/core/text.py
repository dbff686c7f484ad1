"""Wording that messages share."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(names: Sequence[str], most: int) -> str:
    """Such as `a, b and 3 more`."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def clock(seconds: float) -> str:
    """Minutes and seconds, such as `1:05`."""
    return "{}:{:02}".format(*divmod(round(seconds), 60))
