"""A session's rows of plans and results, made into values again. There may be hundreds of thousands."""

import json
import math
from array import array
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache, partial
from typing import Any, TypeVar

from engine.core import model
from engine.core.model import Candidate, Case, Check, Estimate, Plan, Problem, Result, Status

_T = TypeVar("_T", Result, Estimate)
RESULT_COLUMNS = ", ".join(field.name for field in fields(Result))
_STATUSES = {status.value: status for status in Status}


class RowReader:
    """Reads rows that refer to these problems and candidates by their ids."""

    def __init__(self, problems: Mapping[int, Problem], candidates: Mapping[int, Candidate]) -> None:
        self._problems, self._candidates = problems, candidates
        self._checks = cache(self._read_checks)

    def plan(self, row: Sequence[Any]) -> Plan:
        problems, candidates = self._problems, self._candidates
        _, _, problem, baseline, incumbent, caveat, estimates, rival, calls, shipped, displaced, search = row
        numbers, *figures = list(zip(*json.loads(estimates), strict=True)) or [()] * 4
        ranked = _from_columns(Estimate, len(numbers), map(candidates.__getitem__, numbers), *figures)
        named = candidates.get(baseline), candidates.get(incumbent)
        rows = tuple(self._table_row(*each) for each in json.loads(shipped))
        others = tuple(model.Displaced(problems[at], candidates[number]) for at, number in json.loads(displaced))
        rival = rival and model.OtherBackendRow(*json.loads(rival))
        return Plan(problems[problem], ranked, *named, caveat, rival, calls, rows, others, search)

    def results(self, rows: Sequence[Sequence[Any]]) -> tuple[Result, ...]:
        """From rows of `RESULT_COLUMNS`."""
        columns = zip(*rows, strict=True)
        problems, candidates, statuses, *plain, checks, samples, rank_us, maps, gpus, found = columns
        if odd := [each for each in found if not (each is None or 0 <= each < math.inf)]:
            raise ValueError(f"{odd[0]} is no time at which a result was found")
        if unknown := set(statuses) - _STATUSES.keys():
            raise ValueError(f"{unknown.pop()!r} is no status")
        named = map(self._problems.__getitem__, problems), map(self._candidates.__getitem__, candidates)
        packed = map(self._checks, checks), map(partial(array, "f"), samples)
        ends = map(_STATUSES.get, statuses)
        return _from_columns(Result, len(rows), *named, ends, *plain, *packed, rank_us, maps, gpus, found)

    def _read_checks(self, text: str) -> tuple[Check, ...]:
        checks = json.loads(text)
        return tuple(Check(Case(self._problems[at], bias), Status(end), *why) for at, bias, end, *why in checks)

    def _table_row(self, problem: int, choice: list[Any], *rest: Any) -> model.TableRow:
        return model.TableRow(self._problems[problem], model.KernelChoice(*choice), *rest)


def _from_columns(kind: type[_T], count: int, *columns: Iterable[Any]) -> tuple[_T, ...]:
    """Values of a frozen class, from a column for each field. Its own constructor takes three times as long."""
    made = tuple(map(object.__new__, [kind] * count))
    for field, column in zip(fields(kind), columns, strict=True):
        deque(map(getattr(kind, field.name).__set__, made, column), maxlen=0)
    return made
