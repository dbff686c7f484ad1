"""The rules of an AITER version's tables. `engine/tables/dialect.py` works them out from its source."""

import re
from dataclasses import dataclass

from engine.core.model import KernelChoice


class Trait:
    """Rules that some versions of AITER have, for `Dialect.traits`. An op may name more of its own."""

    MERGE_NEEDS_ONE_HEADER = "merge-needs-one-header"
    MERGE_STOPS_ON_DUPLICATES = "merge-stops-on-duplicates"  # an earlier one keeps the fastest row
    NAME_PER_CALL = "name-per-call"  # Python gives C++ the kernel's name, so C++ has no lookup of its own
    BUILDS_OWN_ROWS = "builds-own-rows"  # the classic CK module leaves out the rows of other back ends
    SKIPS_UNKNOWN_KERNELS = "skips-unknown-kernels"  # in its build, which otherwise fails on them
    FAILS_ON_NEXT_ID = "fails-on-next-id"  # though it skips them, the id just after the last fails the build
    REJECTS_OTHER_LIBTYPES = "rejects-other-libtypes"  # and does not fall back on classic CK
    SKIPS_SHIPPED_TABLE = "skips-shipped-table"  # with its variable unset, it looks for a file of another name
    PARSES_NAMES = "parses-names"  # Python takes the tile's sizes from kernelName


@dataclass(frozen=True)
class Dialect:
    """How one AITER reads one op's table. It is stored as JSON, so a new field is plain and has a default."""

    aiter: str  # the name of that AITER in messages, such as "AITER 0.1.7"
    header: tuple[str, ...]  # of a new table
    required: tuple[str, ...] = ()  # the columns without which it raises
    key: tuple[str, ...] = ()  # those of gfx, cu_num and q_dtype_w by which it tells rows apart
    backends: tuple[str, ...] = ("ck",)  # those that we build and that a row can select
    by_name: tuple[str, ...] = ()  # the back ends whose kernel it finds by kernelName, and not by kernelId
    split_k: tuple[str, ...] = ()  # the back ends to which it passes splitK
    traits: tuple[str, ...] = ()  # further rules, each a `Trait` or one that the op names
    routes: tuple[str, ...] = ()  # the back ends that a row can send a call to; none if it ignores libtype
    flydsl_names: tuple[str, ...] = ()  # patterns of the FlyDSL names that it can parse; none if not known
    merge_key: tuple[str, ...] = ()  # the columns by which its merge of several tables finds duplicates
    rules: tuple[str, ...] = ()  # `name = expression`, for an op whose choice of kernel changes between versions

    def parses(self, choice: KernelChoice) -> bool:
        """False for a FlyDSL name that this AITER cannot parse, so that the row's kernel never runs."""
        names = self.flydsl_names if choice.backend == "flydsl" else ()
        return not names or any(_matches(pattern, choice.name) for pattern in names)


def _matches(pattern: str, name: str) -> bool:
    try:
        return bool(re.match(pattern, name))
    except re.error:  # from a damaged session
        return False
