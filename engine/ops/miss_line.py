"""The line that AITER logs when an op's tuned table has no row for a call."""

import re
from dataclasses import dataclass
from typing import ClassVar

MARK = "not found tuned config"


@dataclass(frozen=True)
class MissLine:
    """The wording that the GEMMs share, in which only the table's name tells them apart. Others subclass it."""

    op: str  # the name of the op that the miss is reported under
    table: str = ""  # a pattern that its table's file name contains
    priority: int = 0  # decides between ops whose patterns both match; the highest wins
    batched: bool = False  # whether the line has a size B
    pattern: ClassVar[str] = rf"shape is ((?:B:\d+, )?M:\d+, N:\d+, K:\d+[^\n!]{{0,200}}? {MARK} in [^,\n]{{1,1000}}),"

    def parse(self, message: str) -> tuple[str, dict[str, str]]:
        """The table's file name and the call's fields, from a match of `pattern`. May raise `BadValue`."""
        call, _, path = message.partition(f" {MARK} in ")
        return path.rpartition("/")[2], dict(re.findall(r"(\w+)[:=]'?([\w.]+)", call))
