"""Wording that messages share."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def clock(seconds: float) -> str:
    """Minutes and seconds, such as `1:05`."""
    return "{}:{:02}".format(*divmod(round(seconds), 60))
