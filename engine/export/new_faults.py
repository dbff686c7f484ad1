"""Checking a write before it is made: which of its rows would break AITER, or change its results."""

from collections import Counter
from collections.abc import Collection, Sequence

from engine.core.errors import UserError
from engine.core.events import Finding
from engine.tables.cells import whole
from engine.tables.rules import BREAKING
from engine.tables.table import Key, TunedTable, key_columns

_AXES = ("M", "m", "token")
_ACROSS = (*_AXES, "q_dtype_w", "act_type")  # rows that differ only in these can bear on each other
_OF_ONE_ROW = ("err-ratio", "stale-id", "bad-row", "missing-config")


def culprits(
    before: TunedTable,
    had: Sequence[Finding],
    after: TunedTable,
    has: Sequence[Finding],
    written: Collection[int],
    rules: Collection[str] = BREAKING,
) -> dict[int, Finding]:
    """The `written` lines of `after` that bring a finding which `before` did not have, each with that finding.

    A finding on another line is put down to the nearest written row of its layer.
    """
    if not (has := [each for each in has if each.rule in rules]):
        return {}
    columns = key_columns(after.columns)
    old_keys, keys = _keys(before, columns), _keys(after, columns)
    known = Counter((each.rule, old_keys.get(each.line)) for each in had)
    layer_at = [at for at, name in enumerate(columns) if name not in _ACROSS]
    size_at = next((at for at, name in enumerate(columns) if name in _AXES), 0)
    layers: dict[Key, list[int]] = {}
    for line in written:
        layers.setdefault(tuple(keys[line][at] for at in layer_at), []).append(line)
    found: dict[int, Finding] = {}
    for finding in sorted(has, key=lambda each: each.rule not in _OF_ONE_ROW):
        if found and finding.rule not in _OF_ONE_ROW and next(iter(found.values())).rule in _OF_ONE_ROW:
            break  # without those rows, the others may get along
        key = keys.get(finding.line)
        if known[finding.rule, key]:
            known[finding.rule, key] -= 1
        elif key is None:
            raise UserError(f"{after.path}: was not written, since {finding.message}")
        elif lines := layers.get(tuple(key[at] for at in layer_at)):
            size, own = whole(key[size_at]), finding.line
            nearest = min(lines, key=lambda line: (line != own, abs(whole(keys[line][size_at]) - size)))
            found.setdefault(nearest, finding)
    return found


def _keys(table: TunedTable, columns: Sequence[str]) -> dict[int, Key]:
    return dict(zip((line.number for line in table.rows), table.keys(columns), strict=True))
