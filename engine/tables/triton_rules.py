"""The rules of `check` for a file of Triton configs, as far as they need no compiler."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from engine.core.events import Finding
from engine.tables.cells import quoted
from engine.tables.triton_dialect import Buckets, Config, TritonDialect

_BEYOND = 2**31  # any M


class Served(NamedTuple):
    """A bucket that AITER reads and can pass to its kernel."""

    key: str
    line: int
    config: Config
    sizes: range  # that it serves; the first run of them, should there be several


def read_configs(content: bytes, dialect: TritonDialect) -> tuple[list[Finding], list[Served]]:
    """What is wrong with a file, and the buckets that are left to compile."""
    findings = []
    if content.startswith(codecs.BOM_UTF8):
        findings.append(Finding(1, "bad-json", "it begins with a byte order mark, on which AITER's reader raises"))
    objects: list[list[str]] = []

    def noting_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        objects.append([key for key, _ in pairs])
        return dict(pairs)

    try:
        text = content.decode("utf-8-sig")
        buckets = json.loads(text, object_pairs_hook=noting_keys)
    except UnicodeDecodeError:
        return [Finding(1, "bad-json", "it is not UTF-8 text: save it as that")], []
    except (ValueError, RecursionError) as error:
        return [*findings, Finding(getattr(error, "lineno", 1), "bad-json", f"it is not JSON: {error}")], []
    if not isinstance(buckets, dict):
        return [*findings, Finding(1, "bad-json", "it does not map buckets, such as `any`, to configs")], []

    runs, served = list(_runs(buckets, dialect)), []
    for key, count in Counter(objects[-1]).items():  # the outermost object ends last
        config, line = buckets[key], _line_of(key, text)
        sizes = next((sizes for owner, sizes in runs if owner == key), None)
        if count > 1:
            findings.append(Finding(line, "duplicate-key", f"{quoted(key)} is repeated, and AITER reads only the last"))
        if sizes is None:
            if isinstance(config, dict):  # anything else is a comment
                findings.append(Finding(line, "unused-bucket", _why_unused(key, dialect)))
        elif why := dialect.error(config) if isinstance(config, dict) else "it is not a config":
            findings.append(Finding(line, "bad-config", f"{key}: {why}"))
        else:
            served.append(Served(key, line, config, sizes))
    if gaps := [sizes for owner, sizes in runs if owner is None]:
        findings.append(Finding(1, "no-bucket", f"AITER raises at M = {_in_words(gaps)}, which no bucket serves"))
    return findings, served


def _runs(buckets: Buckets, dialect: TritonDialect) -> Iterator[tuple[str | None, range]]:
    """All sizes, in runs that one bucket serves, or none."""
    starts = [1]
    for size in dialect.edges():
        if dialect.key(buckets, size) != dialect.key(buckets, starts[-1]):
            starts.append(size)
    for start, stop in zip(starts, [*starts[1:], _BEYOND], strict=True):
        yield dialect.key(buckets, start), range(start, stop)


def _why_unused(key: str, dialect: TritonDialect) -> str:
    if key in dialect.key_order():
        return f"{key} is never read: buckets that AITER tries first serve all its sizes"
    bounds = f": its bounds are {', '.join(map(str, dialect.bounds))}" if "M_LEQ_8" in dialect.key_order() else ""
    return f"{quoted(key)} is not a bucket that this AITER looks for{bounds}"


def _in_words(gaps: Sequence[range]) -> str:
    ends = ((gap[0], "or more" if gap.stop == _BEYOND else f"to {gap[-1]}" * (len(gap) > 1)) for gap in gaps)
    return " and ".join(f"{first} {rest}".strip() for first, rest in ends)


def _line_of(key: str, text: str) -> int:
    places = [match.start() for match in re.finditer(rf"{re.escape(json.dumps(key))}\s*:", text)]
    return text.count("\n", 0, places[-1]) + 1 if places else 1
